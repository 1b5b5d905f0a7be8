// The whole output pipeline, heavy stages and ragged edges included, on sums that lie in memory.
#include "tilewire/engine/kernels/generic/output.h"

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/output/fixed_point_tanh.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V>
using Strip = Tile<V, 1, 2>;

// Some sums in the first-level cache, which go through the pipeline a stage at a time. So a stage
// is chosen once for all of them, and its loop is short enough for many strips to be under way.
template <typename Register>
class Patch {
 public:
  using Part = Finisher<Strip<Register>>;
  static constexpr int64_t kStrips = 32;
  static constexpr int64_t kStripColumns = Strip<Register>::kColumns;

  // `sums` begin at the corner of `place`, which has no more than kStrips strips.
  TW_INLINE Patch(ConstRows sums, const Block& place, const BlockOutput& output)
      : place_(place), output_(output) {
    ForEachStrip([&](Strip<Register>& strip, int64_t row, int64_t column) TW_INLINE_LAMBDA {
      strip =
          LoadTile<Strip<Register>>(sums.data + row * sums.stride + column * sizeof(Lane<Register>),
                                    0, place.columns - column);
      ++count_;
    });
  }

  // Calls f with a finisher for each strip, and keeps what that leaves.
  template <typename F>
  TW_INLINE void Update(F f) {
    ForEachStrip([&](Strip<Register>& strip, int64_t row, int64_t column) TW_INLINE_LAMBDA {
      Part part(strip, output_, place_.row + row, place_.column + column,
                Min(place_.columns - column, kStripColumns));
      f(part);
      strip = part.tile();
    });
  }

  // These two do what a finisher's do.
  template <typename V, typename F>
  TW_INLINE void Apply(F f) {
    for (Strip<Register>*strip = strips_, *end = strip + count_; strip != end; ++strip) {
      *strip = TileAs<Register>(Map(f, TileAs<V>(*strip)));
    }
  }
  template <typename V, typename Entry, int... kList, typename F>
  TW_INLINE void ApplyLists(const KernelStage& stage, F f) {
    Update([&](Part& part)
               TW_INLINE_LAMBDA { part.template ApplyLists<V, Entry, kList...>(stage, f); });
  }

  TW_INLINE void Activate(const KernelStage& stage, DType dtype) {
    ActivateRows(stage, dtype, {reinterpret_cast<std::byte*>(strips_), 0}, 1,
                 count_ * kStripColumns);
  }

 private:
  template <typename F>
  TW_INLINE void ForEachStrip(F f) {
    Strip<Register>* strip = strips_;
    for (int64_t row = 0; row < place_.rows; ++row) {
      for (int64_t column = 0; column < place_.columns; column += kStripColumns)
        f(*strip++, row, column);
    }
  }

  Strip<Register> strips_[kStrips];
  int64_t count_ = 0;
  const Block& place_;
  const BlockOutput& output_;
};

template <typename V>
TW_INLINE void Where(Patch<V>& patch, const KernelStage& stage) {
  using Bools = LanesLike<int8_t, V>;
  const auto choose = [keep_if = stage.numbers[0] != 0](V x, Bools bools, V other) {
    return Convert<decltype(x < x)>(keep_if ? bools != 0 : bools == 0) ? x : other;
  };
  patch.Update([&](auto& part) {
    part.template Apply<V>(choose, part.template Tensor<Bools>(stage.tensor),
                           part.template Tensor<V>(stage.tensor + 1));
  });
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

TW_INLINE void AddChecked(Patch<I32>::Part& finisher, const KernelStage& stage, bool* overflow) {
  const Strip<I32> before = finisher.tile();
  finisher.ApplyLists<I32, I32, 0>(stage, [](I32 x, I32 b) { return WrappingAdd(x, b); });
  const auto subtract = [](I32 x, I32 y) { return WrappingSubtract(x, y); };
  const Strip<I32> after = finisher.tile();
  if (HasWrapped(after, Map(subtract, after, before), finisher.columns())) *overflow = true;
}

TW_INLINE void RunStage(Patch<I32>& patch, const KernelStage& stage, bool* overflow) {
  using Part = Patch<I32>::Part;
  const auto a = NumberOf<I32>(stage, 0);
  const auto b = NumberOf<I32>(stage, 1);
  const auto c = NumberOf<I32>(stage, 2);
  switch (stage.kind) {
    case StageKind::kAddChecked:
      return patch.Update([&](Part& part) { AddChecked(part, stage, overflow); });
    case StageKind::kRequantizeFixed:
      return patch.ApplyLists<I32, I32, 0, 1, 2>(
          stage, [&](I32 x, I32 multiplier, I32 first, I32 second) TW_INLINE_LAMBDA {
            const I32 scaled = ShiftRounding(MultiplyRounding(x, multiplier, first), second);
            return WrappingAdd(Min(Max(scaled, a), b), c);
          });
    case StageKind::kIntegerScale:
      return patch.ApplyLists<I32, I32, 0, 1>(
          stage, [&](I32 x, I32 offset, I32 multiplier) TW_INLINE_LAMBDA {
            return ShiftRounding(WrappingMultiply(WrappingAdd(x, offset), multiplier), a);
          });
    case StageKind::kFixedPointTanh:
      return patch.Apply<I32>([&](I32 x) {
        int32_t lanes[kLanes<I32>];
        Store(lanes, x);
        FixedPointTanh(a[0], b[0], lanes, kLanes<I32>);
        return Load<I32>(lanes);
      });
    case StageKind::kQuantize:
      patch.ApplyLists<F32, F32, 0>(stage, [](F32 x, F32 scale) {
        const F32 scaled = x / scale;
        return Abs(scaled) >= 0 ? scaled : F32{};
      });
      return patch.Update([&](Part& part) TW_INLINE_LAMBDA { part.RoundWithin(stage); });
    case StageKind::kActivate:
      return patch.Activate(stage, DType::kFloat32);
    case StageKind::kWhere:
      return Where(patch, stage);
    default:
      return patch.Update([&](Part& part) TW_INLINE_LAMBDA {
        if (!part.FloatStage(stage)) part.IntegerStage(stage);
      });
  }
}

template <typename Register>
TW_INLINE void StoreConverted(Patch<Register>& patch, DType from, DType to) {
  patch.Update([&](const auto& part) {
    std::byte values[sizeof(Strip<Register>)];
    StoreTile(part.tile(), values, 0);
    ConvertElements(from, values, to, part.Destination(SizeOf(to)), part.columns());
  });
}

template <typename V, typename Register, typename F>
TW_INLINE void StoreAs(Patch<Register>& patch, F f) {
  patch.Update([&](const auto& part) TW_INLINE_LAMBDA { part.template StoreAs<V>(f); });
}

// Finishes 32-bit sums, whether they are floats or integers.
void FinishPatch(I32 /*type*/, ConstRows sums, const Block& place, const BlockOutput& output) {
  Patch<I32> patch(sums, place, output);
  const auto corrects = [](const Correction& c) {
    return c.rows != nullptr || c.columns != nullptr;
  };
  if (corrects(output.corrections[0]) || corrects(output.corrections[1])) {
    patch.Update([](auto& part) TW_INLINE_LAMBDA { part.Correct(); });
  }
  for (int i = 0; i < output.stage_count; ++i) RunStage(patch, output.stages[i], output.overflow);
  switch (output.dtype) {
    case DType::kInt8:
    case DType::kUInt8:
      return StoreAs<I32>(patch, [](I32 x) { return Narrow<uint8_t>(x); });
    case DType::kInt16:
      return StoreAs<I32>(patch, [](I32 x) { return Narrow<uint16_t>(x); });
    case DType::kFloat16:
      return StoreAs<F32>(patch, [](F32 x) { return ToFloat16(x); });
    case DType::kBFloat16:
      return StoreAs<F32>(patch, [](F32 x) { return ToBFloat16(x); });
    case DType::kFloat64:
      return StoreConverted(patch, DType::kFloat32, DType::kFloat64);
    default:
      return StoreAs<I32>(patch, [](I32 x) { return x; });
  }
}

void FinishPatch(F64 /*type*/, ConstRows sums, const Block& place, const BlockOutput& output) {
  Patch<F64> patch(sums, place, output);
  for (int i = 0; i < output.stage_count; ++i) {
    const KernelStage& stage = output.stages[i];
    if (stage.kind == StageKind::kActivate) {
      patch.Activate(stage, DType::kFloat64);
    } else if (stage.kind == StageKind::kWhere) {
      Where(patch, stage);
    } else {
      patch.Update([&](auto& part) TW_INLINE_LAMBDA { part.FloatStage(stage); });
    }
  }
  if (output.dtype == DType::kFloat64) return StoreAs<F64>(patch, [](F64 x) { return x; });
  StoreConverted(patch, DType::kFloat64, output.dtype);
}

// Finishes the block's columns from `first` on.
template <typename Register>
void FinishInPatches(ConstRows sums, const Block& block, int64_t first, const BlockOutput& output) {
  using P = Patch<Register>;
  for (int64_t column = first; column < block.columns; column += P::kStrips * P::kStripColumns) {
    const int64_t columns = Min(block.columns - column, P::kStrips * P::kStripColumns);
    const auto strips = static_cast<uint32_t>((columns + P::kStripColumns - 1) / P::kStripColumns);
    const int64_t height = uint32_t{P::kStrips} / strips;
    for (int64_t row = 0; row < block.rows; row += height) {
      FinishPatch(Register{},
                  {sums.data + row * sums.stride + column * sizeof(Lane<Register>), sums.stride},
                  {block.row + row, Min(block.rows - row, height), block.column + column, columns},
                  output);
    }
  }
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
  int64_t done = 0;
  for (int64_t r = 0; output.light && r < block.rows;) {
    if (r + Band::kRows <= block.rows) {
      done = FinishWholeTiles<Band>(sums, block, r, 0, output);
      r += Band::kRows;
    } else {
      done = FinishWholeTiles<Run>(sums, block, r, 0, output);
      done = FinishWholeTiles<Strip<V>>(sums, block, r++, done, output);
    }
  }
  FinishInPatches<Bits>(sums, block, done, output);
}

}  // namespace

void FinishBlock(DType dtype, ConstRows sums, const Block& block, const BlockOutput& output) {
  if (dtype == DType::kFloat32) return Finish<F32>(sums, block, output);
  if (dtype == DType::kInt32) return Finish<I32>(sums, block, output);
  Finish<F64>(sums, block, output);
}

void AddOutputKernels(Kernels& kernels) { kernels.finish = FinishBlock; }

}  // namespace tilewire::TW_ISA
