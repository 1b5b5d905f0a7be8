// Depthwise convolution of channels-first images, in which the lanes of a vector run along a row.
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

void ConvolvePlanes(const PlanarBlock& block) {
  using T = Tile<F32, kPlanarTile, 1>;
  const int64_t* taps = block.taps;
  const int64_t tap_count = block.tap_count;
  const int64_t weight_stride = block.weights.stride;
  for (int64_t c = 0; c < block.channels; ++c) {
    const float* plane = block.planes + c * block.plane;
    std::byte* out = block.sums.data + c * block.sums.stride;
    for (const PlanarRun* runs = block.runs; runs < block.runs + block.run_count;
         runs += T::kRows) {
      const float* in[T::kRows];
      T tile = T::From([&](int64_t i, int64_t) TW_INLINE_LAMBDA {
        in[i] = plane + runs[i].input;
        return F32{};
      });
      const std::byte* weight = block.weights.data + c * sizeof(float);
      for (int64_t t = 0; t < tap_count; ++t, weight += weight_stride) {
        const auto w = Splat<F32>(Load<float>(weight));
        tile = T::From([&](int64_t i, int64_t) TW_INLINE_LAMBDA {
          return Fma(Load<F32>(in[i] + taps[t]), w, tile.at(i, 0));
        });
      }
      if (block.integers) tile = TileAs<F32>(Map([](F32 x) { return Convert<I32>(x); }, tile));
      T::ForEach([&](int64_t i, int64_t) TW_INLINE_LAMBDA {
        Store(out + runs[i].output * sizeof(float), tile.at(i, 0));
      });
    }
  }
}

}  // namespace

void AddPlanarKernels(Kernels& kernels) {
  kernels.conv.planar = {kWidth, StagePlanes, SplitEvenOdd, ConvolvePlanes};
}

}  // namespace tilewire::TW_ISA
