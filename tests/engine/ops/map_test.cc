// The output pipeline: each stage's arithmetic, the activations' errors, and the refusals.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tilewire/tests/engine/oracle/oracle.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

constexpr Rounding kRoundings[] = {Rounding::kDouble, Rounding::kSingle, Rounding::kFloat};

Array Vector(DType dtype, const std::vector<double>& values) {
  return {dtype, {std::ssize(values)}, values};
}

class RandomPipelines : public ::testing::TestWithParam<Types> {};

TEST_P(RandomPipelines, MatchTheOracle) {
  for (int seed = 0; seed < Draws(200); ++seed) {
    Random random(seed);
    ASSERT_TRUE(MatchesOracle(RandomMapping(random, GetParam()))) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomPipelines, ::testing::ValuesIn(kElementTypes), NameOfTypes);

TEST(Map, ReluAndClampKeepNan) {
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    const Array x = Vector(dtype, {NAN, -1, 0, 1, INFINITY, -0.0});
    EXPECT_TRUE(Gives(Mapping({x}, {ActivateStage{Activation::kRelu}}),
                      Vector(dtype, {NAN, 0, 0, 1, INFINITY, 0})));
    EXPECT_TRUE(Gives(Mapping({x}, {ClampStage{0, 0.5}}), Vector(dtype, {NAN, 0, 0, 0.5, 0.5, 0})));
  }
}

TEST(Map, EveryHalfPrecisionValueWidensExactly) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    Array all(dtype, {1 << 16});
    for (int bits = 0; bits < 1 << 16; ++bits) all.SetRaw<uint16_t>(bits, bits);
    EXPECT_TRUE(MatchesOracle(Mapping({all}, {CastStage{kFloat32}})));
  }
}

TEST(Map, NarrowingRoundsOnceToNearestEven) {
  for (const DType narrow : {kFloat16, kBFloat16}) {
    std::vector<double> values = {NAN, INFINITY, 65519.99, 65520, -3.4e38, 1e-45, -0.0};
    Array neighbours(narrow, {2});
    for (int bits = 0; bits < 0x7c00; bits += 61) {
      neighbours.SetRaw<uint16_t>(0, bits);
      neighbours.SetRaw<uint16_t>(1, bits + 1);
      const double tie = (neighbours.Get(0) + neighbours.Get(1)) / 2;
      for (const double nudge : {0.0, 0x1p-22, -0x1p-22, 0x1p-40, -0x1p-40}) {
        values.push_back(tie * (1 + nudge));
      }
    }
    EXPECT_TRUE(MatchesOracle(Mapping({Vector(kFloat32, values)}, {CastStage{narrow}})));
    EXPECT_TRUE(MatchesOracle(Mapping({Vector(kFloat64, values)}, {CastStage{narrow}})));
  }
}

TEST(Map, QuantizingRoundsToEvenSaturatesAndSendsNanToTheZeroPoint) {
  const Array x = Vector(kFloat32, {1, 3, -1, NAN, INFINITY, -INFINITY, 1e20, -1e20});
  EXPECT_TRUE(Gives(Mapping({x}, {QuantizeStage{2, 5}, CastStage{kInt8}}),
                    Vector(kInt8, {5, 7, 5, 5, 127, -128, 127, -128})));
}

TEST(Requantize, RoundsAsEachRuntimeDoes) {
  struct Row {
    double sum;
    double scale;
    int32_t zero_point;
    double expected[3];
  };
  const Row rows[] = {
      {5, 0.25, 0, {2, 1, 1}},    {-10, 0.25, 0, {-3, -2, -2}},
      {-3, 0.5, 0, {-1, -1, -2}}, {7984, 1583594044 * 0x1p-40, 0, {12, 11, 11}},
      {25, 0.1F, 0, {3, 3, 2}},   {5, 0.5, 1, {4, 4, 3}},
  };
  for (const Row& row : rows) {
    for (int i = 0; i < 3; ++i) {
      const RequantizeStage stage{
          .scales = {row.scale}, .zero_point = row.zero_point, .rounding = kRoundings[i]};
      const Problem problem = Mapping({Array(kInt32, {19}, {row.sum})}, {stage, CastStage{kInt8}});
      const Array expected(kInt8, {19}, {row.expected[i]});
      EXPECT_TRUE(Gives(problem, expected)) << row.sum << " by " << Name(kRoundings[i]);
      EXPECT_TRUE(SameBits(Must(Oracle(problem)), expected));
    }
  }
}

TEST(Requantize, MatchesTheOracleAtEveryExponentAndExtremeSum) {
  Random random(1);
  std::vector<double> scales = {0, 1 - 0x1p-33, 0x1p30 - 1};
  for (int exponent = -34; exponent < 30; ++exponent) {
    scales.push_back(std::ldexp(1, exponent));
    scales.push_back(std::ldexp(random.Real(1, 2), exponent));
  }
  Array sums = RandomArray(random, kInt32, {64, std::ssize(scales)});
  for (int64_t i = 0; i < sums.size(); ++i) {
    sums.SetRaw(i, sums.Raw<int32_t>(i) >> (i / std::ssize(scales) / 2));
  }
  for (const Rounding rounding : kRoundings) {
    for (const int32_t zero_point : {-300, 300}) {
      const RequantizeStage stage{.scales = scales, .zero_point = zero_point, .rounding = rounding};
      EXPECT_TRUE(MatchesOracle(Mapping({sums}, {stage, CastStage{kInt16}}))) << Name(rounding);
    }
  }
}

// A smooth activation, and the bounds on |error| / max(1, |value|) that the manual states.
struct Smooth {
  Activation function;
  double (*exact)(double x);
};

constexpr double kFloat32Error = 3e-7;
constexpr double kFloat64Error = 1e-15;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

constexpr Smooth kSmooth[] = {
    {Activation::kSigmoid, Sigmoid},
    {Activation::kTanh, [](double x) { return std::tanh(x); }},
    {Activation::kGelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {Activation::kGeluTanh,
     [](double x) {
       return x * Sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
     }},
    {Activation::kSilu, [](double x) { return x * Sigmoid(x); }},
    {Activation::kHardSwish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
};

class SmoothActivations : public ::testing::TestWithParam<Smooth> {};

TEST_P(SmoothActivations, StayWithinTheirErrorWithTheSameBitsEverywhere) {
  Random random(2);
  std::vector<double> points = {0};
  for (int i = 0; i < 4000; ++i) points.push_back(random.Real(-10, 10));
  for (int exponent = -140; exponent < 120; ++exponent) {
    points.push_back(std::ldexp(random.Real(1, 2), exponent));
    points.push_back(-points.back());
  }
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Array x = Vector(dtype, points);
    const Problem problem = Mapping({x}, {ActivateStage{GetParam().function}});
    const Array y = Must(Compute(problem));
    EXPECT_TRUE(Gives(problem, y));
    double worst = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      const double exact = GetParam().exact(x.Get(i));
      ASSERT_FALSE(std::isnan(y.Get(i))) << "at " << x.Get(i);
      worst = std::max(worst, std::abs(y.Get(i) - exact) / std::max(1.0, std::abs(exact)));
    }
    RecordProperty(Name(dtype), ::testing::PrintToString(worst));
    EXPECT_LE(worst, dtype == kFloat32 ? kFloat32Error : kFloat64Error) << Name(dtype);
  }
}

TEST_P(SmoothActivations, KeepNanAndReachTheirLimit) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    EXPECT_TRUE(
        Gives(Mapping({Vector(dtype, {NAN, INFINITY})}, {ActivateStage{GetParam().function}}),
              Vector(dtype, {NAN, GetParam().exact(INFINITY)})));
  }
}

TEST_P(SmoothActivations, GiveTheSameBitsFusedAndAlone) {
  Random random(3);
  const std::vector<Stage> stages = {ActivateStage{GetParam().function}};
  for (const DType dtype : {kFloat32, kFloat64}) {
    const std::vector<Array> factors = {RandomArray(random, dtype, {13, 30}),
                                        RandomArray(random, dtype, {30, 21})};
    const Array alone = Must(Compute(Mapping({Must(Oracle(Product(factors)))}, stages)));
    EXPECT_TRUE(Gives(Product(factors, {.stages = stages}), alone));
  }
}

INSTANTIATE_TEST_SUITE_P(, SmoothActivations, ::testing::ValuesIn(kSmooth),
                         [](const auto& test) { return Name(test.param.function); });

Problem OnFloats(const std::vector<Stage>& stages) {
  return Mapping({Array(kFloat32, {2, 2, 3}), Array(kFloat32, {4})}, stages);
}

Problem OnIntegers(const std::vector<Stage>& stages) {
  return Mapping({Array(kInt32, {2, 3}), Array(kFloat32, {3})}, stages);
}

TEST(Stages, MustSuitTheValuesThatReachThem) {
  const RequantizeStage requantize{.scales = {1}};
  EXPECT_TRUE(IsRefused(OnFloats({requantize}), {"requantize"}));
  EXPECT_TRUE(IsRefused(OnFloats({DequantizeStage{{1}}}), {"dequantize"}));
  EXPECT_TRUE(IsRefused(OnFloats({CastStage{kInt8}}), {"int8"}));
  EXPECT_TRUE(IsRefused(OnIntegers({ScaleStage{2}}), {"scale"}));
  EXPECT_TRUE(IsRefused(OnIntegers({BiasStage{1}}), {"bias", "float32"}));
  EXPECT_TRUE(IsRefused(OnIntegers({ActivateStage{Activation::kGelu}}), {"gelu"}));
  EXPECT_TRUE(IsRefused(OnIntegers({requantize, ActivateStage{Activation::kRelu}}), {"relu"}));
  EXPECT_TRUE(IsRefused(OnIntegers({CastStage{kInt64}}), {"int64"}));
  EXPECT_TRUE(
      IsRefused(OnFloats({CastStage{kFloat16}, ScaleStage{2}}), {"stages[1]", "follow a cast"}));
  EXPECT_TRUE(IsRefused(OnFloats(std::vector<Stage>(kMaxStages + 1)), {"17", "16"}));
}

TEST(Stages, MustFitTheResultsShape) {
  EXPECT_TRUE(IsRefused(OnFloats({BiasStage{1}}), {"bias", "4", "3"}));
  EXPECT_TRUE(IsRefused(OnFloats({BiasStage{1, 5}}), {"axis", "5"}));
  EXPECT_TRUE(IsRefused(OnFloats({BiasStage{7}}), {"7"}));
  EXPECT_TRUE(IsRefused(OnFloats({AddStage{1}}), {"add", "[4]", "[2,2,3]"}));
  EXPECT_TRUE(IsRefused(OnIntegers({RequantizeStage{.scales = {1, 1}}}), {"scales", "2", "3"}));
  EXPECT_TRUE(IsRefused(OnIntegers({DequantizeStage{{1, 1}}}), {"scales", "2", "3"}));
}

TEST(Stages, RefuseParametersOutOfRange) {
  for (const double scale : {-1.0, double{NAN}, double{INFINITY}}) {
    EXPECT_TRUE(IsRefused(OnIntegers({RequantizeStage{.scales = {scale}}}), {"scale"}));
    EXPECT_TRUE(IsRefused(OnIntegers({DequantizeStage{{scale}}}), {"scale"}));
    EXPECT_TRUE(IsRefused(OnFloats({QuantizeStage{scale}}), {"scale"}));
  }
  const auto fixed = [](int32_t multiplier, int32_t exponent, Rounding rounding) {
    return OnIntegers({RequantizeStage{{}, {multiplier}, {exponent}, 0, rounding}});
  };
  EXPECT_TRUE(IsRefused(fixed(-1, 0, Rounding::kDouble), {"multiplier", "-1"}));
  EXPECT_TRUE(IsRefused(fixed(1, 31, Rounding::kSingle), {"exponent", "31"}));
  EXPECT_TRUE(IsRefused(fixed(1, 0, Rounding::kFloat), {"float"}));
  EXPECT_TRUE(IsRefused(OnIntegers({RequantizeStage{}}), {"scales"}));
  EXPECT_TRUE(IsRefused(OnIntegers({RequantizeStage{.scales = {0x1p30}}}), {"scale"}));
  EXPECT_TRUE(
      IsRefused(OnIntegers({RequantizeStage{.scales = {1}, .zero_point = 128}, CastStage{kInt8}}),
                {"zero_point", "128"}));
  EXPECT_TRUE(IsRefused(OnIntegers({IntegerScaleStage{{0}, {1}, 32}}), {"shift", "32"}));
  EXPECT_TRUE(IsRefused(OnIntegers({FixedPointTanhStage{0, 0}}), {"amplitude"}));
  EXPECT_TRUE(IsRefused(OnFloats({ClampStage{NAN, 1}}), {"clamp"}));
}

}  // namespace
}  // namespace tilewire::test
