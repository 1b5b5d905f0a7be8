// Depthwise convolution of channels-first images, in which the lanes of a vector run along a row.
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/tile.h"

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

// Within each 16 bytes, every second lane of `a` and then of `b`.
template <size_t kFirst, size_t... kIndex>
TW_INLINE F32 EverySecond(F32 a, F32 b, std::index_sequence<kIndex...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, (kFirst + kIndex / 4 * 4 + kIndex % 2 * 2 + kIndex % 4 / 2 * kWidth)...);
}

void SplitEvenOdd(const float* in, int64_t count, float* even, float* odd) {
  for (int64_t i = 0; 2 * i < count; i += kWidth) {
    const auto* from = reinterpret_cast<const std::byte*>(in + 2 * i);
    const F32 a = As<F32>(LoadSections(from, 32));
    const F32 b = As<F32>(LoadSections(from + 16, 32));
    Store(even + i, EverySecond<0>(a, b, std::make_index_sequence<kWidth>()));
    Store(odd + i, EverySecond<1>(a, b, std::make_index_sequence<kWidth>()));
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

// Walks down a strip one vector wide. Each row is loaded once, for all the outputs that it belongs
// to.
template <int kStride>
TW_INLINE void ConvolveStrip(const Tile<F32, 3, 3>& w, const PlanarBlock& block, const float* in,
                             std::byte* out) {
  const int64_t taps[] = {block.taps[0], block.taps[1], block.taps[2]};
  const int64_t pitch = block.taps[3] - block.taps[0];
  const int64_t out_stride = block.width * static_cast<int64_t>(sizeof(float));
  const bool integers = block.integers;
  const auto next_row = [&]() TW_INLINE_LAMBDA {
    const auto row = Tile<F32, 1, 3>::From([&](int64_t, int64_t x) TW_INLINE_LAMBDA {
      F32 loaded = Load<F32>(in + taps[x]);
      Pin(loaded);
      return loaded;
    });
    in += pitch;
    return row;
  };
  const auto add = [&](F32 sum, int64_t y, const auto& row) TW_INLINE_LAMBDA {
    Unroll<3>([&](int64_t x) TW_INLINE_LAMBDA { sum = Fma(row.at(0, x), w.at(y, x), sum); });
    return sum;
  };

  F32 current = add(F32{}, 0, next_row());
  F32 following{};
  if constexpr (kStride == 1) {
    const auto row = next_row();
    current = add(current, 1, row);
    following = add(F32{}, 0, row);
  }
  for (int64_t y = block.height; y > 0; --y, out += out_stride) {
    if constexpr (kStride == 2) current = add(current, 1, next_row());
    const auto row = next_row();
    const F32 sum = add(current, 2, row);
    Store(out, integers ? Convert<I32>(sum) : As<I32>(sum));
    current = kStride == 1 ? add(following, 1, row) : add(F32{}, 0, row);
    following = add(F32{}, 0, row);
  }
}

template <int kStride>
void Convolve3x3(const PlanarBlock& block) {
  for (int64_t c = 0; c < block.channels; ++c) {
    const auto w = Tile<F32, 3, 3>::From([&](int64_t y, int64_t x) TW_INLINE_LAMBDA {
      return Splat<F32>(
          Load<float>(block.weights.data + (3 * y + x) * block.weights.stride + c * sizeof(float)));
    });
    // From the right, as the last strip's spare lanes land on the start of the next row.
    for (int64_t x = (block.width - 1) / kWidth * kWidth; x >= 0; x -= kWidth) {
      ConvolveStrip<kStride>(w, block, block.planes + c * block.plane + x,
                             block.sums.data + c * block.sums.stride + x * sizeof(float));
    }
  }
}

}  // namespace

void AddPlanarKernels(Kernels& kernels) {
  kernels.conv.planar = {
      kWidth, StagePlanes, SplitEvenOdd, ConvolvePlanes, {Convolve3x3<1>, Convolve3x3<2>}};
}

}  // namespace tilewire::TW_ISA
