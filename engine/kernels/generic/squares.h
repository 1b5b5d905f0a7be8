// Applies one of Winograd's transforms to the rows and then to the columns of a square of vectors.
#pragma once

#include "tilewire/engine/kernels/generic/tile.h"
#include "tilewire/engine/kernels/output.h"

namespace tilewire::TW_ISA {

// load(address) reads a vector of the kIn x kIn square, and store(address, vector) writes one of
// the kOut x kOut.
template <typename V, int kIn, int kOut, typename F, typename Loader, typename Storer>
TW_INLINE void TransformSquare(F transform, ConstRows in, int64_t in_step, Loader load,
                               MutableRows out, int64_t out_step, Storer store) {
  using Line = Tile<V, kIn, 1>;
  alignas(kVectorBytes) std::byte between[kOut][kIn * kVectorBytes];
#pragma GCC unroll 1
  for (int64_t row = 0; row < kIn; ++row, in.data += in.stride) {
    const Line line = Line::From([&](int64_t i, int64_t)
                                     TW_INLINE_LAMBDA { return load(in.data + i * in_step); });
    StoreTile(transform(line), &between[0][row * kVectorBytes], sizeof(between[0]));
  }
#pragma GCC unroll 1
  for (int64_t column = 0; column < kOut; ++column, out.data += out_step) {
    const auto line = transform(LoadTile<Line>(between[column], kVectorBytes));
    Unroll<kOut>([&](int64_t i)
                     TW_INLINE_LAMBDA { store(out.data + i * out.stride, line.at(i, 0)); });
  }
}

template <typename V>
inline constexpr auto kLoad = [](const std::byte* from) TW_INLINE_LAMBDA { return Load<V>(from); };
inline constexpr auto kStore = [](std::byte* to, auto x) TW_INLINE_LAMBDA { Store(to, x); };

template <typename V, int kIn, int kOut, typename F>
TW_INLINE void TransformSquare(F transform, ConstRows in, int64_t in_step, MutableRows out,
                               int64_t out_step) {
  TransformSquare<V, kIn, kOut>(transform, in, in_step, kLoad<V>, out, out_step, kStore);
}

}  // namespace tilewire::TW_ISA
