// The whole output pipeline, heavy stages and ragged edges included, on sums that lie in memory.
#include "tilewire/engine/kernels/generic/output.h"

#include "tilewire/engine/output/fixed_point_tanh.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V>
using Strip = Tile<V, 1, 2>;

template <typename V, typename T>
TW_INLINE void Activate(Finisher<T>& finisher, const KernelStage& stage) {
  const auto apply = [&](auto f) TW_INLINE_LAMBDA { finisher.template Apply<V>(f); };
  switch (stage.function) {
    case Activation::kLeakyRelu:
      return apply([slope = NumberOf<V>(stage, 0)](V x) { return x < 0 ? x * slope : x; });
    case Activation::kSigmoid:
      return apply([](V x) TW_INLINE_LAMBDA { return Sigmoid(x); });
    case Activation::kTanh:
      return apply([](V x) TW_INLINE_LAMBDA { return Tanh(x); });
    case Activation::kGelu:
      return apply([](V x) TW_INLINE_LAMBDA { return Gelu(x); });
    case Activation::kGeluTanh:
      return apply([](V x) TW_INLINE_LAMBDA { return GeluTanh(x); });
    case Activation::kSilu:
      return apply([](V x) TW_INLINE_LAMBDA { return Silu(x); });
    case Activation::kHardSwish:
      return apply([](V x) TW_INLINE_LAMBDA { return HardSwish(x); });
    case Activation::kRelu:
    case Activation::kRelu6:
      return;  // ReLU and ReLU6 are lowered to clamps.
  }
}

// x / 2^shift to nearest, with ties away from zero.
TW_INLINE I32 ShiftRounding(I32 x, I32 shift) {
  const I32 mask = As<I32>((Splat<U32>(1) << As<U32>(shift)) - 1);
  // A comparison that holds gives -1.
  return (x >> shift) - ((x & mask) > (mask >> 1) - (x < 0));
}

// x * multiplier / 2^shift to nearest, with ties upward, saturated.
TW_INLINE I32 MultiplyRounding(I32 x, I32 multiplier, I32 shift) {
  using U64 = Vector<uint64_t>;
  const auto even_lanes = [](I32 a, I32 b, I32 by) TW_INLINE_LAMBDA {
    const I64 count = As<I64>(by) & 63;
    const I64 half = As<I64>((Splat<U64>(1) << As<U64>(count)) >> 1);
    const I64 rounded = (MultiplyEven(a, b) + half) >> count;
    return As<U64>(Min(Max(rounded, Splat<I64>(INT32_MIN)), Splat<I64>(INT32_MAX)));
  };
  const auto odd = [](I32 v) TW_INLINE_LAMBDA { return As<I32>(As<U64>(v) >> 32); };
  return As<I32>((even_lanes(x, multiplier, shift) & 0xffffffff) |
                 even_lanes(odd(x), odd(multiplier), odd(shift)) << 32);
}

TW_INLINE void AddChecked(Finisher<Strip<I32>>& finisher, const KernelStage& stage, int64_t columns,
                          bool* overflow) {
  const Strip<I32> before = finisher.tile();
  finisher.ApplyLists<I32, I32, 0>(stage, [](I32 x, I32 b) { return WrappingAdd(x, b); });
  // A sum has wrapped if it moved against the sign of what was added.
  const auto wrapped = [](I32 x, I32 sum) {
    return (x ^ sum) & (As<I32>(As<U32>(sum) - As<U32>(x)) ^ sum);
  };
  int32_t signs[Strip<I32>::kColumns];
  StoreTile(Map(wrapped, before, finisher.tile()), reinterpret_cast<std::byte*>(signs), 0);
  int32_t any = 0;
  for (int64_t i = 0; i < columns; ++i) any |= signs[i];
  if (any < 0) *overflow = true;
}

TW_INLINE void HeavyStage(Finisher<Strip<I32>>& finisher, const KernelStage& stage, int64_t columns,
                          bool* overflow) {
  const auto a = NumberOf<I32>(stage, 0);
  const auto b = NumberOf<I32>(stage, 1);
  const auto c = NumberOf<I32>(stage, 2);
  switch (stage.kind) {
    case StageKind::kAddChecked:
      return AddChecked(finisher, stage, columns, overflow);
    case StageKind::kRequantizeFixed:
      return finisher.ApplyLists<I32, I32, 0, 1, 2>(
          stage, [&](I32 x, I32 multiplier, I32 first, I32 second) TW_INLINE_LAMBDA {
            const I32 scaled = ShiftRounding(MultiplyRounding(x, multiplier, first), second);
            return WrappingAdd(Min(Max(scaled, a), b), c);
          });
    case StageKind::kIntegerScale:
      return finisher.ApplyLists<I32, I32, 0, 1>(
          stage, [&](I32 x, I32 offset, I32 multiplier) TW_INLINE_LAMBDA {
            return ShiftRounding(WrappingMultiply(WrappingAdd(x, offset), multiplier), a);
          });
    case StageKind::kFixedPointTanh:
      return finisher.Apply<I32>([&](I32 x) {
        int32_t lanes[kLanes<I32>];
        Store(lanes, x);
        FixedPointTanh(a[0], b[0], lanes, kLanes<I32>);
        return Load<I32>(lanes);
      });
    case StageKind::kQuantize:
      finisher.ApplyLists<F32, F32, 0>(stage, [](F32 x, F32 scale) {
        const F32 scaled = x / scale;
        return Abs(scaled) >= 0 ? scaled : F32{};
      });
      return finisher.RoundWithin(stage);
    default:
      return Activate<F32>(finisher, stage);
  }
}

template <typename T>
TW_INLINE void StoreConverted(const Finisher<T>& finisher, DType from, DType to, int64_t columns) {
  std::byte values[sizeof(T)];
  StoreTile(finisher.tile(), values, 0);
  ConvertElements(from, values, to, finisher.Destination(SizeOf(to)), columns);
}

// Finishes one strip of 32-bit sums, whether they are floats or integers.
void FinishStrip(const Strip<I32>& sums, const BlockOutput& output, int64_t row, int64_t column,
                 int64_t columns) {
  Finisher<Strip<I32>> finisher(sums, output, row, column, columns);
  finisher.Correct();
  for (int i = 0; i < output.stage_count; ++i) {
    const KernelStage& stage = output.stages[i];
    if (finisher.FloatStage(stage) || finisher.IntegerStage(stage)) continue;
    HeavyStage(finisher, stage, columns, output.overflow);
  }
  switch (output.dtype) {
    case DType::kInt8:
    case DType::kUInt8:
      return finisher.StoreAs<I32>([](I32 x) { return Narrow<uint8_t>(x); });
    case DType::kInt16:
      return finisher.StoreAs<I32>([](I32 x) { return Narrow<uint16_t>(x); });
    case DType::kFloat16:
      return finisher.StoreAs<F32>([](F32 x) { return ToFloat16(x); });
    case DType::kBFloat16:
      return finisher.StoreAs<F32>([](F32 x) { return ToBFloat16(x); });
    case DType::kFloat64:
      return StoreConverted(finisher, DType::kFloat32, DType::kFloat64, columns);
    default:
      return finisher.StoreAsItIs();
  }
}

void FinishStrip(const Strip<F64>& sums, const BlockOutput& output, int64_t row, int64_t column,
                 int64_t columns) {
  Finisher<Strip<F64>> finisher(sums, output, row, column, columns);
  for (int i = 0; i < output.stage_count; ++i) {
    if (!finisher.FloatStage(output.stages[i])) Activate<F64>(finisher, output.stages[i]);
  }
  if (output.dtype == DType::kFloat64) return finisher.StoreAsItIs();
  StoreConverted(finisher, DType::kFloat64, output.dtype, columns);
}

// Takes what it can of a light output's rows in tiles like T, from column `done` of the block, and
// returns how far that got.
template <typename T>
int64_t FinishWholeTiles(ConstRows sums, const Block& block, int64_t row, int64_t done,
                         const BlockOutput& output) {
  for (; done + T::kColumns <= block.columns; done += T::kColumns) {
    const std::byte* from =
        sums.data + row * sums.stride + done * sizeof(Lane<typename T::Register>);
    FinishLight(LoadTile<T>(from, sums.stride), output, block.row + row, block.column + done);
  }
  return done;
}

template <typename V>
void Finish(ConstRows sums, const Block& block, const BlockOutput& output) {
  using Bits = std::conditional_t<std::is_same_v<V, F64>, F64, I32>;
  using Band = Tile<V, 4, 2>;
  using Run = Tile<V, 1, (kVectorBytes < 64 ? 8 : 4)>;
  static_assert(Run::kColumns <= kListPadding);
  int64_t banded = 0;
  for (int64_t r = 0; r < block.rows; ++r) {
    int64_t done = 0;
    if (output.light && r < block.rows / Band::kRows * Band::kRows) {
      if (r % Band::kRows == 0) banded = FinishWholeTiles<Band>(sums, block, r, 0, output);
      done = banded;
    } else if (output.light) {
      done = FinishWholeTiles<Run>(sums, block, r, 0, output);
      done = FinishWholeTiles<Strip<V>>(sums, block, r, done, output);
    }
    for (; done < block.columns; done += Strip<V>::kColumns) {
      const int64_t columns = Min(block.columns - done, Strip<V>::kColumns);
      const std::byte* from = sums.data + r * sums.stride + done * sizeof(Lane<V>);
      FinishStrip(LoadTile<Strip<Bits>>(from, 0, columns), output, block.row + r,
                  block.column + done, columns);
    }
  }
}

}  // namespace

void FinishBlock(DType dtype, ConstRows sums, const Block& block, const BlockOutput& output) {
  if (dtype == DType::kFloat32) return Finish<F32>(sums, block, output);
  if (dtype == DType::kInt32) return Finish<I32>(sums, block, output);
  Finish<F64>(sums, block, output);
}

void AddOutputKernels(Kernels& kernels) { kernels.finish = FinishBlock; }

}  // namespace tilewire::TW_ISA
