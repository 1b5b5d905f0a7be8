// Stands in for SupportedIsas(), by the linker's --wrap, so that tests run on the emulated sets.
#include <vector>

#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

std::vector<Isa> EmulatedIsas() asm("__wrap__ZN8tilewire13SupportedIsasEv");

std::vector<Isa> EmulatedIsas() { return {Isa::kAvxVnni, Isa::kAvx512, Isa::kAvx512Vnni}; }

}  // namespace tilewire
