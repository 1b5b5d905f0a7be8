// The light stages of the output pipeline, which kernels run on the tile that they have just
// summed.
#pragma once

#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"
#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {

template <typename V>
TW_INLINE V NumberOf(const KernelStage& stage, int which) {
  return Splat<V>(Load<Lane<V>>(&stage.numbers[which]));
}

// A row's entry in the first list of a stage that does not run along the columns.
template <typename V>
TW_INLINE V EntryOfRow(const KernelStage& stage, const BlockOutput& output, int64_t row) {
  const int64_t index = stage.along == Along::kRows ? output.list_row + row : 0;
  return Splat<V>(Load<Lane<V>>(static_cast<const Lane<V>*>(stage.lists[0]) + index));
}

// Calls visit(row, its address) for each row of a tile like T.
template <typename T, typename Byte, typename F>
TW_INLINE void ForEachRow(Byte* first, int64_t stride, F visit) {
  Unroll<T::kRows>([&](int64_t row) TW_INLINE_LAMBDA {
    if (row > 0) Advance(first, stride);
    visit(row, first);
  });
}

// Returns how many of a tile's `columns` can be finished in registers, which is all or none. Where
// masks are cheap its last vector may be ragged, and the compiler is shown that no other is.
template <typename T>
TW_INLINE int64_t ColumnsInRegisters(int64_t columns) {
  using V = typename T::Register;
  using Stored = std::conditional_t<std::is_same_v<V, I32>, Vector<uint8_t>, V>;
  constexpr int64_t kLeast = T::kColumns - (kMasksAreCheap<Stored> ? kLanes<V> - 1 : 0);
  return columns >= kLeast ? Min(columns, T::kColumns) : 0;
}

template <typename T>
TW_INLINE void StoreRows(const T& tile, MutableRows rows, int64_t columns) {
  ForEachRow<T>(rows.data, rows.stride, [&](int64_t r, std::byte* to) TW_INLINE_LAMBDA {
    Unroll<T::kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
      StoreFirst(to + v * kVectorBytes, tile.at(r, v), columns - v * kLanes<typename T::Register>);
    });
  });
}

// Stores the low bytes of a tile's integers, each plus `addend`, for its first `columns`.
template <typename T>
TW_INLINE void StoreLowBytes(const T& tile, MutableRows rows, int64_t columns, uint8_t addend) {
  constexpr int kCount = T::kRows * T::kVectors;
  const auto at = [&](int64_t i) TW_INLINE_LAMBDA {
    i = Min<int64_t>(i, kCount - 1);
    return tile.at(i / T::kVectors, i % T::kVectors);
  };
  Unroll<(kCount + 3) / 4>([&](int64_t four) TW_INLINE_LAMBDA {
    const int64_t first = 4 * four;
    const NarrowPairs pairs = NarrowFour(at(first), at(first + 1), at(first + 2), at(first + 3));
    Unroll<4>([&](int64_t j) TW_INLINE_LAMBDA {
      const int64_t i = first + j;
      if (i >= kCount) return;
      if (i > 0 && i % T::kVectors == 0) Advance(rows.data, rows.stride);
      const auto store = [&](auto bytes) TW_INLINE_LAMBDA {
        const int64_t column = i % T::kVectors * kLanes<I32>;
        StoreFirst(rows.data + column, bytes, columns - column);
      };
      const auto pair = (j < 2 ? pairs.first : pairs.second) + addend;
      constexpr auto kHalf = std::make_index_sequence<kLanes<I32>>();
      if constexpr (T::kVectors % 2 == 0) {
        if (j % 2 == 0) store(pair);
      } else {
        store(j % 2 == 0 ? LanesFrom<0>(pair, kHalf) : LanesFrom<kLanes<I32>>(pair, kHalf));
      }
    });
  });
}

// Whether any of `totals`, in a tile's first `columns`, wrapped when `addends` were added to it.
template <typename T, typename Addends>
TW_INLINE bool HasWrapped(const T& totals, const Addends& addends, int64_t columns) {
  I32 signs{};
  T::ForEach([&](int64_t row, int64_t v) TW_INLINE_LAMBDA {
    const I32 total = totals.at(row, v);
    const I32 addend = addends.at(row, v);
    // A sum has wrapped if it moved against the sign of what was added.
    const I32 wrapped = (total < WrappingSubtract(total, addend)) ^ addend;
    signs |= wrapped & (LaneNumbers<I32>() < static_cast<int32_t>(columns - v * kLanes<I32>));
  });
  return FoldLanes(signs, [](auto a, auto b) { return a | b; }) < 0;
}

// A tile on its way through the pipeline. A tile of 32-bit lanes holds floats or integers by turns.
template <typename T>
class Finisher {
 public:
  // The tile lies at (row, column) of the output's block, and its first `columns` count.
  TW_INLINE Finisher(const T& sums, const BlockOutput& output, int64_t row, int64_t column,
                     int64_t columns = T::kColumns)
      : tile_(sums), output_(output), row_(row), column_(column), columns_(columns) {}

  // Replaces each register x, seen as a V, with f(x, registers of `others`...).
  template <typename V, typename F, typename... Others>
  TW_INLINE void Apply(F f, const Others&... others) {
    tile_ = TileAs<Register>(Map(f, TileAs<V>(tile_), others...));
  }

  // Calls Apply with the entries of the stage's lists kList... as the others, each seen as an
  // Entry.
  template <typename V, typename Entry, int... kList, typename F>
  TW_INLINE void ApplyLists(const KernelStage& stage, F f) {
    const auto list = [&](int which, int64_t index) TW_INLINE_LAMBDA {
      return static_cast<const Lane<Entry>*>(stage.lists[which]) + index;
    };
    if (stage.along == Along::kRows) {
      Apply<V>(f, ForRows<Entry, T>(list(kList, output_.list_row + row_))...);
    } else {
      const int64_t index = stage.along == Along::kColumns ? output_.list_column + column_ : 0;
      Apply<V>(f, ForColumns<Entry, T>(list(kList, index))...);
    }
  }

  // Returns the part of one of the output's tensors that lies under the tile.
  template <typename V>
  TW_INLINE auto Tensor(int index) const {
    const ConstRows rows = output_.tensors[index];
    return LoadTile<Tile<V, T::kRows, T::kVectors>>(
        rows.data + row_ * rows.stride + column_ * sizeof(Lane<V>), rows.stride, columns_);
  }

  TW_INLINE void Correct() {
    const auto add_product = [](I32 x, I32 a, I32 b) TW_INLINE_LAMBDA {
      return WrappingAdd(x, WrappingMultiply(a, b));
    };
    const auto add = [](I32 x, I32 a) TW_INLINE_LAMBDA { return WrappingAdd(x, a); };
    for (const auto& [rows, columns] : output_.corrections) {
      if (rows == nullptr) {
        if (columns != nullptr) Apply<I32>(add, ForColumns<I32, T>(columns + column_));
      } else if (columns == nullptr) {
        Apply<I32>(add, ForRows<I32, T>(rows + row_));
      } else {
        Apply<I32>(add_product, ForRows<I32, T>(rows + row_),
                   ForColumns<I32, T>(columns + column_));
      }
    }
  }

  // FloatStage and IntegerStage each run a stage of their own kind, and return whether it was one.
  TW_INLINE bool FloatStage(const KernelStage& stage) {
    if (stage.kind == StageKind::kAddFloats) {
      ApplyLists<Float, Float, 0>(stage, [](Float x, Float b) TW_INLINE_LAMBDA { return x + b; });
    } else if (stage.kind == StageKind::kClampFloats) {
      const auto low = NumberOf<Float>(stage, 0);
      const auto high = NumberOf<Float>(stage, 1);
      Apply<Float>([&](Float x) TW_INLINE_LAMBDA { return Clamp(x, low, high); });
    } else if (stage.kind == StageKind::kAddTensor) {
      const auto beta = NumberOf<Float>(stage, 0);
      Apply<Float>([&](Float x, Float y) TW_INLINE_LAMBDA { return x + beta * y; },
                   Tensor<Float>(stage.tensor));
    } else if (stage.kind == StageKind::kMultiplyTensor) {
      Apply<Float>([](Float x, Float y) TW_INLINE_LAMBDA { return x * y; },
                   Tensor<Float>(stage.tensor));
    } else if (stage.kind == StageKind::kScale) {
      const auto alpha = NumberOf<Float>(stage, 0);
      Apply<Float>([&](Float x) TW_INLINE_LAMBDA { return x * alpha; });
    } else {
      return false;
    }
    return true;
  }

  TW_INLINE bool IntegerStage(const KernelStage& stage) {
    if (stage.kind == StageKind::kAddIntegers) {
      ApplyLists<I32, I32, 0>(stage,
                              [](I32 x, I32 b) TW_INLINE_LAMBDA { return WrappingAdd(x, b); });
    } else if (stage.kind == StageKind::kRequantizeFloat) {
      ApplyLists<I32, F32, 0>(stage,
                              [](I32 x, F32 m) TW_INLINE_LAMBDA { return Convert<F32>(x) * m; });
      RoundWithin(stage);
    } else if (stage.kind == StageKind::kDequantize) {
      ApplyLists<I32, F32, 0>(stage,
                              [](I32 x, F32 m) TW_INLINE_LAMBDA { return Convert<F32>(x) * m; });
    } else if (stage.kind == StageKind::kClampIntegers) {
      const auto low = NumberOf<I32>(stage, 0);
      const auto high = NumberOf<I32>(stage, 1);
      Apply<I32>([&](I32 x) TW_INLINE_LAMBDA { return Min(Max(x, low), high); });
    } else {
      return false;
    }
    return true;
  }

  // The bounds are whole numbers, so clamping before rounding is the same as after.
  TW_INLINE void RoundWithin(const KernelStage& stage) {
    const auto low = NumberOf<F32>(stage, 0);
    const auto high = NumberOf<F32>(stage, 1);
    const auto zero_point = NumberOf<I32>(stage, 2);
    Apply<F32>([&](F32 x) TW_INLINE_LAMBDA {
      return WrappingAdd(RoundToInt(Min(Max(x, low), high)), zero_point);
    });
  }

  // Stores f(x) for each register x, seen as a V.
  template <typename V, typename F>
  TW_INLINE void StoreAs(F f) const {
    StoreTile(Map(f, TileAs<V>(tile_)), Destination(sizeof(Lane<decltype(f(V{}))>)),
              output_.result.stride, columns_);
  }

  TW_INLINE std::byte* Destination(int64_t element_bytes) const {
    return output_.result.data + row_ * output_.result.stride + column_ * element_bytes;
  }

  TW_INLINE const T& tile() const { return tile_; }
  TW_INLINE int64_t columns() const { return columns_; }

 private:
  using Register = typename T::Register;
  using Float = std::conditional_t<sizeof(Lane<Register>) == sizeof(double), F64, F32>;

  T tile_;
  const BlockOutput& output_;
  int64_t row_;
  int64_t column_;
  int64_t columns_;
};

// Finishes a tile of a light output, without its leaving the registers.
template <typename T>
TW_INLINE void FinishLight(const T& sums, const BlockOutput& output, int64_t row, int64_t column,
                           int64_t columns = T::kColumns) {
  constexpr bool kIntegers = std::is_same_v<typename T::Register, I32>;
  Finisher<T> finisher(sums, output, row, column, columns);
  if constexpr (kIntegers) finisher.Correct();
  for (int i = 0; i < output.stage_count; ++i) {
    if constexpr (kIntegers) {
      if (finisher.IntegerStage(output.stages[i])) continue;
    }
    finisher.FloatStage(output.stages[i]);
  }
  const T& tile = finisher.tile();
  if constexpr (kIntegers) {
    if (output.dtype == DType::kInt8 || output.dtype == DType::kUInt8) {
      return StoreLowBytes(tile, {finisher.Destination(1), output.result.stride}, columns, 0);
    }
  }
  StoreRows(tile, {finisher.Destination(sizeof(Lane<typename T::Register>)), output.result.stride},
            columns);
}

template <typename V>
inline constexpr DType kDTypeOf = std::is_same_v<V, I32>   ? DType::kInt32
                                  : std::is_same_v<V, F32> ? DType::kFloat32
                                                           : DType::kFloat64;

// Finishes any tile. Only the shapes that do the bulk of the work (kCommon) are worth their own
// copy of the stages; the others, ragged edges and heavy stages pass through the first-level cache.
template <bool kCommon, typename T>
TW_INLINE void FinishTile(const T& sums, const BlockOutput& output, int64_t row, int64_t column,
                          int64_t columns) {
  if constexpr (kCommon) {
    const int64_t light = output.light ? ColumnsInRegisters<T>(columns) : 0;
    if (light > 0) return FinishLight(sums, output, row, column, light);
  }
  constexpr int64_t kStride = T::kVectors * kVectorBytes;
  alignas(kVectorBytes) std::byte spilled[T::kRows * kStride];
  StoreTile(sums, spilled, kStride);
  TW_BASE_ISA::FinishBlock(kDTypeOf<typename T::Register>, {spilled, kStride},
                           {row, T::kRows, column, columns}, output);
}

// Asks for the lines that a tile like T is going to write.
template <typename T>
TW_INLINE void PrefetchResult(const std::byte* first, int64_t stride) {
  ForEachRow<T>(first, stride, [](int64_t, const std::byte* row) TW_INLINE_LAMBDA {
    Unroll<(T::kVectors * kVectorBytes + 63) / 64>(
        [&](int64_t line) TW_INLINE_LAMBDA { __builtin_prefetch(row + line * 64 + 63, 1); });
  });
}

}  // namespace tilewire::TW_ISA
