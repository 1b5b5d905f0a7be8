// Runs planned operators in hostile memory, on every kind of processor that a plan can be made for.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/tests/support/tensors.h"

namespace tilewire::test {

// Each supported instruction set twice: on one thread with the usual caches, and on three with
// caches so small that small shapes take many blocks.
std::vector<Cpu> TestCpus();
std::string Describe(const Cpu& cpu);

// How many seeds a random test draws: `usual` times the variable TILEWIRE_TEST_EFFORT, and at least
// one. Emulated runs lower it, and a hunt for rare faults may raise it.
int Draws(int usual);

// A pool of four threads that lives as long as the process.
ThreadPool& SharedPool();

// The tensor as a resident one with a fresh cache, which has room for everything or for nothing.
Stored Resident(Stored tensor, bool room = true);

std::vector<TensorSpec> SpecsOf(absl::Span<const Stored> tensors);

// Runs `op` on the shared pool with guarded, poisoned scratch and results, and reads the results.
// Writing outside them or into a result's gaps, or leaving a tiling's spare positions anything but
// zero, is an INTERNAL error.
absl::StatusOr<std::vector<Array>> RunAll(const Operator& op, absl::Span<const Stored> operands,
                                          const Cancellation* cancellation = nullptr);

// The first result, or the error of the plan or the run.
absl::StatusOr<Array> RunPlan(const OperatorOr& plan, absl::Span<const Stored> operands,
                              const Cancellation* cancellation = nullptr);

}  // namespace tilewire::test
