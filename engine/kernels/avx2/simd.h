// Defines the vector primitives for AVX2 with FMA and F16C, and with TW_VNNI, AVX-VNNI.
// portable/simd.h describes each function.
#pragma once

#ifndef TW_EMULATED
#include <immintrin.h>
#endif

#define TW_VECTOR_BYTES 32
#include "tilewire/engine/kernels/generic/vector_types.h"

namespace tilewire::TW_ISA {

// Twelve accumulators, two vectors of the panel and a broadcast leave one of 16 registers spare.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 2;

template <typename V>
TW_INLINE __m256i Raw(V x) {
  return As<__m256i>(x);
}

TW_INLINE F32 Fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
TW_INLINE F64 Fma(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }
TW_INLINE I32 RoundToInt(F32 x) { return As<I32>(_mm256_cvtps_epi32(x)); }
TW_INLINE I64 MultiplyEven(I32 a, I32 b) { return As<I64>(_mm256_mul_epi32(Raw(a), Raw(b))); }

template <typename T>
TW_INLINE I32 LoadWidened(const void* from) {
  if constexpr (sizeof(T) == 1) {
    const __m128i x = _mm_loadl_epi64(static_cast<const __m128i*>(from));
    return As<I32>(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
  } else {
    const auto x = Load<__m128i>(from);
    return As<I32>(std::is_signed_v<T> ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
  }
}

template <typename T>
TW_INLINE auto Narrow(I32 x) {
  const __m256i low_bytes = _mm256_set1_epi64x(sizeof(T) == 1 ? 0x0c080400 : 0x0d0c090805040100);
  const __m256i gathered = _mm256_shuffle_epi8(Raw(x), low_bytes);
  if constexpr (sizeof(T) == 1) {
    return As<Vector<T, 8>>(__builtin_shufflevector(As<I32>(gathered), I32{}, 0, 4));
  } else {
    return As<Vector<T, 16>>(_mm256_castsi256_si128(_mm256_permute4x64_epi64(gathered, 0x08)));
  }
}

#define TW_NARROW_FOUR

TW_INLINE NarrowPairs NarrowFour(I32 a, I32 b, I32 c, I32 d) {
  const auto low_bytes = [](I32 x, I32 y) TW_INLINE_LAMBDA {
    return _mm256_packus_epi32(Raw(x & 0xff), Raw(y & 0xff));
  };
  const __m256i quads = _mm256_packus_epi16(low_bytes(a, b), low_bytes(c, d));
  const __m128i low = _mm256_castsi256_si128(quads);
  const __m128i high = _mm256_extracti128_si256(quads, 1);
  using Bytes = Vector<uint8_t, 16>;
  return {As<Bytes>(_mm_unpacklo_epi32(low, high)), As<Bytes>(_mm_unpackhi_epi32(low, high))};
}

using Halves = Vector<uint16_t, kVectorBytes / 2>;

TW_INLINE F32 FromFloat16(Halves x) { return _mm256_cvtph_ps(As<__m128i>(x)); }
TW_INLINE Halves ToFloat16(F32 x) {
  return As<Halves>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

TW_INLINE I32 LoadSections(const std::byte* from, int64_t stride) {
  const __m256i low = _mm256_castsi128_si256(Load<__m128i>(from));
  return As<I32>(_mm256_inserti128_si256(low, Load<__m128i>(from + stride), 1));
}

// Within each 16 bytes, picks from `table` by the low half of each index, or 0 for a negative one.
#define TW_PICKS_BYTES

TW_INLINE I32 PickBytes(I32 table, I32 indices) {
  return As<I32>(_mm256_shuffle_epi8(Raw(table), Raw(indices)));
}

// Returns the highest bit of each lane, with the first lane's lowest.
#define TW_SIGN_BITS

TW_INLINE uint32_t SignBits(I32 x) { return _mm256_movemask_ps(As<F32>(x)); }

// Loads and stores of the first bytes of a whole vector, in multiples of 4. They touch no others.
#define TW_MASKED_WORDS

TW_INLINE I32 LoadWords(const void* from, int64_t bytes) {
  const I32 mask = I32{0, 4, 8, 12, 16, 20, 24, 28} < static_cast<int32_t>(bytes);
  return As<I32>(_mm256_maskload_epi32(static_cast<const int*>(from), Raw(mask)));
}
// A masked store is slow on AMD's processors, and these branches go the same way for every row.
TW_INLINE void StoreWords(void* to, I32 value, int64_t bytes) {
  auto* at = static_cast<std::byte*>(to);
  const std::byte* const end = at + bytes;
  __m128i rest = _mm256_castsi256_si128(Raw(value));
  if (bytes >= 16) {
    Store(at, rest);
    at += 16;
    rest = _mm256_extracti128_si256(Raw(value), 1);
  }
  if (end - at >= 8) {
    Store(at, _mm_cvtsi128_si64(rest));
    at += 8;
    rest = _mm_unpackhi_epi64(rest, rest);
  }
  if (at < end) Store(at, _mm_cvtsi128_si32(rest));
}

template <typename V>
TW_INLINE void Pin([[maybe_unused]] V& accumulator) {
#ifndef TW_EMULATED
  asm("" : "+x"(accumulator));
#endif
}

// This is assembly because GCC, left to itself, overwrites an operand and moves the sum back.
template <typename V>
TW_INLINE V AddProduct(V sum, V a, V b) {
#ifdef TW_EMULATED
  return Fma(a, b, sum);
#else
  if constexpr (std::is_same_v<V, F32>) {
    asm("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  }
  return sum;
#endif
}

#define TW_UNSIGNED_QUADS
#define TW_DOTS_PAIRS

#ifdef TW_VNNI
#define TW_QUADS_SATURATE 0

TW_INLINE I32 DotPairs(I32 sums, I32 a, I32 b) {
  return As<I32>(_mm256_dpwssd_avx_epi32(Raw(sums), Raw(a), Raw(b)));
}

TW_INLINE I32 DotQuads(I32 sums, I32 a, I32 b) {
  return As<I32>(_mm256_dpbusd_avx_epi32(Raw(sums), Raw(a), Raw(b)));
}
#else
#define TW_QUADS_SATURATE 1

// Adds to each lane of `sums` the products of its two int16 in `a` and in `b`.
TW_INLINE I32 DotPairs(I32 sums, I32 a, I32 b) {
  const auto products = As<I32>(_mm256_madd_epi16(Raw(a), Raw(b)));
#ifdef TW_EMULATED
  return As<I32>(As<U32>(sums) + As<U32>(products));
#else
  asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
  return sums;
#endif
}

// The first half of DotQuads: each two neighbouring products, added.
TW_INLINE I16 DotQuadsIn16Bits(I32 a, I32 b) {
  return As<I16>(_mm256_maddubs_epi16(Raw(a), Raw(b)));
}

// Returns the sum of each lane's two int16.
TW_INLINE I32 AddPairs(I32 x) {
  return As<I32>(_mm256_madd_epi16(Raw(x), Raw(Splat<I32>(0x00010001))));
}

TW_INLINE I32 DotQuads(I32 sums, I32 a, I32 b) {
  return DotPairs(sums, As<I32>(DotQuadsIn16Bits(a, b)), Splat<I32>(0x00010001));
}
#endif

TW_INLINE I16 WidenBytes(Vector<uint8_t, kVectorBytes / 2> x) {
  return As<I16>(_mm256_cvtepu8_epi16(As<__m128i>(x)));
}

// Negates each byte of `x` whose byte of `signs` is negative.
TW_INLINE I32 CopySign(I32 x, I32 signs) { return As<I32>(_mm256_sign_epi8(Raw(x), Raw(signs))); }

}  // namespace tilewire::TW_ISA
