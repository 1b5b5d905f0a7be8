#include "tilewire/engine/kernels/kernels.h"

#include "tilewire/engine/runtime/cpu.h"

#if defined(__x86_64__)
#define TW_EACH_ISA(X) \
  X(kAvx2, avx2)       \
  X(kAvxVnni, avx_vnni) X(kAvx512, avx512) X(kAvx512Vnni, avx512_vnni) X(kAvx512Bf16, avx512_bf16)
#else
#define TW_EACH_ISA(X) X(kNeon, neon) X(kNeonDotprod, neon_dotprod) X(kNeonI8mm, neon_i8mm)
#endif

namespace tilewire {

#define TW_DECLARE_TABLE(isa, space) \
  namespace space {                  \
  const Kernels& Table();            \
  }
TW_DECLARE_TABLE(kPortable, portable)
TW_EACH_ISA(TW_DECLARE_TABLE)

const Kernels& KernelsFor(Isa isa) {
#define TW_RETURN_TABLE(name, space) \
  if (isa == Isa::name) return space::Table();
  TW_EACH_ISA(TW_RETURN_TABLE)
  return portable::Table();
}

}  // namespace tilewire
