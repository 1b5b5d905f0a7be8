// Runs the pipeline of nearly every layer, BlockOutput::plain, on many tiles. On a shallow layer,
// interpreting its stages for each tile would take about as long as the sums.
#pragma once

#include <bit>

#include "tilewire/engine/kernels/generic/output.h"

namespace tilewire::TW_ISA {

// Whether a tile like T that has this many columns can take the plain way. Bytes always can.
template <typename T>
TW_INLINE bool HasPlainWidth(int64_t columns) {
  return std::is_same_v<typename T::Register, I32> || ColumnsInRegisters<T>(columns) > 0;
}

template <typename T>
TW_INLINE bool IsPlainFor(const BlockOutput& output, int64_t columns) {
  return output.plain && HasPlainWidth<T>(columns) && output.corrections[0].rows == nullptr &&
         output.corrections[1].rows == nullptr &&
         (output.stage_count == 0 || (output.stages[0].along != Along::kRows &&
                                      output.stages[output.stage_count - 1].along != Along::kRows));
}

// A list of 32-bit entries for a block's columns, or none.
class ColumnList {
 public:
  ColumnList() = default;
  TW_INLINE explicit ColumnList(const int32_t* entries) : entries_(entries), mask_(-1) {}
  TW_INLINE ColumnList(const KernelStage& stage, const BlockOutput& output)
      : mask_(stage.along == Along::kColumns ? -1 : 0) {
    entries_ = static_cast<const int32_t*>(stage.lists[0]) + (output.list_column & mask_);
  }

  TW_INLINE bool exists() const { return entries_ != nullptr; }
  template <typename V, typename T>
  TW_INLINE auto At(int64_t column) const {
    return ForColumns<V, T>(entries_ + (column & mask_));
  }

 private:
  const int32_t* entries_ = nullptr;
  int64_t mask_ = 0;
};

// The plain pipeline of floats. MoveTo chooses the column of the tiles that Finish is given.
template <typename T>
class Clamper {
 public:
  Clamper() = default;
  TW_INLINE explicit Clamper(const BlockOutput& output) : result_(output.result) {
    for (int i = 0; i < output.stage_count; ++i) {
      const KernelStage& stage = output.stages[i];
      if (stage.kind == StageKind::kAddFloats) {
        bias_list_ = {stage, output};
        continue;
      }
      low_ = NumberOf<F32>(stage, 0);
      high_ = NumberOf<F32>(stage, 1);
      bounds_ = high_[0] == __builtin_inff() ? 1 : 2;
      // Max would let -0 past a bound of +0, but no sum is -0 once the bias is not.
      if (low_[0] == 0) zero_ = F32{};
    }
  }

  TW_INLINE void MoveTo(int64_t column) {
    biases_ = Row::From([&](int64_t, int64_t) TW_INLINE_LAMBDA { return zero_; });
    if (bias_list_.exists()) biases_ = Map(kAdd, biases_, bias_list_.At<F32, T>(column));
    corner_ = result_.data + column * sizeof(float);
  }

  TW_INLINE void Finish(const T& sums, int64_t row, int64_t columns) const {
    T tile = Map(kAdd, sums, biases_);
    if (bounds_ > 0) tile = Map([&](F32 x) TW_INLINE_LAMBDA { return Max(x, low_); }, tile);
    if (bounds_ > 1) tile = Map([&](F32 x) TW_INLINE_LAMBDA { return Min(x, high_); }, tile);
    columns = ColumnsInRegisters<T>(columns);
    if (columns == 0) __builtin_unreachable();
    StoreRows(tile, {corner_ + row * result_.stride, result_.stride}, columns);
  }

 private:
  using Row = Tile<F32, 1, T::kVectors>;
  static constexpr auto kAdd = [](F32 a, F32 b) TW_INLINE_LAMBDA { return a + b; };

  Row biases_{};
  F32 zero_ = -F32{};  // Adding this zero changes no number, not even the other zero.
  F32 low_{};
  F32 high_{};
  int bounds_ = 0;
  ColumnList bias_list_;
  MutableRows result_{};
  std::byte* corner_ = nullptr;
};

// The same for integers.
template <typename T>
class Requantizer {
 public:
  Requantizer() = default;
  TW_INLINE explicit Requantizer(const BlockOutput& output)
      : offset_lists_{ColumnList(output.corrections[0].columns),
                      ColumnList(output.corrections[1].columns),
                      output.stage_count == 2 ? ColumnList(output.stages[0], output)
                                              : ColumnList()},
        result_(output.result),
        overflow_(output.stages[0].kind == StageKind::kAddChecked ? output.overflow : nullptr) {
    const KernelStage& stage = output.stages[output.stage_count - 1];
    scale_list_ = {stage, output};
    low_ = NumberOf<F32>(stage, 0);
    high_ = NumberOf<F32>(stage, 1);
    zero_point_ = static_cast<uint8_t>(stage.numbers[2]);
  }

  TW_INLINE void MoveTo(int64_t column) {
    offsets_ = {};
    Unroll<3>([&](int64_t i) TW_INLINE_LAMBDA {
      if (!offset_lists_[i].exists()) return;
      offsets_ = Map(kAdd, offsets_, offset_lists_[i].template At<I32, T>(column));
    });
    scales_ = scale_list_.At<F32, T>(column);
    column_ = column;
  }

  TW_INLINE void Finish(const T& sums, int64_t row, int64_t columns) const {
    const T totals = Map(kAdd, sums, offsets_);
    if (overflow_ != nullptr &&
        HasWrapped(totals, biases().template At<I32, T>(column_), columns)) {
      *overflow_ = true;
    }
    const auto requantize = [&](I32 x, F32 scale) TW_INLINE_LAMBDA {
      return RoundToInt(Min(Max(Convert<F32>(x) * scale, low_), high_));
    };
    const T levels = Map(requantize, totals, scales_);
    const MutableRows result{result_.data + column_ + row * result_.stride, result_.stride};
    if (const int64_t direct = ColumnsInRegisters<T>(columns); __builtin_expect(direct > 0, 1)) {
      return StoreLowBytes(levels, result, direct, zero_point_);
    }
    std::byte whole[T::kRows][T::kColumns];
    StoreLowBytes(levels, {&whole[0][0], T::kColumns}, T::kColumns, zero_point_);
#pragma GCC unroll 1
    for (int64_t r = 0; r < T::kRows; ++r) {
      CopyFew<std::bit_ceil(size_t{T::kColumns}) / 2>(result.data + r * result.stride, whole[r],
                                                      columns);
    }
  }

 private:
  static constexpr auto kAdd = [](I32 a, I32 b) TW_INLINE_LAMBDA { return WrappingAdd(a, b); };

  TW_INLINE const ColumnList& biases() const { return offset_lists_[2]; }

  Tile<I32, 1, T::kVectors> offsets_{};
  Tile<F32, 1, T::kVectors> scales_{};
  F32 low_{};
  F32 high_{};
  uint8_t zero_point_ = 0;
  ColumnList offset_lists_[3];
  ColumnList scale_list_;
  MutableRows result_{};
  // Set if the bias must be checked. Quantizers give a dead channel one of nearly 2^31.
  bool* overflow_ = nullptr;
  int64_t column_ = 0;
};

template <typename T>
using PlainOutput =
    std::conditional_t<std::is_same_v<typename T::Register, I32>, Requantizer<T>, Clamper<T>>;

// Finishes tiles of float sums, which for a Sum of I32 are whole numbers, anywhere in a block.
template <typename Sum, typename T, bool kCommon>
class FloatSumsOutput {
 public:
  TW_INLINE explicit FloatSumsOutput(const BlockOutput& output)
      : output_(output), is_plain_(IsPlainFor<Sums>(output, T::kColumns)) {
    if (is_plain_) plain_ = PlainOutput<Sums>(output);
  }

  TW_INLINE void Finish(const T& tile, int64_t row, int64_t column, int64_t columns) {
    const Sums sums = Map([](F32 x) TW_INLINE_LAMBDA { return Convert<Sum>(x); }, tile);
    if (!is_plain_ || !HasPlainWidth<Sums>(columns)) {
      return FinishTile<kCommon>(sums, output_, row, column, columns);
    }
    plain_.MoveTo(column);
    plain_.Finish(sums, row, columns);
  }

 private:
  using Sums = Tile<Sum, T::kRows, T::kVectors>;

  const BlockOutput& output_;
  bool is_plain_;
  PlainOutput<Sums> plain_;
};

}  // namespace tilewire::TW_ISA
