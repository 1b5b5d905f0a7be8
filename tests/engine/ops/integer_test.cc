// Integer sums are exact over the operands' whole ranges, and real overflow is an error.
#include <gtest/gtest.h>

#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

absl::Status Overflow() { return absl::OutOfRangeError("overflow"); }

std::vector<double> EndsOf(DType dtype) {
  return dtype == kUInt8 ? std::vector<double>{0, 255} : std::vector<double>{-128, 127};
}

TEST(IntegerSums, DoNotSaturateAtSixteenBits) {
  const Problem problem = Product({Array(kUInt8, {2}, {255}), Array(kInt8, {2}, {127})});
  EXPECT_TRUE(Gives(problem, Array(kInt32, {}, {64770})));
}

TEST(IntegerSums, AreExactAtTheEndsOfEveryPairing) {
  const auto check = [](const Array& a, const Array& b) {
    const Array expected(kInt32, {a.shape[0], 17}, {70 * a.Get(0) * b.Get(0)});
    EXPECT_TRUE(Gives(Product({a, b}), expected));
    EXPECT_TRUE(Gives(WithResidentWeights(Product({a, b})), expected));
  };
  for (const DType a_type : {kUInt8, kInt8}) {
    for (const DType b_type : {kUInt8, kInt8}) {
      for (const double a : EndsOf(a_type)) {
        for (const double b : EndsOf(b_type)) {
          check(Array(a_type, {1, 70}, {a}), Array(b_type, {70, 17}, {b}));
          check(Array(a_type, {25, 70}, {a}), Array(b_type, {70, 17}, {b}));
        }
      }
    }
  }
}

// Resident weights from -64 to 63 admit a cheaper instruction, which saturates just beyond them.
TEST(IntegerSums, AreExactOnBothSidesOfSevenBits) {
  for (const int64_t rows : {1, 4, 30}) {
    for (const double last : {-128, -65, -64, 63, 65, 127}) {
      Array b(kInt8, {600, 19}, {last < 0 ? -64.0 : 63.0});
      b.Set(b.size() - 1, last);
      b.Set(b.size() - 20, last);
      for (const Array& a : {Array(kUInt8, {rows, 600}, {255}), Array(kInt8, {rows, 600}, {127})}) {
        EXPECT_TRUE(MatchesOracle(WithResidentWeights(Product({a, b}))));
      }
    }
  }
}

TEST(IntegerSums, OverflowOnePastTheSafeDepth) {
  for (const int64_t side : {1, 3}) {
    const auto product = [side](int64_t depth, int32_t b_zero_point) {
      const Array b(kUInt8, {depth, side}, {255.0 - b_zero_point});
      return Product({Array(kUInt8, {side, depth}, {255}), b}, {.b_zero_points = {b_zero_point}});
    };
    EXPECT_TRUE(Gives(product(33025, 0), Array(kInt32, {side, side}, {33025.0 * 255 * 255})));
    EXPECT_TRUE(Gives(product(33026, 0), Overflow()));
    EXPECT_TRUE(Gives(product(33025, 255), Array(kInt32, {side, side}, {-33025.0 * 255 * 255})));
    EXPECT_TRUE(Gives(product(33026, 255), Overflow()));
  }
}

TEST(IntegerSums, OverflowIsSeenEvenIfItWrapsToAPlausibleValue) {
  const Array bytes(kUInt8, {66052}, {255});
  EXPECT_TRUE(Gives(Product({bytes, bytes}), Overflow()));
}

TEST(IntegerSums, AreAnsweredIfOnlyAPartialSumOverflows) {
  Array b(kInt8, {140'000, 2}, {127});
  for (int64_t i = b.size() / 2; i < b.size(); ++i) b.Set(i, -126);
  const Problem problem = Product({Array(kUInt8, {1, 140'000}, {255}), b});
  EXPECT_TRUE(Gives(problem, Array(kInt32, {1, 2}, {70'000 * 255})));
  EXPECT_TRUE(Gives(WithResidentWeights(problem), Array(kInt32, {1, 2}, {70'000 * 255})));
}

TEST(IntegerSums, AreAnsweredIfTheZeroPointsBringThemBack) {
  const Array bytes(kUInt8, {40'000}, {255});
  EXPECT_TRUE(Gives(Product({bytes, bytes}, {{254}, {253}}), Array(kInt32, {}, {80'000})));
}

TEST(IntegerSums, KeepTheirLowBytesWhenTruncated) {
  const Problem problem = Product({Array(kUInt8, {12, 2}, {255}), Array(kInt8, {2, 64}, {127})},
                                  {.stages = {CastStage{kUInt8, /*truncate=*/true}}});
  EXPECT_TRUE(Gives(problem, Array(kUInt8, {12, 64}, {64770 % 256})));
}

TEST(IntegerSums, TakeAnyInt32AsAZeroPoint) {
  const Array a(kUInt8, {2, 2}, {0});
  const Array cancelling(kInt8, {2, 1}, {5, -5});
  EXPECT_TRUE(Gives(Product({a, cancelling}, {{INT32_MIN}}), Array(kInt32, {2, 1}, {0})));
  const Array one(kInt8, {2, 1}, {1, 0});
  EXPECT_TRUE(Gives(Product({a, one}, {{-INT32_MAX, 7}}), Array(kInt32, {2, 1}, {INT32_MAX, -7})));
  EXPECT_TRUE(Gives(Product({a, one}, {{7, INT32_MIN}}), Overflow()));
  // This sum is 2^64, which 64-bit arithmetic takes for 0.
  const Array zeros(kUInt8, {4});
  EXPECT_TRUE(Gives(Product({zeros, zeros}, {{INT32_MIN}, {INT32_MIN}}), Overflow()));
}

TEST(IntegerSums, MatchTheOracleWithZeroPointsThatMayOverflow) {
  for (int seed = 0; seed < Draws(60); ++seed) {
    Random random(seed);
    Problem problem = RandomProduct(random, Types::kInteger);
    auto& options = std::get<MatMulOptions>(problem.options);
    for (auto* points : {&options.a_zero_points, &options.b_zero_points}) {
      const int32_t factor = 1 << random.Int(0, 13);
      for (int32_t& point : *points) point *= factor;
    }
    ASSERT_TRUE(MatchesOracle(problem)) << "seed " << seed;
  }
}

TEST(IntegerSums, CountTheBiasTowardsOverflow) {
  const auto biased = [](double factor, double bias) {
    return Product(
        {Array(kInt8, {9, 1}, {factor}), Array(kInt8, {1, 2}, {10}), Array(kInt32, {2}, {0, bias})},
        {.stages = {BiasStage{2}}});
  };
  EXPECT_TRUE(MatchesOracle(biased(1, INT32_MAX - 10)));
  EXPECT_TRUE(Gives(biased(1, INT32_MAX - 9), Overflow()));
  EXPECT_TRUE(MatchesOracle(biased(-1, INT32_MIN + 10)));
  EXPECT_TRUE(Gives(biased(-1, INT32_MIN + 9), Overflow()));
}

// Whole tiles are requantized in registers, and only one of their sums overflows here.
TEST(IntegerSums, CountTheBiasOfEachChannelWhenRequantized) {
  const auto layer = [](int64_t groups, bool channels_last, int64_t channel, double weight,
                        double bias) {
    constexpr int64_t kChannels = 70;
    Array image(kUInt8, {1, kChannels, 9, 12}, {0});
    image.Set((channel * 9 + 4) * 12 + 5, 200);
    Array biases(kInt32, {kChannels}, {0});
    biases.Set(channel, bias);
    const int64_t side = groups == 1 ? 1 : 3;
    Problem problem = Convolution(
        {image, Array(kInt8, {kChannels, kChannels / groups, side, side}, {weight}), biases},
        {.groups = groups, .stages = {BiasStage{2}, RequantizeStage{{0x1p-25}}, CastStage{kInt8}}});
    if (channels_last) {
      const View view = Must(View({1, 9, 12, kChannels}).Permute({0, 3, 1, 2}));
      problem.operands[0] = Store(image, view);
    }
    return problem;
  };
  for (const int64_t groups : {1, 70}) {
    for (const bool last : {false, true}) {
      for (const int64_t channel : {0, 29, 69}) {
        EXPECT_TRUE(MatchesOracle(layer(groups, last, channel, 3, INT32_MAX - 600)));
        EXPECT_TRUE(Gives(layer(groups, last, channel, 3, INT32_MAX - 599), Overflow()));
        EXPECT_TRUE(MatchesOracle(layer(groups, last, channel, -3, INT32_MIN + 600)));
        EXPECT_TRUE(Gives(layer(groups, last, channel, -3, INT32_MIN + 599), Overflow()));
      }
    }
  }
}

TEST(IntegerSums, OfAConvolutionOverflowAlike) {
  const auto conv = [](int64_t channels) {
    const Array bytes(kUInt8, {1, channels, 5}, {255});
    return Convolution({bytes, bytes});
  };
  EXPECT_TRUE(Gives(conv(6605), Array(kInt32, {1, 1, 1}, {33025.0 * 255 * 255})));
  EXPECT_TRUE(Gives(conv(6606), Overflow()));
  for (const bool channels_last : {false, true}) {
    const Problem depthwise =
        Convolution({Array(kUInt8, {1, 8, 8, 8}, {1}), Array(kInt8, {8, 1, 3, 3}, {1}),
                     Array(kInt32, {8}, {INT32_MAX - 8})},
                    {.groups = 8, .channels_last = channels_last, .stages = {BiasStage{2}}});
    EXPECT_TRUE(Gives(depthwise, Overflow()));
  }
}

}  // namespace
}  // namespace tilewire::test
