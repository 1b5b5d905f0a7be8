// Tile, a block of vectors that lives in registers, and Map, which applies a function to each.
#pragma once

#include <utility>

#include "tilewire/engine/kernels/generic/vector.h"

namespace tilewire::TW_ISA {

// Calls f(0) to f(kCount - 1). Constant indices are what lets an array stay in registers.
template <int kCount, typename F>
TW_INLINE void Unroll(F f) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>)
      TW_INLINE_LAMBDA { (f(int64_t{kIndex}), ...); }(std::make_integer_sequence<int, kCount>());
}

template <typename V, int kRowCount, int kVectorCount>
struct Tile {
  using Register = V;
  static constexpr int kRows = kRowCount;
  static constexpr int kVectors = kVectorCount;
  static constexpr int64_t kColumns = kVectors * kLanes<V>;

  // Calls f(row, vector) for each register, row by row.
  template <typename F>
  TW_INLINE static void ForEach(F f) {
    Unroll<kRows * kVectors>([&](int64_t i) TW_INLINE_LAMBDA { f(i / kVectors, i % kVectors); });
  }

  // The tile whose registers are f(row, vector).
  template <typename F>
  TW_INLINE static Tile From(F f) {
    Tile tile;
    ForEach([&](int64_t row, int64_t vector)
                TW_INLINE_LAMBDA { tile.registers[row][vector] = f(row, vector); });
    return tile;
  }

  // A tile of one row, or of one vector, stands for as many as are asked of it.
  TW_INLINE V at(int64_t row, int64_t vector) const {
    return registers[kRows == 1 ? 0 : row][kVectors == 1 ? 0 : vector];
  }

  V registers[kRows][kVectors];
};

// The tile of f(register of `tile`, registers of `others`...), in whatever type f returns.
template <typename F, typename First, typename... Others>
TW_INLINE auto Map(F f, const First& tile, const Others&... others) {
  using Result = decltype(f(tile.at(0, 0), others.at(0, 0)...));
  return Tile<Result, First::kRows, First::kVectors>::From(
      [&](int64_t row, int64_t vector)
          TW_INLINE_LAMBDA { return f(tile.at(row, vector), others.at(row, vector)...); });
}

// Returns the same bits as a tile of another type.
template <typename V, typename T>
TW_INLINE auto TileAs(const T& tile) {
  return Map([](auto x) TW_INLINE_LAMBDA { return As<V>(x); }, tile);
}

// `stride` is in bytes. Only the first `columns` of each row are touched, which masks a ragged
// edge.
template <typename T>
TW_INLINE T LoadTile(const std::byte* from, int64_t stride, int64_t columns = T::kColumns) {
  using V = typename T::Register;
  return T::From([&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
    const int64_t count = columns - vector * kLanes<V>;
    return count > 0 ? LoadFirst<V>(from + row * stride + vector * sizeof(V), count) : V{};
  });
}

template <typename T>
TW_INLINE void StoreTile(const T& tile, std::byte* to, int64_t stride,
                         int64_t columns = T::kColumns) {
  using V = typename T::Register;
  T::ForEach([&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
    const int64_t count = columns - vector * kLanes<V>;
    if (count > 0) StoreFirst(to + row * stride + vector * sizeof(V), tile.at(row, vector), count);
  });
}

// One value for each column of a tile like T, to be broadcast down its rows.
template <typename V, typename T>
TW_INLINE auto ForColumns(const void* values) {
  return LoadTile<Tile<V, 1, T::kVectors>>(static_cast<const std::byte*>(values), 0);
}

// One value for each row of a tile like T, to be broadcast along its columns.
template <typename V, typename T>
TW_INLINE auto ForRows(const void* values) {
  return Tile<V, T::kRows, 1>::From([&](int64_t row, int64_t /*vector*/) TW_INLINE_LAMBDA {
    return Splat<V>(Load<Lane<V>>(static_cast<const Lane<V>*>(values) + row));
  });
}

}  // namespace tilewire::TW_ISA
