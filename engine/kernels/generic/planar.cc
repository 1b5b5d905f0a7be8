// Depthwise and small-group convolution of channels-first images, with lanes along a row.
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/transpose.h"

namespace tilewire::TW_ISA {
namespace {

constexpr int64_t kWidth = kLanes<F32>;

template <typename Element>
TW_INLINE void CopyRow(const std::byte* in, float* out, int64_t count) {
  if (count < kWidth) {
    if constexpr (std::is_same_v<Element, float>) {
      CopyFew<kVectorBytes / 2>(reinterpret_cast<std::byte*>(out), in, count * sizeof(float));
    } else {
      for (int64_t x = 0; x < count; ++x) out[x] = Load<Element>(in + x);
    }
    return;
  }
  const int64_t last = count - kWidth;
  for (int64_t x = 0; x < last; x += kWidth)
    Store(out + x, LoadAsFloats<Element>(in + x * sizeof(Element)));
  Store(out + last, LoadAsFloats<Element>(in + last * sizeof(Element)));
}

template <typename Element>
void StageAs(const PlaneCopy& copy) {
  const auto [in, channel_stride, channels, rows, columns, out, pitch, plane] = copy;
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t y = 0; y < rows; ++y) {
      CopyRow<Element>(in.data + c * channel_stride + y * in.stride, out + c * plane + y * pitch,
                       columns);
    }
  }
}

void StagePlanes(DType dtype, const PlaneCopy& copy) {
  if (dtype == DType::kInt8) return StageAs<int8_t>(copy);
  if (dtype == DType::kUInt8) return StageAs<uint8_t>(copy);
  StageAs<float>(copy);
}

void SplitEvenOdd(const float* in, int64_t count, float* even, float* odd) {
  for (int64_t i = 0; 2 * i < count; i += kWidth) {
    const auto* from = reinterpret_cast<const std::byte*>(in + 2 * i);
    const F32 a = As<F32>(LoadSections(from, 32));
    const F32 b = As<F32>(LoadSections(from + 16, 32));
    Store(even + i, EverySecond<0>(a, b));
    Store(odd + i, EverySecond<1>(a, b));
  }
}

// Computes kOutputs neighbouring outputs of one group, which share each load.
template <int kOutputs, int kRuns>
TW_INLINE void ConvolveOutputs(const PlanarBlock& block, const float* planes, int64_t first) {
  static_assert(kRuns <= kPlanarTile);
  using T = Tile<F32, kOutputs, kRuns>;
  const int64_t* const taps_end = block.taps + block.tap_count;
  const int64_t weight_stride = block.weights.stride;
  const MutableRows sums{block.sums.data + first * block.sums.stride, block.sums.stride};
  for (const PlanarRun* runs = block.runs; runs < block.runs + block.run_count; runs += kRuns) {
    const float* in[kRuns];
    Unroll<kRuns>([&](int64_t i) TW_INLINE_LAMBDA { in[i] = planes + runs[i].input; });
    T tile = T::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return F32{}; });
    const std::byte* weights = block.weights.data + first * sizeof(float);
    for (const int64_t* tap = block.taps; tap != taps_end; ++tap, weights += weight_stride) {
      const auto x = Tile<F32, 1, kRuns>::From([&](int64_t, int64_t i) TW_INLINE_LAMBDA {
        F32 loaded = Load<F32>(in[i] + *tap);
        if constexpr (kOutputs > 1) Pin(loaded);
        return loaded;
      });
      tile = T::From([&](int64_t output, int64_t i) TW_INLINE_LAMBDA {
        const auto w = Splat<F32>(Load<float>(weights + output * sizeof(float)));
        return kOutputs > 1 ? AddProduct(tile.at(output, i), x.at(0, i), w)
                            : Fma(x.at(0, i), w, tile.at(output, i));
      });
    }
    if (block.integers) tile = TileAs<F32>(Map([](F32 x) { return Convert<I32>(x); }, tile));
    T::ForEach([&](int64_t output, int64_t i) TW_INLINE_LAMBDA {
      Store(sums.data + output * sums.stride + runs[i].output * sizeof(float), tile.at(output, i));
    });
  }
}

void ConvolvePlanes(const PlanarBlock& block) {
  for (int64_t group = 0; group < block.groups; ++group) {
    const float* planes = block.planes + group * block.group_stride;
    int64_t output = group * block.outputs;
    const int64_t end = output + block.outputs;
    for (; output + 4 <= end; output += 4) ConvolveOutputs<4, 3>(block, planes, output);
    for (; output + 2 <= end; output += 2) ConvolveOutputs<2, 4>(block, planes, output);
    if (output < end) ConvolveOutputs<1, kPlanarTile>(block, planes, output);
  }
}

}  // namespace

void AddPlanarKernels(Kernels& kernels) {
  kernels.conv.planar = {kWidth, StagePlanes, SplitEvenOdd, ConvolvePlanes};
}

}  // namespace tilewire::TW_ISA
