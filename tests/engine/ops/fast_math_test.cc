// What `fast` math may change, and by how much: its errors against float64, and its denormals.
#include <gtest/gtest.h>

#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tilewire/tests/engine/oracle/oracle.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

// The bounds that the manual states, as shares of the results' root mean square.
constexpr double kReorderedError = 1e-5;
constexpr double kWinogradError = 1e-4;
constexpr double kByteActivationError = 0.025;

std::string AlgorithmOf(const Problem& problem) {
  return Must(Plan(SpecsOf(problem.operands), problem.options, TestCpus().back()))
      ->info()
      .algorithm;
}

// Also notes the error in the test's report, with the algorithm and the operands' shapes.
void ExpectErrorWithin(const Problem& problem, double bound) {
  const double error = RelativeError(problem);
  const TensorSpec& weights = problem.operands[1].spec;
  ::testing::Test::RecordProperty(
      absl::StrCat(AlgorithmOf(problem), ToString(problem.operands[0].spec.shape()),
                   Name(weights.dtype), ToString(weights.shape())),
      absl::StrCat(error));
  EXPECT_LE(error, bound) << Describe(problem);
}

TEST(FastMath, ProductsStayCloseToFloat64) {
  Random random(1);
  const Dims shapes[] = {{1, 70, 1100}, {90, 1, 1100}, {37, 1, 5}, {5, 33, 600}, {40, 50, 70}};
  for (const Dims& shape : shapes) {
    const Problem problem = Product({RandomArray(random, kFloat32, {shape[0], shape[2]}),
                                     RandomArray(random, kFloat32, {shape[2], shape[1]}),
                                     RandomArray(random, kFloat32, {shape[1]})},
                                    {.stages = {BiasStage{2}}, .math = Math::kFast});
    ExpectErrorWithin(problem, kReorderedError);
  }
}

TEST(FastMath, TwoBFloat16OperandsStayCloseToFloat64) {
  Random random(3);
  for (const Dims& shape :
       {Dims{1, 70, 1101}, Dims{2, 130, 64}, Dims{13, 33, 1}, Dims{40, 50, 71}}) {
    const Stored a = StoreRandomly(random, RandomArray(random, kBFloat16, {shape[0], shape[2]}));
    const Array b = RandomArray(random, kBFloat16, {shape[2], shape[1]});
    for (const Stored& right : {Store(b), Resident(Store(b)), StoreRandomly(random, b)}) {
      const MatMulOptions options{.stages = {CastStage{kFloat32}}, .math = Math::kFast};
      ExpectErrorWithin({{a, right}, options}, kReorderedError);
    }
  }
}

TEST(FastMath, LeavesIntegersExact) {
  for (int seed = 0; seed < Draws(20); ++seed) {
    Random random(seed);
    Problem problem = RandomProduct(random, Types::kInteger);
    std::get<MatMulOptions>(problem.options).math = Math::kFast;
    EXPECT_TRUE(MatchesOracle(problem));
  }
}

TEST(FastMath, BlockWeightsTakeByteActivations) {
  Random random(2);
  for (const DType format : kBlockTypes) {
    for (const int64_t rows : {1, 2, 3, 4, 7, 21}) {
      const int64_t depth = BlockValues(format) * random.Int(1, IsKQuant(format) ? 5 : 20);
      const Stored weights = Apply(Store(RandomArray(random, format, {random.Int(20, 50), depth})),
                                   PermuteStep{{1, 0}});
      Array a = RandomArray(random, kFloat32, {rows, depth + 32});
      // A block of zeros has no scale.
      if (depth > 32) std::fill_n(a.bytes.begin(), 32 * sizeof(float), std::byte{0});
      const Stored activations = Apply(Store(a), SliceStep{{{}, {0, depth}}});
      for (const Stored& b : {weights, Resident(weights), Resident(weights, false)}) {
        const Problem problem{{activations, b},
                              MatMulOptions{.stages = {ScaleStage{2}}, .math = Math::kFast}};
        ExpectErrorWithin(problem, kByteActivationError);
      }
    }
  }
}

TEST(Winograd, SumsOnesOnEverySizeOfMap) {
  const Stored ones = Resident(Store(Array(kFloat32, {16, 16, 3, 3}, {1})));
  for (int64_t side = 3; side <= 20; ++side) {
    const Problem problem{{Store(Array(kFloat32, {1, 16, side, side}, {1})), ones},
                          ConvOptions{.math = Math::kFast}};
    const Array expected(kFloat32, {1, 16, side - 2, side - 2}, {144});
    for (const Cpu& cpu : TestCpus()) {
      EXPECT_LE(MaxError(Must(Compute(problem, cpu)), expected), 144 * kWinogradError) << side;
    }
  }
}

TEST(Winograd, StaysCloseToFloat64InEveryLayout) {
  int transformed = 0;
  for (int seed = 0; seed < Draws(16); ++seed) {
    Random random(seed);
    const bool channels_last = seed % 2 == 0;
    const int64_t channels = random.Int(16, 36);
    const int64_t outputs = random.Int(16, 36);
    Dims shape = {random.Pick({1, 1, 2}), random.Int(4, 15), random.Int(4, 15)};
    shape.insert(channels_last ? shape.end() : shape.begin() + 1, channels);
    const Array x = RandomArray(random, kFloat32, shape);
    const Stored w = Store(RandomArray(random, kFloat32, {outputs, channels, 3, 3}));
    const ConvOptions options{.window = {.pads = {{1, 1}, {random.Int(0, 2), random.Int(0, 2)}}},
                              .channels_last = channels_last,
                              .stages = {BiasStage{2}, AddStage{3}, ActivateStage{}},
                              .math = Math::kFast};
    const Dims result = ConvolutionShape(shape, w.spec.shape(), options);
    const Problem problem{{seed < 6 ? Store(x) : StoreRandomly(random, x),
                           seed % 5 == 4 ? w : Resident(w, seed % 5 != 3),
                           Store(RandomArray(random, kFloat32, {outputs})),
                           Store(RandomArray(random, kFloat32, result))},
                          options,
                          seed < 6 ? RowMajorLayout{} : RandomLayout(random, result)};
    transformed += AlgorithmOf(problem).starts_with("winograd") ? 1 : 0;
    ExpectErrorWithin(problem, kWinogradError);
  }
  EXPECT_GT(transformed, 0);
}

TEST(Denormals, AreKeptByStrictCallsWhileFastCallsFlushThem) {
  const std::vector<Array> factors = {Array(kFloat32, {96, 96}, {1}),
                                      Array(kFloat32, {96, 128}, {1e-41})};
  const auto expect = [&](Math math, const Array& expected) {
    for (int call = 0; call < 2; ++call) {
      EXPECT_TRUE(SameBits(Must(Compute(Product(factors, {.math = math}))), expected));
    }
  };
  const Array kept(kFloat32, {96, 128}, {96 * factors[1].Get(0)});
  ASSERT_GT(kept.Get(0), 0);
  const std::jthread fast(expect, Math::kFast, Array(kFloat32, {96, 128}));
  expect(Math::kStrict, kept);
}

TEST(Denormals, AreKeptOnEveryPath) {
  for (const DType dtype : {kFloat32, kBFloat16}) {
    const Array tiny(dtype, {8, 8}, {1e-39});
    EXPECT_TRUE(MatchesOracle(Product({Array(dtype, {8}, {1}), tiny})));
    EXPECT_TRUE(MatchesOracle(Product({tiny, Array(dtype, {8, 8}, {1})})));
    EXPECT_TRUE(MatchesOracle(Mapping({tiny}, {ScaleStage{0.5}})));
    EXPECT_TRUE(MatchesOracle(Convolution(
        {Array(dtype, {1, 8, 5, 5}, {1e-39}), Array(dtype, {8, 1, 3, 3}, {1})}, {.groups = 8})));
  }
}

}  // namespace
}  // namespace tilewire::test
