// Defines the vector primitives for AVX-512 F, BW, DQ and VL, and with TW_VNNI and TW_BF16
// for those extensions.
// portable/simd.h and avx2/simd.h describe each function.
#pragma once

#ifndef TW_EMULATED
#include <immintrin.h>
#endif

#define TW_VECTOR_BYTES 64
#include "tilewire/engine/kernels/generic/vector_types.h"

namespace tilewire::TW_ISA {

// Twenty-four accumulators, four vectors of the panel and a broadcast fit in 32 registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 4;

template <typename V>
TW_INLINE __m512i Raw(V x) {
  return As<__m512i>(x);
}

TW_INLINE F32 Fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
TW_INLINE F64 Fma(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }
TW_INLINE I32 RoundToInt(F32 x) { return As<I32>(_mm512_cvtps_epi32(x)); }
TW_INLINE I64 MultiplyEven(I32 a, I32 b) { return As<I64>(_mm512_mul_epi32(Raw(a), Raw(b))); }

template <typename T>
TW_INLINE I32 LoadWidened(const void* from) {
  if constexpr (sizeof(T) == 1) {
    const auto x = Load<__m128i>(from);
    return As<I32>(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(x) : _mm512_cvtepu8_epi32(x));
  } else {
    const auto x = Load<__m256i>(from);
    return As<I32>(std::is_signed_v<T> ? _mm512_cvtepi16_epi32(x) : _mm512_cvtepu16_epi32(x));
  }
}

template <typename T>
TW_INLINE auto Narrow(I32 x) {
  if constexpr (sizeof(T) == 1) {
    return As<Vector<T, 16>>(_mm512_cvtepi32_epi8(Raw(x)));
  } else {
    return As<Vector<T, 32>>(_mm512_cvtepi32_epi16(Raw(x)));
  }
}

using Halves = Vector<uint16_t, kVectorBytes / 2>;

TW_INLINE F32 FromFloat16(Halves x) { return _mm512_cvtph_ps(As<__m256i>(x)); }
TW_INLINE Halves ToFloat16(F32 x) {
  return As<Halves>(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

#define TW_PICKS_BYTES

TW_INLINE I32 PickBytes(I32 table, I32 indices) {
  return As<I32>(_mm512_shuffle_epi8(Raw(table), Raw(indices)));
}

TW_INLINE I32 LoadSections(const std::byte* from, int64_t stride) {
  __m512i x = _mm512_castsi128_si512(Load<__m128i>(from));
  x = _mm512_inserti32x4(x, Load<__m128i>(from + stride), 1);
  x = _mm512_inserti32x4(x, Load<__m128i>(from + 2 * stride), 2);
  return As<I32>(_mm512_inserti32x4(x, Load<__m128i>(from + 3 * stride), 3));
}

#define TW_SIGN_BITS

TW_INLINE uint32_t SignBits(I32 x) { return _mm512_movepi32_mask(Raw(x)); }

#ifndef TW_EMULATED
// Returns x * 2^n for a whole n, rounded once.
#define TW_SCALES_BY_POWERS

TW_INLINE F32 TimesPowerOfTwo(F32 x, F32 n) { return _mm512_scalef_ps(x, n); }
TW_INLINE F64 TimesPowerOfTwo(F64 x, F64 n) { return _mm512_scalef_pd(x, n); }

// Loads and stores of the first bytes of a vector, fewer than all. They touch no others.
#define TW_MASKED_BYTES

template <typename V>
TW_INLINE V LoadMasked(const void* from, int64_t bytes) {
  const uint64_t mask = (uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(V) == 64) {
    return As<V>(_mm512_maskz_loadu_epi8(mask, from));
  } else if constexpr (sizeof(V) == 32) {
    return As<V>(_mm256_maskz_loadu_epi8(mask, from));
  } else {
    const __m128i loaded = _mm_maskz_loadu_epi8(mask, from);
    return Load<V>(&loaded);
  }
}

template <typename V>
TW_INLINE void StoreMasked(void* to, V value, int64_t bytes) {
  const uint64_t mask = (uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(to, mask, Raw(value));
  } else if constexpr (sizeof(V) == 32) {
    _mm256_mask_storeu_epi8(to, mask, As<__m256i>(value));
  } else {
    __m128i widened{};
    Store(&widened, value);
    _mm_mask_storeu_epi8(to, mask, widened);
  }
}
#endif

template <typename V>
TW_INLINE void Pin([[maybe_unused]] V& accumulator) {
#ifndef TW_EMULATED
  asm("" : "+v"(accumulator));
#endif
}

template <typename V>
TW_INLINE V AddProduct(V sum, V a, V b) {
#ifdef TW_EMULATED
  return Fma(a, b, sum);
#else
  if constexpr (std::is_same_v<V, F32>) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
  return sum;
#endif
}

#ifdef TW_BF16
// Adds to each lane of `sums` the products of its two bfloat16 in `a` and in `b`. Denormals count
// as 0.
TW_INLINE F32 DotBFloat16Pairs(F32 sums, F32 a, F32 b) {
  return _mm512_dpbf16_ps(sums, As<__m512bh>(a), As<__m512bh>(b));
}
#endif

#define TW_UNSIGNED_QUADS
#define TW_DOTS_PAIRS

#ifdef TW_VNNI
#define TW_QUADS_SATURATE 0

TW_INLINE I32 DotPairs(I32 sums, I32 a, I32 b) {
  return As<I32>(_mm512_dpwssd_epi32(Raw(sums), Raw(a), Raw(b)));
}

TW_INLINE I32 DotQuads(I32 sums, I32 a, I32 b) {
  return As<I32>(_mm512_dpbusd_epi32(Raw(sums), Raw(a), Raw(b)));
}
#else
#define TW_QUADS_SATURATE 1

TW_INLINE I32 DotPairs(I32 sums, I32 a, I32 b) {
  const auto products = As<I32>(_mm512_madd_epi16(Raw(a), Raw(b)));
#ifdef TW_EMULATED
  return As<I32>(As<U32>(sums) + As<U32>(products));
#else
  asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
  return sums;
#endif
}

TW_INLINE I16 DotQuadsIn16Bits(I32 a, I32 b) {
  return As<I16>(_mm512_maddubs_epi16(Raw(a), Raw(b)));
}

TW_INLINE I32 AddPairs(I32 x) {
  return As<I32>(_mm512_madd_epi16(Raw(x), Raw(Splat<I32>(0x00010001))));
}

TW_INLINE I32 DotQuads(I32 sums, I32 a, I32 b) {
  return DotPairs(sums, As<I32>(DotQuadsIn16Bits(a, b)), Splat<I32>(0x00010001));
}
#endif

TW_INLINE I16 WidenBytes(Vector<uint8_t, kVectorBytes / 2> x) {
  return As<I16>(_mm512_cvtepu8_epi16(As<__m256i>(x)));
}

TW_INLINE I32 CopySign(I32 x, I32 signs) {
  const auto bytes = As<Vector<uint8_t>>(x);
  return As<I32>(As<Vector<int8_t>>(signs) < 0 ? -bytes : bytes);
}

}  // namespace tilewire::TW_ISA
