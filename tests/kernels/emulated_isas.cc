// Stands in for SupportedIsas(), by the linker's --wrap, so that tests run on the emulated sets.
#include <vector>

#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

std::vector<Isa> EmulatedIsas() asm("__wrap__ZN8tilewire13SupportedIsasEv");

// The last has all the kernels of avx512_vnni.
std::vector<Isa> EmulatedIsas() { return {Isa::kAvxVnni, Isa::kAvx512, Isa::kAvx512Bf16}; }

}  // namespace tilewire
