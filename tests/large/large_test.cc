// Work that reaches this machine's real block sizes, and the algorithms kept for large shapes.
#include <gtest/gtest.h>

#include <cmath>

#include "tilewire/tests/engine/oracle/oracle.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

// As a share of the results' root mean square.
constexpr double kStrassenError = 2e-5;

// Computes the whole product, and gives a grid of its elements: the engine's, then the oracle's.
std::pair<Array, Array> Sample(const Problem& product, Precision precision) {
  const Array whole = Must(Compute(product, DetectCpu()));
  const Range rows{.step = -(whole.shape[0] / 23 + 1)};
  const Range columns{.step = -(whole.shape[1] / 37 + 1)};
  const SliceStep grid{{rows, columns}};
  Problem sampled = product;
  sampled.operands[0] = Apply(product.operands[0], SliceStep{{rows}});
  sampled.operands[1] = Apply(product.operands[1], SliceStep{{{}, columns}});
  if (sampled.operands.size() > 2) sampled.operands[2] = Apply(product.operands[2], grid);
  return {Load(Apply(Store(whole), grid)), Must(Oracle(sampled, precision))};
}

TEST(LargeProducts, MatchTheOracleInStrictMath) {
  Random random(1);
  const Dims shapes[] = {{997, 1109, 1113}, {4500, 40, 1100}, {13, 8300, 530}, {260, 2300, 1030}};
  for (const DType dtype : {kFloat32, kUInt8}) {
    for (const Dims& shape : shapes) {
      Problem problem = Product({RandomArray(random, dtype, {shape[0], shape[2]}),
                                 RandomArray(random, dtype, {shape[2], shape[1]})});
      if (dtype == kUInt8) problem.options = MatMulOptions{{3}, {130}};
      for (const Stored& b : {problem.operands[1], Resident(problem.operands[1])}) {
        const auto [actual, expected] =
            Sample({{problem.operands[0], b}, problem.options}, Precision::kStrict);
        EXPECT_TRUE(SameBits(actual, expected)) << ToString(shape) << ", " << Describe(b.spec);
      }
    }
  }
}

TEST(LargeProducts, StayCloseToFloat64InFastMath) {
  constexpr int64_t kDepth = 2050;
  Random random(2);
  const Problem plain = Product({RandomArray(random, kFloat32, {2002, kDepth}),
                                 RandomArray(random, kFloat32, {kDepth, 2014})},
                                {.math = Math::kFast});
  const Problem strict{plain.operands};
  const Problem staged{{plain.operands[0], Resident(plain.operands[1]),
                        Store(RandomArray(random, kFloat32, {2002, 2014}))},
                       MatMulOptions{.stages = {AddStage{2}, ActivateStage{}}, .math = Math::kFast},
                       OrderedLayout{{1, 0}}};
  for (const auto& [name, problem] :
       {std::pair{"strict", strict}, {"fast", plain}, {"staged", staged}}) {
    const auto [actual, exact] = Sample(problem, Precision::kDouble);
    // Each term is a product of two numbers whose mean square is a third.
    const double error = MaxError(actual, exact) / (std::sqrt(kDepth) / 3);
    RecordProperty(name, ::testing::PrintToString(error));
    EXPECT_LE(error, kStrassenError) << Describe(problem);
  }
}

TEST(LargeConvolutions, GiveTheSameBitsWhateverTheCachesAndThreads) {
  const ConvLayer layers[] = {
      {3, 32, {150, 170}, {7, 7}, 1, {.strides = {2}, .pads = {{3, 3}}}},
      {64, 72, {56, 60}, {3, 3}, 1, {.pads = {{1, 1}}}},
      {300, 280, {7, 7}, {3, 3}, 1, {.pads = {{1, 1}}}, 3},
      {600, 130, {20, 21}, {1, 1}},
      {300, 300, {30, 33}, {3, 3}, 300, {.pads = {{1, 1}}}},
      {8, 8, {200, 210}, {5, 5}, 8, {.strides = {2}, .pads = {{2, 2}}}},
  };
  const Cpu cramped{SupportedIsas().back(), 5, 8 << 10, 64 << 10};
  for (int seed = 0; seed < Draws(24); ++seed) {
    Random random(seed);
    const Types types = random.Pick({Types::kFloat32, Types::kInteger});
    const Problem problem = RandomConvolution(random, types, layers[seed % std::size(layers)]);
    EXPECT_TRUE(SameBits(Must(Compute(problem, DetectCpu())), Must(Compute(problem, cramped))))
        << Describe(problem);
  }
}

TEST(LargeConvolutions, StayCloseToFloat64InFastMath) {
  constexpr double kWinogradError = 1e-4;
  Random random(3);
  for (const auto& [side, channels] : {std::pair{7, 512}, {14, 256}, {56, 64}, {90, 16}}) {
    const Array x = RandomArray(random, kFloat32, {1, side, side, channels});
    const Array w = RandomArray(random, kFloat32, {channels, channels, 3, 3});
    ConvOptions options{.window = {.pads = {{1, 1}}}, .channels_last = true};
    const Problem doubles = Convolution({{kFloat64, x.shape, x.Values()}, w}, options);
    options.math = Math::kFast;
    const Problem fast{{Store(x), Resident(Store(w))}, options};
    const double error =
        MaxError(Must(Compute(fast, DetectCpu())), Must(Compute(doubles, DetectCpu()))) /
        std::sqrt(channels);
    const auto plan = Must(Plan(SpecsOf(fast.operands), options, DetectCpu()));
    RecordProperty(plan->info().algorithm + ToString(x.shape), ::testing::PrintToString(error));
    EXPECT_LE(error, kWinogradError) << Describe(fast);
  }
}

}  // namespace
}  // namespace tilewire::test
