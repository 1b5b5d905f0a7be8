// Depthwise and small-group convolution, in which each lane of a vector is another channel.
#include "tilewire/engine/kernels/generic/plain_output.h"

namespace tilewire::TW_ISA {
namespace {

constexpr int kVectors = 2;

// Fetches the next block's pixels and the next tiles' results, a part with each tile. Their lines
// are met in an order that the hardware does not follow.
class Prefetcher {
 public:
  TW_INLINE explicit Prefetcher(const ChannelwiseBlock& block) : next_(block.next.data) {
    if (block.next.size <= 0) return;
    const int64_t tiles = block.positions * block.channels / (kTileRows * kVectors * kLanes<F32>);
    lines_ = Min<int64_t>(block.next.size / 64 / (tiles + 1) + 1, kMostLines);
  }

  template <typename T>
  TW_INLINE void Before(const BlockOutput& output, int64_t position, int64_t channel) {
    if (lines_ == 0) return;
    for (int64_t i = 0; i < lines_; ++i, next_ += 64) __builtin_prefetch(next_);
    const auto [result, stride] = output.result;
    PrefetchResult<T>(result + (position + 2 * T::kRows) * stride + channel * SizeOf(output.dtype),
                      stride);
  }

 private:
  // A stride of 2 reads four pixels for each that it writes. A longer one skips most of them.
  static constexpr int64_t kMostLines = 4 * kTileRows * kVectors * kVectorBytes / 64 + 2;

  const std::byte* next_;
  int64_t lines_ = 0;
};

template <typename Element, typename Sum, int kRows, bool kOneInput = false>
TW_INLINE void ConvolvePositions(const ChannelwiseBlock& block, int64_t position,
                                 Prefetcher& prefetcher) {
  using T = Tile<F32, kRows, kVectors>;
  FloatSumsOutput<Sum, T, kRows == kTileRows> output(*block.output);
  const int64_t weight_stride = block.weights.stride;
  const int64_t input_stride = block.input_stride;
  const int64_t positions = block.positions;
  const std::byte* const* end = block.pixels + position + block.taps * positions;
  for (int64_t channel = 0; channel < block.channels; channel += T::kColumns) {
    prefetcher.Before<T>(*block.output, position, channel);
    T tile = T::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return F32{}; });
    const int64_t first = channel * static_cast<int64_t>(sizeof(Element));
    const int64_t last = first + (block.inputs - 1) * input_stride;
    const std::byte* weights = block.weights.data + channel * sizeof(float);
    for (const auto* pixels = block.pixels + position; pixels != end; pixels += positions) {
      for (int64_t offset = first;; offset += input_stride) {
        const auto w = ForColumns<F32, T>(weights);
        tile = T::From([&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
          const F32 x =
              LoadAsFloats<Element>(pixels[row] + offset + vector * kLanes<F32> * sizeof(Element));
          return Fma(x, w.at(0, vector), tile.at(row, vector));
        });
        weights += weight_stride;
        if (kOneInput || offset == last) break;
      }
    }
    output.Finish(tile, position, channel, Min(block.channels - channel, T::kColumns));
  }
}

template <typename Element, typename Sum>
void ConvolveAll(const ChannelwiseBlock& block) {
  const int64_t count = block.positions;
  Prefetcher prefetcher(block);
  if (count < kTileRows) {
    for (int64_t p = 0; p < count; ++p) ConvolvePositions<Element, Sum, 1>(block, p, prefetcher);
    return;
  }
  // The last tile overlaps the one before, and writes the same results again.
  for (int64_t p = 0; p < count; p += kTileRows) {
    const int64_t first = Min(p, count - kTileRows);
    if (block.inputs == 1) {
      ConvolvePositions<Element, Sum, kTileRows, true>(block, first, prefetcher);
    } else if constexpr (std::is_same_v<Element, float>) {
      ConvolvePositions<Element, Sum, kTileRows>(block, first, prefetcher);
    }
  }
}

void Channelwise(const ChannelwiseBlock& block) {
  if (block.dtype == DType::kUInt8) return ConvolveAll<uint8_t, I32>(block);
  if (block.dtype == DType::kInt8) return ConvolveAll<int8_t, I32>(block);
  return block.integers ? ConvolveAll<float, I32>(block) : ConvolveAll<float, F32>(block);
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

void GatherBand(ConstRows in, int64_t pixels, const int32_t* sources, int64_t channels,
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

void GatherChannels(ConstRows in, int64_t pixels, const int32_t* sources, int64_t channels,
                    MutableRows out) {
  // Few enough pixels that they stay in the first-level cache from one vector to the next.
  constexpr int64_t kBand = 24;
  for (int64_t p = 0; p < pixels; p += kBand) {
    GatherBand({in.data + p * in.stride, in.stride}, Min(kBand, pixels - p), sources, channels,
               {out.data + p * out.stride, out.stride});
  }
}

}  // namespace

void AddChannelwiseKernels(Kernels& kernels) {
  kernels.conv.channel_unit = kVectors * kLanes<F32>;
  kernels.conv.channelwise = Channelwise;
  kernels.conv.gather_channels = GatherChannels;
}

}  // namespace tilewire::TW_ISA
