// Defines the vector primitives for NEON, with TW_DOTPROD and TW_I8MM for those extensions.
// portable/simd.h describes each function.
#pragma once

#include <arm_neon.h>

#define TW_VECTOR_BYTES 16
#include "tilewire/engine/kernels/generic/vector_types.h"

namespace tilewire::TW_ISA {

// Twenty-four accumulators, four vectors of the panel and a broadcast fit in 32 registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 4;

TW_INLINE F32 Fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
TW_INLINE F64 Fma(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }
TW_INLINE I32 RoundToInt(F32 x) { return vcvtnq_s32_f32(x); }
TW_INLINE I64 MultiplyEven(I32 a, I32 b) {
  return vmull_s32(vmovn_s64(As<I64>(a)), vmovn_s64(As<I64>(b)));
}

template <typename T>
TW_INLINE I32 LoadWidened(const void* from) {
  if constexpr (std::is_same_v<T, int8_t>) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(Load<uint32_t>(from)))));
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return As<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(Load<uint32_t>(from))))));
  } else if constexpr (std::is_signed_v<T>) {
    return vmovl_s16(Load<int16x4_t>(from));
  } else {
    return As<I32>(vmovl_u16(Load<uint16x4_t>(from)));
  }
}

template <typename T>
TW_INLINE auto Narrow(I32 x) {
  const int16x4_t halves = vmovn_s32(x);
  if constexpr (sizeof(T) == 1) {
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    return As<Vector<T, 4>>(vget_lane_u32(As<uint32x2_t>(bytes), 0));
  } else {
    return As<Vector<T, 8>>(halves);
  }
}

using Halves = Vector<uint16_t, kVectorBytes / 2>;

TW_INLINE F32 FromFloat16(Halves x) { return vcvt_f32_f16(As<float16x4_t>(x)); }
TW_INLINE Halves ToFloat16(F32 x) { return As<Halves>(vcvt_f16_f32(x)); }

TW_INLINE I32 LoadSections(const std::byte* from, int64_t /*stride*/) { return Load<I32>(from); }

template <typename V>
TW_INLINE void Pin(V& accumulator) {
  asm("" : "+w"(accumulator));
}

template <typename V>
TW_INLINE V AddProduct(V sum, V a, V b) {
  return Fma(a, b, sum);
}

#define TW_QUADS_SATURATE 0

TW_INLINE I32 DotQuads(I32 sums, I32 a, I32 b) {
  const auto x = As<int8x16_t>(a);
  const auto y = As<int8x16_t>(b);
#ifdef TW_DOTPROD
  return vdotq_s32(sums, x, y);
#else
  const int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(y));
  return sums + vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(vmull_high_s8(x, y)));
#endif
}

#ifdef TW_I8MM
// `a` and `b` each hold two lines of eight int8. Adds their dot products a0.b0, a0.b1, a1.b0,
// a1.b1.
TW_INLINE I32 DotOctets(I32 sums, I32 a, I32 b) {
  return vmmlaq_s32(sums, As<int8x16_t>(a), As<int8x16_t>(b));
}
#endif

}  // namespace tilewire::TW_ISA
