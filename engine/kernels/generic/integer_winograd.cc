// Winograd's F(4, 3) on the points 0, 1, -1, 2, -2 and infinity, scaled to whole numbers.
//
// The filter's transform is 24 times the usual one, except that its last row is 6 times, for which
// the output's makes up. So a transformed weight is at most 144 * 128 and an input at most 100 *
// 255, which both fit 16 bits, and an output comes out 576 times too large.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/squares.h"

namespace tilewire::TW_ISA {

#ifdef TW_DOTS_PAIRS
namespace {

using U16 = Vector<uint16_t>;

constexpr auto kFilter = [](const Tile<U16, 3, 1>& g) TW_INLINE_LAMBDA {
  const U16 a = g.at(0, 0), b = g.at(1, 0), c = g.at(2, 0);
  return Tile<U16, 6, 1>{{{6 * a},
                          {-4 * (a + b + c)},
                          {-4 * (a - b + c)},
                          {a + 2 * b + 4 * c},
                          {a - 2 * b + 4 * c},
                          {6 * c}}};
};

constexpr auto kInput = [](const Tile<U16, 6, 1>& d) TW_INLINE_LAMBDA {
  const auto at = [&](int64_t i) TW_INLINE_LAMBDA { return d.at(i, 0); };
  const U16 even_of_ones = at(4) - 4 * at(2);
  const U16 odd_of_ones = at(3) - 4 * at(1);
  const U16 even_of_twos = at(4) - at(2);
  const U16 odd_of_twos = 2 * (at(3) - at(1));
  return Tile<U16, 6, 1>{{{4 * (at(0) - at(2)) + even_of_twos},
                          {even_of_ones + odd_of_ones},
                          {even_of_ones - odd_of_ones},
                          {even_of_twos + odd_of_twos},
                          {even_of_twos - odd_of_twos},
                          {at(5) - at(3) - 2 * odd_of_twos}}};
};

constexpr auto kOutput = [](const Tile<U32, 6, 1>& m) TW_INLINE_LAMBDA {
  const auto at = [&](int64_t i) TW_INLINE_LAMBDA { return m.at(i, 0); };
  const U32 ones = at(1) + at(2), twos = at(3) + at(4);
  const U32 odd_ones = at(1) - at(2), odd_twos = at(3) - at(4);
  return Tile<U32, 4, 1>{{{at(0) + ones + twos},
                          {odd_ones + 2 * odd_twos},
                          {ones + 4 * twos},
                          {odd_ones + 8 * odd_twos + 4 * at(5)}}};
};

void TransformFilter(const std::byte* panel, int64_t channels, std::byte* out,
                     int64_t point_stride) {
  const int64_t tap_stride = channels * kPanelRowBytes;
  for (int64_t channel = 0; channel < channels; channel += 2) {
    const auto load_pair = [&](const std::byte* from) TW_INLINE_LAMBDA {
      const F32 second = channel + 1 < channels ? Load<F32>(from + kPanelRowBytes) : F32{};
      return As<U16>((As<U32>(RoundToInt(Load<F32>(from))) & 0xffff) | As<U32>(RoundToInt(second))
                                                                           << 16);
    };
    for (int64_t at = 0; at < kPanelRowBytes; at += kVectorBytes) {
      TransformSquare<U16, 3, 6>(
          kFilter, {panel + channel * kPanelRowBytes + at, 3 * tap_stride}, tap_stride, load_pair,
          {out + channel / 2 * kPanelRowBytes + at, 6 * point_stride}, point_stride, kStore);
    }
  }
}

void TransformInput(ConstRows image, int64_t pixel_stride, int64_t channels, uint8_t flip,
                    uint8_t zero_point, std::byte* out, int64_t point_stride) {
  const auto load = [&](const std::byte* from) TW_INLINE_LAMBDA {
    return As<U16>(WidenBytes(Load<Vector<uint8_t, kVectorBytes / 2>>(from) ^ flip)) - zero_point;
  };
  for (int64_t channel = 0; channel < channels; channel += kLanes<U16>) {
    TransformSquare<U16, 6, 6>(kInput, {image.data + channel, image.stride}, pixel_stride, load,
                               {out + 2 * channel, 6 * point_stride}, point_stride, kStore);
  }
}

// 576 is 9 * 64, and dividing a multiple of 9 by 9 is a multiplication modulo 2^32.
void TransformOutput(ConstRows sums, int64_t point_stride, int64_t channels, bool adds,
                     MutableRows image, int64_t pixel_stride) {
  constexpr uint32_t kNinth = 0x38e38e39;
  static_assert(9 * kNinth == 1);
  const auto store = [&](std::byte* to, U32 scaled) TW_INLINE_LAMBDA {
    const I32 exact = As<I32>(scaled * kNinth) >> 6;
    Store(to, adds ? WrappingAdd(Load<I32>(to), exact) : exact);
  };
  for (int64_t at = 0; at < channels * 4; at += kVectorBytes) {
    const std::byte* from = sums.data + at / kPanelRowBytes * sums.stride + at % kPanelRowBytes;
    TransformSquare<U32, 6, 4>(kOutput, {from, 6 * point_stride}, point_stride, kLoad<U32>,
                               {image.data + at, image.stride}, pixel_stride, store);
  }
}

}  // namespace

void AddIntegerWinogradKernels(Kernels& kernels) {
  kernels.conv.integer_winograd = {TransformFilter, TransformInput, TransformOutput};
}
#else
void AddIntegerWinogradKernels(Kernels& /*kernels*/) {}
#endif

}  // namespace tilewire::TW_ISA
