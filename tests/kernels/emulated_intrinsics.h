// AVX-512 and VNNI intrinsics on top of AVX2: SIMDe's, and models of those that it lacks.
#pragma once

#include <immintrin.h>

#include <cstdint>

#define SIMDE_ENABLE_NATIVE_ALIASES
// Inlined into unrolled tiles, the emulations would take minutes to compile.
#define SIMDE_NO_INLINE
// The others use this one without including it.
#include <simde/x86/avx512/setzero.h>
//
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/shuffle.h>

namespace tilewire::emulated {

// Each lane as another integer type: extended, or cut down to its low bits.
template <typename Result, typename To, typename From, typename Source>
[[gnu::noinline]] Result EachLane(Source source) {
  From from[sizeof(Source) / sizeof(From)];
  To to[sizeof(Result) / sizeof(To)];
  __builtin_memcpy(from, &source, sizeof(from));
  for (unsigned lane = 0; lane < sizeof(to) / sizeof(To); ++lane) {
    to[lane] = static_cast<To>(from[lane]);  // NOLINT(bugprone-signed-char-misuse)
  }
  return __builtin_bit_cast(Result, to);
}

// An instruction of half the width, on each half.
template <typename Result, typename Half, typename Source, typename Instruction>
[[gnu::noinline]] Result EachHalf(Source source, Instruction instruction) {
  Half halves[2];
  __builtin_memcpy(halves, &source, sizeof(halves));
  const decltype(instruction(Half{})) results[2] = {instruction(halves[0]), instruction(halves[1])};
  return __builtin_bit_cast(Result, results);
}

}  // namespace tilewire::emulated

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define TW_LANES tilewire::emulated::EachLane
#define TW_HALVES(Result, Half, x, expression) \
  tilewire::emulated::EachHalf<Result, Half>(x, [](Half half) { return expression; })

// SIMDe's alias has the masked form's parameters.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#undef _mm512_cvtps_ph
#define __m512bh simde__m512bh
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm512_cvtepi8_epi32 TW_LANES<simde__m512i, int32_t, int8_t>
#define _mm512_cvtepu8_epi32 TW_LANES<simde__m512i, int32_t, uint8_t>
#define _mm512_cvtepu8_epi16 TW_LANES<simde__m512i, int16_t, uint8_t>
#define _mm512_cvtepi16_epi32 TW_LANES<simde__m512i, int32_t, int16_t>
#define _mm512_cvtepu16_epi32 TW_LANES<simde__m512i, int32_t, uint16_t>
#define _mm512_cvtepi32_epi8 TW_LANES<__m128i, int8_t, int32_t>
#define _mm512_cvtepi32_epi16 TW_LANES<__m256i, int16_t, int32_t>
#define _mm512_cvtps_epi32(x) TW_HALVES(simde__m512i, __m256, x, _mm256_cvtps_epi32(half))
#define _mm512_cvtph_ps(x) TW_HALVES(simde__m512, __m128i, x, _mm256_cvtph_ps(half))
#define _mm512_cvtps_ph(x, mode) TW_HALVES(__m256i, __m256, x, _mm256_cvtps_ph(half, mode))

// Only the results matter here, and kernels compile three times as fast without forced inlining.
#define always_inline hot
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
