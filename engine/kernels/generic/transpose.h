// Transposes in registers.
#pragma once

#include <utility>

#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {

// Interleaves the low or the high halves of each 16 bytes of two vectors.
template <bool kHigh, typename V, size_t... kIndex>
TW_INLINE V Zip(V a, V b, std::index_sequence<kIndex...> /*lanes*/) {
  constexpr size_t kSection = 16 / sizeof(Lane<V>);
  return __builtin_shufflevector(a, b,
                                 (kIndex / kSection * kSection + kIndex % kSection / 2 +
                                  (kHigh ? kSection / 2 : 0) + kIndex % 2 * kLanes<V>)...);
}

// Within each 16 bytes, interleaves the lanes of a column of vectors, whose count is a power of
// two.
template <typename T>
TW_INLINE T Interleave(T rows) {
  using V = typename T::Register;
  Unroll<__builtin_ctz(T::kRows)>([&](int64_t) TW_INLINE_LAMBDA {
    rows = T::From([&](int64_t row, int64_t) TW_INLINE_LAMBDA {
      constexpr auto kEachLane = std::make_index_sequence<kLanes<V>>();
      const V a = rows.at(row / 2, 0);
      const V b = rows.at(row / 2 + T::kRows / 2, 0);
      return row % 2 == 0 ? Zip<false>(a, b, kEachLane) : Zip<true>(a, b, kEachLane);
    });
  });
  return rows;
}

// Returns, within each 16 bytes, every second lane of `a` and then of `b`, from lane kFirst.
template <size_t kFirst>
TW_INLINE F32 EverySecond(F32 a, F32 b) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) TW_INLINE_LAMBDA {
    return __builtin_shufflevector(
        a, b, (kFirst + kIndex / 4 * 4 + kIndex % 2 * 2 + kIndex % 4 / 2 * kLanes<F32>)...);
  }(std::make_index_sequence<kLanes<F32>>());
}

// Puts what EverySecond took from `a` before what it took from `b`.
TW_INLINE F32 Unshuffle(F32 x) {
  constexpr size_t kHalf = kLanes<F64> / 2;
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) TW_INLINE_LAMBDA {
    return As<F32>(
        __builtin_shufflevector(As<F64>(x), As<F64>(x), (kIndex % kHalf * 2 + kIndex / kHalf)...));
  }(std::make_index_sequence<kLanes<F64>>());
}

// Loads a row of 16 bytes for each lane of V, and returns their columns. Shuffles that stay within
// 16 bytes are the cheap ones, so the loads do the rest.
template <typename V>
TW_INLINE auto LoadTransposed(const std::byte* in, int64_t stride) {
  constexpr int kCount = 16 / sizeof(Lane<V>);
  return Interleave(Tile<V, kCount, 1>::From([&](int64_t row, int64_t) TW_INLINE_LAMBDA {
    if constexpr (sizeof(V) == 16) {
      return Load<V>(in + row * stride);
    } else {
      return As<V>(LoadSections(in + row * stride, kCount * stride));
    }
  }));
}

}  // namespace tilewire::TW_ISA
