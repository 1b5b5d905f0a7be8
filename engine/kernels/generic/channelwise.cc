// Depthwise and small-group convolution, in which each lane of a vector is another channel.
#include "tilewire/engine/kernels/generic/output.h"

namespace tilewire::TW_ISA {
namespace {

template <bool kIntegers, int kRows>
void ConvolvePositions(const ChannelwiseBlock& block, int64_t position) {
  using T = Tile<F32, kRows, 2>;
  const std::byte* pixels[kRows];
  Unroll<kRows>([&](int64_t row) TW_INLINE_LAMBDA {
    pixels[row] = block.image + block.positions[position + row];
  });
  for (int64_t channel = 0; channel < block.channels; channel += T::kColumns) {
    T tile = T::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return F32{}; });
    const std::byte* weights = block.weights.data + channel * sizeof(float);
    for (int64_t t = 0; t < block.tap_count; ++t, weights += block.weights.stride) {
      const int64_t offset = block.taps[t] + channel * static_cast<int64_t>(sizeof(float));
      const auto image = T::From([&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
        return Load<F32>(pixels[row] + offset + vector * kVectorBytes);
      });
      tile = Map([](F32 sum, F32 x, F32 w) TW_INLINE_LAMBDA { return Fma(x, w, sum); }, tile, image,
                 ForColumns<F32, T>(weights));
    }
    const auto sums = Map(
        [](F32 x) TW_INLINE_LAMBDA { return Convert<std::conditional_t<kIntegers, I32, F32>>(x); },
        tile);
    FinishTile<kRows == kTileRows>(sums, *block.output, position, channel,
                                   Min(block.channels - channel, T::kColumns));
  }
}

template <bool kIntegers>
void ConvolveAll(const ChannelwiseBlock& block) {
  const int64_t count = block.position_count;
  if (count < kTileRows) {
    for (int64_t p = 0; p < count; ++p) ConvolvePositions<kIntegers, 1>(block, p);
    return;
  }
  // The last tile overlaps the one before, and writes the same results again.
  for (int64_t p = 0; p < count; p += kTileRows) {
    ConvolvePositions<kIntegers, kTileRows>(block, Min(p, count - kTileRows));
  }
}

void Channelwise(const ChannelwiseBlock& block) {
  return block.integers ? ConvolveAll<true>(block) : ConvolveAll<false>(block);
}

// x[indices[i]] in each lane i.
TW_INLINE I32 Permute(I32 x, I32 indices) {
#ifdef __clang__
  I32 result{};
  for (int64_t i = 0; i < kLanes<I32>; ++i) result[i] = x[indices[i]];
  return result;
#else
  return __builtin_shuffle(x, indices);
#endif
}

void GatherChannels(ConstRows in, int64_t pixels, const int32_t* sources, int64_t channels,
                    MutableRows out) {
  for (int64_t c = 0; c < channels; c += kLanes<I32>) {
    const I32 indices = Load<I32>(sources + c) - sources[c];
    const std::byte* from = in.data + sources[c] * sizeof(float);
    std::byte* to = out.data + c * sizeof(float);
    if (FoldLanes(As<U32>(indices), [](auto a, auto b) { return Max(a, b); }) < kLanes<I32>) {
      for (int64_t p = 0; p < pixels; ++p) {
        Store(to + p * out.stride, Permute(Load<I32>(from + p * in.stride), indices));
      }
      continue;
    }
    for (int64_t p = 0; p < pixels; ++p, from += in.stride, to += out.stride) {
      for (int64_t i = 0; i < kLanes<I32>; ++i) {
        Store(to + i * 4, Load<int32_t>(from + int64_t{indices[i]} * 4));
      }
    }
  }
}

}  // namespace

void AddChannelwiseKernels(Kernels& kernels) {
  kernels.conv.channelwise = Channelwise;
  kernels.conv.gather_channels = GatherChannels;
}

}  // namespace tilewire::TW_ISA
