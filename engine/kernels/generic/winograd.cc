// The three transforms of Winograd's F(m, 3), derived from their interpolation points.
//
// The points are 0, then m / 2 pairs +p and -p, then infinity. A pair's two rows differ only in the
// sign of their odd terms, so each transform sums the even and the odd terms once for both.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/squares.h"

namespace tilewire::TW_ISA {
namespace {

template <int kCount>
using Line = Tile<F32, kCount, 1>;

template <int kM>
struct Transforms {
  static constexpr int kPairs = kM / 2;
  static constexpr int kPoints = kM + 2;

  struct Constants {
    // vanishing[j]: the coefficients of the product of (y - p^2) over all pairs but j, from y^0 up.
    // The last leaves out no pair.
    float vanishing[kPairs + 1][kPairs + 1];
    float powers[kPairs][kM + 1];
    float filter_scale[kPairs];
  };

  static constexpr Constants kConstants = [] {
    // For m = 4, these points lose about a third as much as the usual 1 and 2.
    const double points[] = {kM == 4 ? 0.625 : 1, kM == 4 ? 1.5 : 2, 0.5};
    Constants constants{};
    for (int j = 0; j <= kPairs; ++j) {
      double coefficients[kPairs + 1] = {1};
      double at_own_point = 1;
      for (int other = 0; other < kPairs; ++other) {
        if (other == j) continue;
        const double root = points[other] * points[other];
        for (int i = kPairs; i >= 0; --i) {
          coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - root * coefficients[i];
        }
        if (j < kPairs) at_own_point *= points[j] * points[j] - root;
      }
      for (int i = 0; i <= kPairs; ++i)
        constants.vanishing[j][i] = static_cast<float>(coefficients[i]);
      if (j == kPairs) break;
      constants.filter_scale[j] =
          static_cast<float>(1 / (2 * points[j] * points[j] * at_own_point));
      constants.powers[j][0] = 1;
      for (int i = 1; i <= kM; ++i) {
        constants.powers[j][i] = static_cast<float>(constants.powers[j][i - 1] * points[j]);
      }
    }
    return constants;
  }();

  TW_INLINE static F32 AddTimes(F32 sum, float factor, F32 x) {
    return factor == 1 ? sum + x : factor == -1 ? sum - x : Fma(Splat<F32>(factor), x, sum);
  }

  // Polynomial `which` of degree kDegree, applied to every second element of d from `first`.
  template <int kDegree>
  TW_INLINE static F32 Alternate(const Line<kPoints>& d, int64_t which, int64_t first) {
    F32 sum = d.at(first + int64_t{2} * kDegree, 0);
    Unroll<kDegree>([&](int64_t i) TW_INLINE_LAMBDA {
      sum = AddTimes(sum, kConstants.vanishing[which][i], d.at(first + 2 * i, 0));
    });
    return sum;
  }

  TW_INLINE static Line<kPoints> Input(const Line<kPoints>& d) {
    return Line<kPoints>::From([&](int64_t point, int64_t) TW_INLINE_LAMBDA {
      if (point == 0) return Alternate<kPairs>(d, kPairs, 0);
      if (point == kPoints - 1) return Alternate<kPairs>(d, kPairs, 1);
      const int64_t pair = (point - 1) / 2;
      const float p = kConstants.powers[pair][1];
      return AddTimes(Alternate<kPairs - 1>(d, pair, 2), point % 2 == 1 ? p : -p,
                      Alternate<kPairs - 1>(d, pair, 1));
    });
  }

  TW_INLINE static Line<kPoints> Filter(const Line<3>& g) {
    return Line<kPoints>::From([&](int64_t point, int64_t) TW_INLINE_LAMBDA {
      if (point == 0) return g.at(0, 0) / kConstants.vanishing[kPairs][0];
      if (point == kPoints - 1) return g.at(2, 0);
      const int64_t pair = (point - 1) / 2;
      const float* powers = kConstants.powers[pair];
      const F32 even = AddTimes(g.at(0, 0), powers[2], g.at(2, 0));
      return AddTimes(even, point % 2 == 1 ? powers[1] : -powers[1], g.at(1, 0)) *
             kConstants.filter_scale[pair];
    });
  }

  TW_INLINE static Line<kM> Output(const Line<kPoints>& m) {
    return Line<kM>::From([&](int64_t i, int64_t) TW_INLINE_LAMBDA {
      const auto both = [&](int64_t pair) TW_INLINE_LAMBDA {
        return AddTimes(m.at(2 * pair + 1, 0), i % 2 == 0 ? 1 : -1, m.at(2 * pair + 2, 0));
      };
      const float first = kConstants.powers[0][i];
      F32 sum = i == 0        ? AddTimes(m.at(0, 0), first, both(0))
                : i == kM - 1 ? AddTimes(m.at(kPoints - 1, 0), first, both(0))
                              : both(0) * first;
      Unroll<kPairs - 1>([&](int64_t j) TW_INLINE_LAMBDA {
        sum = AddTimes(sum, kConstants.powers[j + 1][i], both(j + 1));
      });
      return sum;
    });
  }
};

template <int kM>
void TransformFilter(const std::byte* panel, int64_t channels, std::byte* out,
                     int64_t point_stride) {
  const int64_t tap_stride = channels * kPanelRowBytes;
  for (int64_t at = 0; at < tap_stride; at += kVectorBytes) {
    TransformSquare<F32, 3, kM + 2>([](const auto& g)
                                        TW_INLINE_LAMBDA { return Transforms<kM>::Filter(g); },
                                    {panel + at, 3 * tap_stride}, tap_stride,
                                    {out + at, (kM + 2) * point_stride}, point_stride);
  }
}

template <int kM>
void TransformInput(ConstRows image, int64_t pixel_stride, int64_t channels, std::byte* out,
                    int64_t point_stride) {
  for (int64_t at = 0; at < channels * 4; at += kVectorBytes) {
    TransformSquare<F32, kM + 2, kM + 2>([](const auto& d)
                                             TW_INLINE_LAMBDA { return Transforms<kM>::Input(d); },
                                         {image.data + at, image.stride}, pixel_stride,
                                         {out + at, (kM + 2) * point_stride}, point_stride);
  }
}

template <int kM>
void TransformOutput(ConstRows sums, int64_t point_stride, int64_t channels, MutableRows image,
                     int64_t pixel_stride) {
  for (int64_t at = 0; at < channels * 4; at += kVectorBytes) {
    const std::byte* from = sums.data + at / kPanelRowBytes * sums.stride + at % kPanelRowBytes;
    TransformSquare<F32, kM + 2, kM>([](const auto& m)
                                         TW_INLINE_LAMBDA { return Transforms<kM>::Output(m); },
                                     {from, (kM + 2) * point_stride}, point_stride,
                                     {image.data + at, image.stride}, pixel_stride);
  }
}

}  // namespace

void AddWinogradKernels(Kernels& kernels) {
  kernels.conv.winograd[0] = {TransformFilter<2>, TransformInput<2>, TransformOutput<2>};
  kernels.conv.winograd[1] = {TransformFilter<4>, TransformInput<4>, TransformOutput<4>};
  kernels.conv.winograd[2] = {TransformFilter<6>, TransformInput<6>, TransformOutput<6>};
}

}  // namespace tilewire::TW_ISA
