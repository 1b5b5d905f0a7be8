// Convolutions: the strict order on every path, what padding holds, and the refusals.
#include <gtest/gtest.h>

#include <cmath>

#include "tilewire/tests/engine/oracle/oracle.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

class RandomConvolutions : public ::testing::TestWithParam<Types> {};

TEST_P(RandomConvolutions, MatchTheOracle) {
  for (int seed = 0; seed < Draws(150); ++seed) {
    Random random(seed);
    const ConvLayer layer = RandomLayer(random);
    ASSERT_TRUE(MatchesOracle(RandomConvolution(random, GetParam(), layer))) << "seed " << seed;
  }
}

TEST_P(RandomConvolutions, MatchTheOracleInSmallGroups) {
  for (int seed = 0; seed < Draws(80); ++seed) {
    Random random(seed);
    const ConvLayer layer = RandomSmallGroupLayer(random);
    ASSERT_TRUE(MatchesOracle(RandomConvolution(random, GetParam(), layer))) << "seed " << seed;
  }
}

TEST_P(RandomConvolutions, MatchTheOracleWithDepthwise3x3Filters) {
  for (int seed = 0; seed < Draws(120); ++seed) {
    Random random(seed);
    const int64_t channels = random.Pick({2, 5, 16, 21});
    const auto pad = [&] { return Padding{random.Int(0, 1), random.Int(0, 1)}; };
    ConvLayer layer{channels, channels, {random.Int(3, 9), random.Int(8, 40)}, {3, 3}, channels};
    layer.window = {.strides = {random.Int(1, 2)}, .pads = {pad(), pad()}};
    // Planes that are cut into bands of rows, and rows that are cut into parts.
    if (seed % 20 == 1) layer = {2, 2, {90, 100}, {3, 3}, 2, layer.window};
    if (seed % 20 == 2) layer = {2, 2, {3, 7000}, {3, 3}, 2, layer.window};
    ASSERT_TRUE(MatchesOracle(RandomConvolution(random, GetParam(), layer))) << "seed " << seed;
  }
}

TEST_P(RandomConvolutions, MatchTheOracleWithWideDepthwiseLayers) {
  for (int seed = 0; seed < Draws(80); ++seed) {
    Random random(seed);
    const int64_t channels = random.Pick({16, 24, 37});
    const auto pad = [&] { return Padding{random.Int(0, 3), random.Int(0, 3)}; };
    const Dims image = {random.Int(7, seed % 10 == 0 ? 70 : 9), random.Int(13, 24)};
    const Window window = {
        {random.Int(1, 3), random.Int(1, 2)}, {random.Int(1, 2), 1}, {pad(), pad()}};
    const Dims kernel = {random.Int(1, 4), random.Pick({3, 5, 7})};
    const ConvLayer layer{channels, channels, image, kernel, channels, window, random.Int(1, 2)};
    ASSERT_TRUE(MatchesOracle(RandomConvolution(random, GetParam(), layer))) << "seed " << seed;
  }
}

TEST_P(RandomConvolutions, MatchTheOracleOnLayersLikeANetworks) {
  const ConvLayer layers[] = {
      {3, 24, {22, 26}, {7, 7}, 1, {.strides = {2}, .pads = {{3, 3}}}},
      {64, 20, {5, 7}, {3, 3}, 1, {.pads = {{1, 1}}}},
      {528, 20, {7, 7}, {1, 1}},
      {19, 22, {17, 19}, {1, 1}, 1, {}, 2},
      {32, 48, {14, 14}, {1, 1}, 1, {.strides = {2}}},
      {48, 48, {28, 28}, {3, 3}, 48, {.pads = {{1, 1}}}},
      {64, 64, {12, 12}, {3, 3}, 16, {.pads = {{1, 1}}}},
      {48, 21, {40, 36}, {3, 2}, 3, {.strides = {2}}},
      {5, 35, {9, 20}, {3, 3}, 5, {.pads = {{1, 1}}}, 2},
      {32, 6, {40, 30}, {2, 3}, 2, {.strides = {2}, .dilations = {2}}},
      // A depthwise filter with more taps than one block of the depth.
      {3, 3, {25, 30}, {23, 23}, 3},
  };
  for (int seed = 0; seed < Draws(44); ++seed) {
    Random random(seed);
    const ConvLayer& layer = layers[seed % std::size(layers)];
    EXPECT_TRUE(MatchesOracle(RandomConvolution(random, GetParam(), layer))) << "seed " << seed;
  }
}

TEST_P(RandomConvolutions, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (int seed = 0; seed < Draws(8); ++seed) {
    Random random(seed);
    const ConvLayer layer = seed % 2 == 0 ? RandomLayer(random, kSharedWork)
                                          : RandomSmallGroupLayer(random, kSharedWork / 4);
    ASSERT_TRUE(IgnoresThreads(RandomConvolution(random, GetParam(), layer))) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomConvolutions, ::testing::ValuesIn(kElementTypes), NameOfTypes);

// The pipelines that kernels have a way of their own for, which random stages seldom are.
TEST(Conv, ABiasAndThenAClampOrARequantizationMatchTheOracleOnEveryPath) {
  for (int seed = 0; seed < Draws(96); ++seed) {
    Random random(seed);
    const bool integers = seed % 3 != 0;
    const bool last = random.OneIn(2);
    const int64_t channels = random.Pick({8, 24, 64, 72});
    const int64_t groups = random.OneIn(2) ? channels : 1;
    const int64_t kernel = groups > 1 ? 3 : 1;
    const int64_t height = random.Int(3, 6);
    const int64_t width = random.Int(7, 34);
    const DType image = integers ? random.Pick({kUInt8, kInt8}) : kFloat32;
    Array bias(integers ? kInt32 : kFloat32, {channels});
    for (int64_t c = 0; c < channels; ++c)
      bias.Set(c, static_cast<double>(random.Int(-3000, 3000)));
    const std::vector<Array> operands = {
        RandomArray(random, image,
                    last ? Dims{1, height, width, channels} : Dims{1, channels, height, width}),
        RandomArray(random, integers ? kInt8 : kFloat32,
                    {channels, channels / groups, kernel, kernel}),
        bias};

    ConvOptions options{
        {.strides = {random.Int(1, 2)}, .auto_pad = AutoPad::kSameUpper}, groups, last};
    if (!random.OneIn(4)) options.stages.emplace_back(BiasStage{2});
    if (random.OneIn(2)) options.stages.emplace_back(ActivateStage{Activation::kRelu});
    if (integers) {
      options.x_zero_point = static_cast<int32_t>(random.Pick({0, 9}));
      RequantizeStage requantize{.zero_point = static_cast<int32_t>(random.Int(0, 100))};
      for (int64_t c = random.OneIn(3) ? 1 : channels; c > 0; --c) {
        requantize.scales.push_back(1.0 / static_cast<double>(random.Int(100, 900)));
      }
      options.stages.emplace_back(requantize);
      options.stages.emplace_back(CastStage{random.Pick({kUInt8, kInt8})});
    }
    ASSERT_TRUE(MatchesOracle(Convolution(operands, options))) << "seed " << seed;
  }
}

TEST(Conv, SamePaddingCountsTheDilation) {
  const Problem problem =
      Convolution({Array(kFloat32, {1, 1, 5}, {1, 2, 3, 4, 5}), Array(kFloat32, {1, 1, 3}, {1})},
                  {{.dilations = {2}, .auto_pad = AutoPad::kSameUpper}});
  EXPECT_TRUE(Gives(problem, Array(kFloat32, {1, 1, 5}, {4, 6, 9, 6, 8})));
}

TEST(Conv, EachGroupReadsItsOwnChannels) {
  const Problem problem = Convolution(
      {Array(kFloat32, {1, 4, 1, 1}, {0, 0, 0, 1}), Array(kFloat32, {16, 2, 1, 1}, {1})},
      {.groups = 2});
  std::vector<double> expected(8, 0);
  expected.resize(16, 1);
  EXPECT_TRUE(Gives(problem, Array(kFloat32, {1, 16, 1, 1}, expected)));
}

TEST(Conv, PaddingHoldsTheZeroPoint) {
  const Problem problem = Convolution(
      {Array(kUInt8, {1, 1, 3, 3}, {2, 3, 4, 5, 6, 7, 8, 9, 10}), Array(kUInt8, {1, 1, 2, 2}, {1})},
      {.window = {.pads = {{1, 1}}}, .x_zero_point = 1});
  EXPECT_TRUE(Gives(problem, Array(kInt32, {1, 1, 4, 4},
                                   {1, 3, 5, 3, 5, 12, 16, 9, 11, 24, 28, 15, 7, 15, 17, 9})));
}

TEST(Conv, StridesAndPadsBelongToTheirAxes) {
  const Problem problem =
      Convolution({Array(kFloat32, {1, 1, 8, 8}, {1}), Array(kFloat32, {1, 1, 3, 3}, {1})},
                  {{.strides = {2, 1}, .pads = {{1, 1}, {2, 2}}}});
  EXPECT_EQ(Must(Compute(problem)).shape, (Dims{1, 1, 4, 10}));
  EXPECT_TRUE(MatchesOracle(problem));
}

TEST(Conv, PaddingIsMultipliedNotSkipped) {
  for (const int64_t groups : {1, 4, 16}) {
    for (const bool channels_last : {false, true}) {
      Array w(kFloat32, {16, 16 / groups, 3, 3}, {1});
      w.Set(0, INFINITY);
      const Problem problem = Convolution({Array(kFloat32, {1, 16, 16, 16}, {1}), w},
                                          {{.pads = {{1, 1}}}, groups, channels_last});
      EXPECT_TRUE(std::isnan(Must(Compute(problem)).Get(0)));
      EXPECT_TRUE(MatchesOracle(problem));
    }
  }
}

TEST(Conv, ANanPixelReachesOnlyItsOwnGroupAndWindows) {
  Random random(2);
  for (const int64_t groups : {1, 3, 12}) {
    for (const bool channels_last : {false, true}) {
      Array x = RandomArray(random, kFloat32, {1, 12, 12, 12});
      for (const int64_t position : {0, 11, 12 * 12 * 5 + 23}) x.Set(position, NAN);
      const Array w = RandomArray(random, kFloat32, {12, 12 / groups, 3, 3});
      EXPECT_TRUE(MatchesOracle(Convolution({x, w}, {{.pads = {{1, 1}}}, groups, channels_last})));
    }
  }
}

TEST(Conv, EmptyAxesGiveEmptyResultsOrTheBias) {
  const Array w(kFloat32, {2, 3, 3});
  EXPECT_TRUE(Gives(Convolution({Array(kFloat32, {0, 3, 5}), w}), Array(kFloat32, {0, 2, 3})));
  EXPECT_TRUE(Gives(Convolution({Array(kFloat32, {1, 3, 5}), Array(kFloat32, {0, 3, 3})}),
                    Array(kFloat32, {1, 0, 3})));
  const Problem no_channels = Convolution(
      {Array(kFloat32, {1, 0, 4}), Array(kFloat32, {2, 0, 3}), Array(kFloat32, {2}, {1, 2})},
      {.stages = {BiasStage{2}}});
  EXPECT_TRUE(Gives(no_channels, Array(kFloat32, {1, 2, 2}, {1, 1, 2, 2})));
}

TEST(Conv, NamesWhatDoesNotFit) {
  const auto conv = [](DimSpan x, DimSpan w, const ConvOptions& options = {}) {
    return Convolution({Array(kUInt8, x), Array(kInt8, w)}, options);
  };
  const Dims x = {1, 4, 5, 5};
  const Dims w = {6, 4, 3, 3};
  EXPECT_TRUE(IsRefused(conv(x, {6, 3, 3, 3}), {"[1,4,5,5]", "[6,3,3,3]"}));
  EXPECT_TRUE(IsRefused(conv(x, {6, 4, 3}), {"[1,4,5,5]", "[6,4,3]"}));
  EXPECT_TRUE(IsRefused(conv({1, 4}, {6, 4}), {"[1,4]"}));
  EXPECT_TRUE(IsRefused(conv({1, 1, 1, 1, 1, 1}, {1, 1, 1, 1, 1, 1}), {"[1,1,1,1,1,1]"}));
  EXPECT_TRUE(IsRefused(conv(x, {6, 4, 7, 7}), {"7"}));
  EXPECT_TRUE(IsRefused(conv(x, w, {.groups = 0}), {"groups", "0"}));
  EXPECT_TRUE(IsRefused(conv(x, {5, 2, 3, 3}, {.groups = 2}), {"groups", "5"}));
  EXPECT_TRUE(IsRefused(conv(x, w, {{.strides = {0}}}), {"strides"}));
  EXPECT_TRUE(IsRefused(conv(x, w, {{.dilations = {1, 1, 1}}}), {"dilations"}));
  EXPECT_TRUE(IsRefused(conv(x, w, {.x_zero_point = 256}), {"x_zero_point", "256"}));
  EXPECT_TRUE(IsRefused(conv(x, w, {.w_zero_points = {1, 2}}), {"w_zero_point", "2", "6"}));
}

}  // namespace
}  // namespace tilewire::test
