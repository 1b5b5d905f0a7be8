// Requantizes a tile of integer sums straight to its bytes in the result.
#pragma once

#include "tilewire/engine/kernels/generic/output.h"

namespace tilewire::TW_ISA {

// Runs a plain pipeline of integers for all the tiles like T at one column. On a shallow layer,
// interpreting its stages for each tile would take about as long as the sums.
template <typename T>
class Requantizer {
 public:
  TW_INLINE static bool Suits(const BlockOutput& output, int64_t columns) {
    return output.plain && ColumnsInRegisters<T>(columns) > 0 &&
           output.corrections[0].rows == nullptr && output.corrections[1].rows == nullptr &&
           output.stages[0].along != Along::kRows &&
           output.stages[output.stage_count - 1].along != Along::kRows;
  }

  Requantizer() = default;
  TW_INLINE Requantizer(const BlockOutput& output, int64_t column) {
    const auto entries = [&](const KernelStage& stage) TW_INLINE_LAMBDA {
      const int64_t index = stage.along == Along::kColumns ? output.list_column + column : 0;
      return static_cast<const int32_t*>(stage.lists[0]) + index;
    };
    const auto add = [&](const int32_t* list) TW_INLINE_LAMBDA {
      offsets_ = Map([](I32 a, I32 b) TW_INLINE_LAMBDA { return WrappingAdd(a, b); }, offsets_,
                     ForColumns<I32, T>(list));
    };
    for (const Correction& correction : output.corrections) {
      if (correction.columns != nullptr) add(correction.columns + column);
    }
    if (output.stage_count == 2) add(entries(output.stages[0]));
    const KernelStage& stage = output.stages[output.stage_count - 1];
    scales_ = ForColumns<F32, T>(entries(stage));
    low_ = NumberOf<F32>(stage, 0);
    high_ = NumberOf<F32>(stage, 1);
    zero_point_ = static_cast<uint8_t>(stage.numbers[2]);
    result_ = {output.result.data + column, output.result.stride};
  }

  // With AVX-512's many registers, GCC would rather hold these numbers than all of the sums. This
  // makes it read them anew.
  TW_INLINE void Reload() {
    if constexpr (kVectorBytes == 64) asm("" : "+m"(*this));
  }

  TW_INLINE void Finish(const T& sums, int64_t row, int64_t columns) const {
    columns = ColumnsInRegisters<T>(columns);
    if (columns == 0) __builtin_unreachable();
    ForEachRow<T>(result_.data + row * result_.stride, result_.stride,
                  [&](int64_t r, std::byte* to) TW_INLINE_LAMBDA {
                    StoreLowBytes<T::kVectors>(
                        to, columns, zero_point_, [&](int64_t v) TW_INLINE_LAMBDA {
                          const F32 x = Convert<F32>(WrappingAdd(sums.at(r, v), offsets_.at(0, v)));
                          return RoundToInt(Min(Max(x * scales_.at(0, v), low_), high_));
                        });
                  });
  }

 private:
  Tile<I32, 1, T::kVectors> offsets_{};
  Tile<F32, 1, T::kVectors> scales_{};
  F32 low_{};
  F32 high_{};
  uint8_t zero_point_ = 0;
  MutableRows result_{};
};

// Finishes a tile of float sums, which for a Sum of I32 are whole numbers.
template <typename Sum, bool kCommon, typename T>
TW_INLINE void FinishFloatSums(const T& tile, const BlockOutput& output, int64_t row,
                               int64_t column, int64_t columns) {
  const auto sums = Map([](F32 x) TW_INLINE_LAMBDA { return Convert<Sum>(x); }, tile);
  if constexpr (std::is_same_v<Sum, I32>) {
    using Shortcut = Requantizer<Tile<I32, T::kRows, T::kVectors>>;
    if (Shortcut::Suits(output, columns))
      return Shortcut(output, column).Finish(sums, row, columns);
  }
  FinishTile<kCommon>(sums, output, row, column, columns);
}

}  // namespace tilewire::TW_ISA
