// 3 x 3 depthwise filters on channels-first images, from the image straight to the result.
#include "tilewire/engine/kernels/generic/output.h"
#include "tilewire/engine/kernels/generic/transpose.h"

namespace tilewire::TW_ISA {
namespace {

constexpr int64_t kWidth = kLanes<F32>;
static_assert(2 * kVectorBytes + 2 * sizeof(float) <= kPlaneMargin);

// What one row of the image gives to a vector of outputs, for each tap across.
using Taps = Tile<F32, 1, 3>;

template <typename Element, int kStride>
struct Reader {
  // Whether the lanes stay in the order that EverySecond leaves, until the sums are done.
  static constexpr bool kShuffled = kStride == 2 && std::is_same_v<Element, float>;

  TW_INLINE static F32 Tap(const std::byte* row, int64_t tap) {
    if constexpr (kStride == 1) {
      return LoadAsFloats<Element>(row + tap * sizeof(Element));
    } else if constexpr (kShuffled) {
      const std::byte* pairs = row + tap / 2 * sizeof(float);
      const auto a = Load<F32>(pairs);
      const auto b = Load<F32>(pairs + kVectorBytes);
      return tap == 0 ? EverySecond<0>(a, b) : EverySecond<1>(a, b);
    } else {
      using Pair = std::conditional_t<std::is_signed_v<Element>, int16_t, uint16_t>;
      return Convert<F32>(LoadWidened<Pair>(row + tap - 1) >> 8);
    }
  }

  // Each lane's column, counted from the first lane's.
  TW_INLINE static I32 Columns() {
    const F32 lanes = LaneNumbers<F32>();
    return Convert<I32>(kShuffled ? EverySecond<0>(lanes, lanes + float{kWidth})
                                  : lanes * float{kStride});
  }

  TW_INLINE static F32 InOrder(F32 sums) { return kShuffled ? Unshuffle(sums) : sums; }
};

// An ending turns one channel's sums into what is stored. It is made from a plain output, or none.
template <bool kClamps>
class FloatEnding {
 public:
  TW_INLINE FloatEnding(const BlockOutput* output, int64_t channel) {
    for (int i = 0; output != nullptr && i < output->stage_count; ++i) {
      const KernelStage& stage = output->stages[i];
      if (stage.kind == StageKind::kAddFloats) {
        bias_ = EntryOfRow<F32>(stage, *output, channel);
      } else {
        low_ = NumberOf<F32>(stage, 0);
        high_ = NumberOf<F32>(stage, 1);
      }
    }
  }

  TW_INLINE F32 operator()(F32 sums) const {
    return kClamps ? Clamp(sums + bias_, low_, high_) : sums + bias_;
  }

 private:
  F32 bias_ = -F32{};  // Adding this zero changes no number, not even the other zero.
  F32 low_{};
  F32 high_{};
};

struct IntegerEnding {
  TW_INLINE IntegerEnding(const BlockOutput* /*none*/, int64_t /*channel*/) {}
  TW_INLINE I32 operator()(F32 sums) const { return Convert<I32>(sums); }
};

class RequantizingEnding {
 public:
  TW_INLINE RequantizingEnding(const BlockOutput* output, int64_t channel) {
    const KernelStage& stage = output->stages[output->stage_count - 1];
    scale_ = EntryOfRow<F32>(stage, *output, channel);
    low_ = NumberOf<F32>(stage, 0);
    high_ = NumberOf<F32>(stage, 1);
    zero_point_ = NumberOf<I32>(stage, 2);
    if (output->stage_count == 2) offset_ = EntryOfRow<I32>(output->stages[0], *output, channel);
    if (const int32_t* corrections = output->corrections[0].rows) {
      offset_ = WrappingAdd(offset_, Splat<I32>(corrections[channel]));
    }
  }

  TW_INLINE auto operator()(F32 sums) const {
    const F32 scaled = Convert<F32>(WrappingAdd(Convert<I32>(sums), offset_)) * scale_;
    return Narrow<uint8_t>(WrappingAdd(RoundToInt(Min(Max(scaled, low_), high_)), zero_point_));
  }

 private:
  I32 offset_{};
  F32 scale_;
  F32 low_;
  F32 high_;
  I32 zero_point_;
};

// Walks down a strip of one plane, a vector wide, that begins at output column `x`. Each row is
// loaded once, for all the outputs that it belongs to.
template <typename Element, int kStride, typename Ending>
TW_INLINE void ConvolveStrip(const Planar3x3Block& block, const Tile<F32, 3, 3>& weights,
                             const Ending& ending, const std::byte* plane, std::byte* result,
                             int64_t x) {
  using Read = Reader<Element, kStride>;
  using Stored = decltype(ending(F32{}));
  constexpr int64_t kStoredBytes = sizeof(Lane<Stored>);
  const int64_t first = x * kStride - block.left;
  const I32 columns = Read::Columns() + static_cast<int32_t>(first);
  const I32 first_inside = columns >= 0;
  const I32 last_inside = columns + 2 < static_cast<int32_t>(block.columns);
  const F32 pad = std::is_same_v<Element, float> ? F32{} : Splat<F32>(block.pad);
  const Taps padding = {{{pad, pad, pad}}};

  const int64_t in_stride = block.image.stride;
  const int64_t in_lead = block.channel_stride;
  const std::byte* in = plane + first * static_cast<int64_t>(sizeof(Element));
  const auto next_row = [&]() TW_INLINE_LAMBDA {
    const Taps row = {{{first_inside ? Read::Tap(in, 0) : pad, Read::Tap(in, 1),
                        last_inside ? Read::Tap(in, 2) : pad}}};
    __builtin_prefetch(in + in_lead);
    in += in_stride;
    return row;
  };
  const auto add = [&](F32 sum, int64_t y, const Taps& row) TW_INLINE_LAMBDA {
    Unroll<3>([&](int64_t i) TW_INLINE_LAMBDA { sum = Fma(row.at(0, i), weights.at(y, i), sum); });
    return sum;
  };

  // A row that is shorter than a vector spills into the next, which is written after it.
  const int64_t out_stride = block.width * kStoredBytes;
  const int64_t out_lead = block.result.stride;
  const std::byte* const out_end = result + block.height * out_stride;
  std::byte* out = result + x * kStoredBytes;
  F32 current = add(F32{}, 0, block.top == 0 ? next_row() : padding);
  F32 following{};
  if constexpr (kStride == 1) {
    const Taps row = next_row();
    current = add(current, 1, row);
    following = add(F32{}, 0, row);
  }
  const auto finish_row = [&](bool in_padding) TW_INLINE_LAMBDA {
    if constexpr (kStride == 2) current = add(current, 1, next_row());
    const Taps row = in_padding ? padding : next_row();
    const F32 sums = add(current, 2, row);
    current = kStride == 1 ? add(following, 1, row) : add(F32{}, 0, row);
    following = add(F32{}, 0, row);
    __builtin_prefetch(out + out_lead, 1);
    return ending(Read::InOrder(sums));
  };
  const std::byte* const last_row = out_end - out_stride;
  const std::byte* const careful = Min(last_row, out_end - sizeof(Stored) + 1);
  for (; out < careful; out += out_stride) Store(out, finish_row(false));
  for (; out < out_end; out += out_stride) {
    StoreFirst(out, finish_row(out >= last_row && block.bottom != 0),
               (out_end - out) / kStoredBytes);
  }
}

template <typename Element, int kStride, typename Ending>
void ConvolveChannels(const Planar3x3Block& block) {
  for (int64_t c = 0; c < block.channels; ++c) {
    const auto weights = Tile<F32, 3, 3>::From([&](int64_t y, int64_t x) TW_INLINE_LAMBDA {
      return Splat<F32>(
          Load<float>(block.weights.data + (3 * y + x) * block.weights.stride + c * sizeof(float)));
    });
    const Ending ending(block.output, c);
    // The last strip overlaps the one before, and writes the same results again.
    const int64_t last = Max<int64_t>(block.width - kWidth, 0);
    for (int64_t x = 0; x < block.width; x += kWidth) {
      ConvolveStrip<Element, kStride>(block, weights, ending,
                                      block.image.data + c * block.channel_stride,
                                      block.result.data + c * block.result.stride, Min(x, last));
    }
  }
}

template <typename Element, typename Ending>
void ConvolveWith(const Planar3x3Block& block) {
  if (block.stride == 1) return ConvolveChannels<Element, 1, Ending>(block);
  ConvolveChannels<Element, 2, Ending>(block);
}

template <typename Element>
void ConvolveIntegers(const Planar3x3Block& block) {
  if (block.output == nullptr) return ConvolveWith<Element, IntegerEnding>(block);
  ConvolveWith<Element, RequantizingEnding>(block);
}

void Convolve3x3(const Planar3x3Block& block) {
  if (block.dtype == DType::kInt8) return ConvolveIntegers<int8_t>(block);
  if (block.dtype == DType::kUInt8) return ConvolveIntegers<uint8_t>(block);
  const int count = block.output == nullptr ? 0 : block.output->stage_count;
  if (count > 0 && block.output->stages[count - 1].kind == StageKind::kClampFloats) {
    return ConvolveWith<float, FloatEnding<true>>(block);
  }
  ConvolveWith<float, FloatEnding<false>>(block);
}

}  // namespace

void AddPlanar3x3Kernels(Kernels& kernels) { kernels.conv.planar_3x3 = Convolve3x3; }

}  // namespace tilewire::TW_ISA
