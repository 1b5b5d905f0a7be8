// The other libraries with a C or C++ interface. They take their threads from OMP_NUM_THREADS.
#pragma once

#include <optional>

#include "tilewire/benchmarks/native/worker.h"

namespace tilewire::bench {

// On the caller's layouts.
std::optional<Job> OneDnn(const Task& task);
// A convolution on the layouts that oneDNN prefers, with the reorders there and back.
std::optional<Job> OneDnnReordered(const Task& task);
// A product through oneDNN's BLAS-like functions.
std::optional<Job> OneDnnGemm(const Task& task);

std::optional<Job> Mkl(const Task& task);
std::optional<Job> OpenBlas(const Task& task);
std::optional<Job> Blis(const Task& task);
std::optional<Job> Gemmlowp(const Task& task);

}  // namespace tilewire::bench
