// The most that this machine can compute and read in a second.
#pragma once

#include "tilewire/engine/runtime/cpu.h"

namespace tilewire::bench {

// Prints lines of "name: value": the float32 and exact int8 peaks in GOP/s, and the speed of
// reading in GB/s for working sets from the size of a small cache to beyond the largest.
void PrintLimits(Isa isa, int threads);

}  // namespace tilewire::bench
