// Integer Winograd, and the saturating instructions, at the limits within which they are exact.
#include <gtest/gtest.h>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/tests/engine/oracle/oracle.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

// The layer is large enough for every set that has the algorithm to choose it.
void ExpectExact(const Array& x, const Array& w, const ConvOptions& options) {
  const Problem problem = {{Store(x), Resident(Store(w))}, options};
  for (const Isa isa : SupportedIsas()) {
    if (KernelsFor(isa).gemm.int16.multiply == nullptr) continue;
    EXPECT_STREQ(Must(Plan(SpecsOf(problem.operands), options, {isa}))->info().algorithm,
                 "winograd_exact");
  }
  EXPECT_TRUE(MatchesOracle(problem));
}

TEST(ExactWinograd, MatchesTheOracle) {
  for (int seed = 0; seed < Draws(4); ++seed) {
    Random random(seed);
    const DType dtype = seed % 2 == 0 ? kUInt8 : kInt8;
    const int64_t inputs = random.Pick({65, 80, 115});
    const Dims image = {1, random.Int(23, 24), random.Int(23, 24), inputs};
    ConvOptions options = {.window = {.pads = {{1, 1}}}, .channels_last = true};
    options.x_zero_point = static_cast<int32_t>(random.Int(RangeOf(dtype).min, RangeOf(dtype).max));
    if (seed % 4 > 1) options.stages = {RequantizeStage{{1e-4}}, CastStage{dtype}};
    ExpectExact(RandomArray(random, dtype, image), RandomArray(random, kInt8, {67, inputs, 3, 3}),
                options);
  }
}

// With these weights, 112 inputs are the most whose sums stay within the transforms' range.
TEST(ExactWinograd, TakesTheInputsInPartsWhereSumsCouldLeaveItsRange) {
  for (const int64_t inputs : {112, 115}) {
    ExpectExact(Array(kUInt8, {1, inputs, 22, 22}, {255}), Array(kInt8, {64, inputs, 3, 3}, {-128}),
                {});
  }
}

TEST(SmallWeights, AreExactUpToWhereAPairCouldSaturate) {
  for (const auto& [first, second] : {std::pair(127, 1), std::pair(127, 2), std::pair(-128, 0),
                                      std::pair(-128, -1), std::pair(127, -128)}) {
    Array w(kInt8, {8, 20});
    for (int64_t i = 0; i < w.size(); ++i) w.Set(i, i / 20 % 2 == 0 ? first : second);
    const Stored x = Store(Array(kUInt8, {7, 8}, {255}));
    EXPECT_TRUE(MatchesOracle({{x, Resident(Store(w))}, MatMulOptions{}}));
  }
}

}  // namespace
}  // namespace tilewire::test
