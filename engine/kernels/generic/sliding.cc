// Depthwise convolution that slides along a row: each pixel is loaded once for all the taps of a
// filter's row that meet it. Each lane of a vector is another channel.
#include "tilewire/engine/kernels/generic/plain_output.h"

namespace tilewire::TW_ISA {
namespace {

using Sums = Tile<F32, kSlidingPositions, 1>;

// The pixels come in order, so each sum takes its taps in order too.
template <typename Element, int kWidth, int kStride>
TW_INLINE void AddFilterRow(Sums& sums, const std::byte* const* pixels, int64_t offset,
                            ConstRows weights) {
  const auto taps = LoadTile<Tile<F32, kWidth, 1>>(weights.data, weights.stride);
  Unroll<(Sums::kRows - 1) * kStride + kWidth>([&](int64_t pixel) TW_INLINE_LAMBDA {
    F32 x = LoadAsFloats<Element>(pixels[pixel] + offset);
    Pin(x);
    Unroll<Sums::kRows>([&](int64_t position) TW_INLINE_LAMBDA {
      const int64_t tap = pixel - position * kStride;
      F32& sum = sums.registers[position][0];
      if (tap >= 0 && tap < kWidth) sum = AddProduct(sum, x, taps.at(tap, 0));
    });
  });
}

// The last positions and the last channels overlap those before, and write the same results again.
template <typename Element, int kWidth, int kStride>
void Slide(const SlidingBlock& given) {
  constexpr bool kFloats = std::is_same_v<Element, float>;
  const SlidingBlock block = given;  // No store can change a copy.
  FloatSumsOutput<std::conditional_t<kFloats, F32, I32>, Sums, kFloats> output(*block.output);
  const int64_t pitch = block.pitch * block.row_dilation;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t x = 0; x < block.width; x += Sums::kRows) {
      const int64_t first = Min<int64_t>(x, block.width - Sums::kRows);
      const auto* const corner =
          block.pixels + row * block.row_stride * block.pitch + first * kStride;
      for (int64_t c = 0; c < block.channels; c += Sums::kColumns) {
        const int64_t channel = Min(c, block.channels - Sums::kColumns);
        Sums sums = Sums::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return F32{}; });
        ConstRows weights = {block.weights.data + channel * sizeof(float), block.weights.stride};
        for (int64_t y = 0; y < block.kernel_rows; ++y, weights.data += kWidth * weights.stride) {
          AddFilterRow<Element, kWidth, kStride>(sums, corner + y * pitch,
                                                 channel * sizeof(Element), weights);
        }
        output.Finish(sums, row * block.width + first, channel, Sums::kColumns);
      }
    }
  }
}

template <typename Element>
SlidingKernel KernelOf(int64_t width, int64_t stride) {
  if (width == 3 && stride <= 2) return stride == 1 ? Slide<Element, 3, 1> : Slide<Element, 3, 2>;
  if (width == 5 && stride <= 2) return stride == 1 ? Slide<Element, 5, 1> : Slide<Element, 5, 2>;
  return width == 7 && stride == 1 ? Slide<Element, 7, 1> : nullptr;
}

SlidingKernel Choose(DType dtype, int64_t width, int64_t stride) {
  if (dtype == DType::kUInt8) return KernelOf<uint8_t>(width, stride);
  if (dtype == DType::kInt8) return KernelOf<int8_t>(width, stride);
  return dtype == DType::kFloat32 ? KernelOf<float>(width, stride) : nullptr;
}

}  // namespace

void AddSlidingKernels(Kernels& kernels) { kernels.conv.sliding = Choose; }

}  // namespace tilewire::TW_ISA
