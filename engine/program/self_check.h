// A quick comparison of one instruction set's kernels with the portable ones.
#pragma once

#include "absl/status/status.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// Runs a small problem of each family of kernels on both. If their bits differ, as a faulty
// processor, emulator or compiler could make them, it fails with INTERNAL and names the problem.
absl::Status CheckKernels(Isa isa);

}  // namespace tilewire
