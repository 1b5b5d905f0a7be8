// Products: the strict order on every path, the special values, and the refusals.
#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "tilewire/tests/engine/oracle/oracle.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

class RandomProducts : public ::testing::TestWithParam<Types> {};

TEST_P(RandomProducts, MatchTheOracle) {
  for (int seed = 0; seed < Draws(200); ++seed) {
    Random random(seed);
    ASSERT_TRUE(MatchesOracle(RandomProduct(random, GetParam()))) << "seed " << seed;
  }
}

TEST_P(RandomProducts, MatchTheOracleWhenLargeEnoughToShare) {
  const std::pair<Dims, Dims> shapes[] = {
      {{61, 544}, {544, 70}}, {{1, 1056}, {1056, 530}}, {{5, 608}, {608, 410}},
      {{700, 576}, {576, 1}}, {{7, 40, 64}, {64, 67}},  {{290, 32}, {32, 131}},
  };
  for (int seed = 0; seed < Draws(6); ++seed) {
    Random random(seed);
    const auto& [a, b] = shapes[seed % std::size(shapes)];
    EXPECT_TRUE(MatchesOracle(RandomProduct(random, GetParam(), a, b))) << "seed " << seed;
  }
}

TEST_P(RandomProducts, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (int seed = 0; seed < Draws(8); ++seed) {
    Random random(seed);
    const Problem problem = RandomProduct(random, GetParam(), kSharedWork);
    ASSERT_TRUE(IgnoresThreads(problem)) << "seed " << seed;
  }
}

// A few rows or one column take paths of their own, by how the other operand lies in memory.
TEST_P(RandomProducts, MatchTheOracleWhenSkinny) {
  for (int seed = 0; seed < Draws(40); ++seed) {
    Random random(seed);
    const int64_t few = random.Pick({1, 1, 1, 2, 5, 13, 18});
    const int64_t many = random.Int(17, 70);
    const int64_t unit =
        GetParam() == Types::kBlocks ? random.Pick({kBlockValues, kKQuantValues}) : 1;
    const int64_t depth = RoundUp(random.Int(193, few == 1 ? 1100 : 560), unit);
    Problem problem = seed % 4 == 0
                          ? RandomProduct(random, GetParam(), {many, depth}, {depth, 1})
                          : RandomProduct(random, GetParam(), {few, depth}, {depth, many});
    if (Stored& b = problem.operands[1]; GetParam() != Types::kBlocks && seed % 2 == 1) {
      const Dims strides = seed % 4 == 1 ? Dims{many, 1} : Dims{1, depth};
      b = Store(Load(b), Must(View::Strided(b.spec.shape(), strides)));
    }
    ASSERT_TRUE(MatchesOracle(problem)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomProducts, ::testing::ValuesIn(kAllTypes), NameOfTypes);

TEST(MatMul, EveryRaggedEdgeMatchesTheOracle) {
  Random random(2);
  for (const DType dtype : {kFloat32, kFloat64, kUInt8}) {
    for (int64_t n = 1; n <= 66; ++n) {
      const int64_t m = 1 + n * 5 % 17;
      const int64_t k = 1 + n % 9;
      EXPECT_TRUE(MatchesOracle(
          Product({RandomArray(random, dtype, {m, k}), RandomArray(random, dtype, {k, n})})));
    }
  }
}

// The matrix is not packed, but read across its columns, of which a piece holds up to 4096.
TEST(MatMul, AnIntegerVectorMeetsAMatrixAsItLies) {
  Random random(4);
  for (const auto& [depth, count] :
       {std::pair{16, 16}, {23, 17}, {64, 47}, {139, 64}, {70, 4133}}) {
    for (const DType dtype : {kInt8, kUInt8}) {
      const Stored vector = Store(RandomArray(random, random.Pick({kInt8, kUInt8}), {depth}));
      const Stored matrix = Store(RandomArray(random, dtype, {depth, count}));
      const MatMulOptions options{.a_zero_points = {7}, .b_zero_points = {100}};
      for (const Problem& problem :
           {Problem{{vector, matrix}, options},
            Problem{{Apply(matrix, PermuteStep{{1, 0}}), vector}, options}}) {
        EXPECT_TRUE(MatchesOracle(problem)) << depth << " x " << count;
      }
    }
  }
}

// The products underflow to zeros of both signs.
TEST(MatMul, ClampsZerosOfBothSignsToTheBound) {
  Array b(DType::kFloat32, {1, 64}, {1e-30});
  for (int64_t column = 0; column < 64; column += 3) b.Set(column, -1e-30);
  const std::vector operands = {Array(DType::kFloat32, {12, 1}, {1e-30}), b,
                                Array(DType::kFloat32, {64}, {-0.0})};
  for (const double low : {0.0, -1.0}) {
    EXPECT_TRUE(MatchesOracle(Product(operands, {.stages = {ClampStage{low, 6}}})));
    EXPECT_TRUE(MatchesOracle(Product(operands, {.stages = {BiasStage{2}, ClampStage{low}}})));
  }
  EXPECT_TRUE(Gives(Product(operands, {.stages = {ClampStage{-0.0}}}),
                    Array(DType::kFloat32, {12, 64}, {-0.0})));
}

TEST(MatMul, DepthZeroGivesTheBias) {
  const Problem problem =
      Product({Array(kFloat32, {2, 0}), Array(kFloat32, {0, 3}), Array(kFloat32, {3}, {1, 2, 3})},
              {.stages = {BiasStage{2}}});
  EXPECT_TRUE(Gives(problem, Array(kFloat32, {2, 3}, {1, 2, 3, 1, 2, 3})));
}

TEST(MatMul, AnEmptyMatrixTimesAVectorIsEmpty) {
  EXPECT_TRUE(
      Gives(Product({Array(kFloat32, {0, 2}), Array(kFloat32, {2})}), Array(kFloat32, {0})));
}

TEST(MatMul, TwoVectorsGiveAScalar) {
  const Array vector(kFloat32, {3}, {1, 2, 3});
  EXPECT_TRUE(Gives(Product({vector, vector}), Array(kFloat32, {}, {14})));
}

// Every run's result starts out as NaN.
TEST(MatMul, LeavesNoTraceOfWhatTheResultHeld) {
  const int64_t depth = 2 * kStrictBlockDepth + 1;
  const Problem problem = Product({Array(kFloat32, {9, depth}), Array(kFloat32, {depth, 19})});
  EXPECT_TRUE(Gives(problem, Array(kFloat32, {9, 19})));
}

TEST(MatMul, BroadcastsABatchByStrideZero) {
  const Problem problem{{Apply(Store(Array(kFloat32, {1, 32, 32}, {1})), ExpandStep{{32, 32, 32}}),
                         Store(Array(kFloat32, {32, 32, 32}, {1}))}};
  EXPECT_TRUE(Gives(problem, Array(kFloat32, {32, 32, 32}, {32})));
}

TEST(MatMul, FortranOrderAndNegativeStridesGiveTheSameValues) {
  Random random(3);
  const Array a = RandomArray(random, kFloat32, {21, 21});
  const Array b = RandomArray(random, kFloat32, {21, 21});
  const Array expected = Must(Oracle(Product({a, b})));
  const StridedLayout layouts[] = {{{21, 1}}, {{1, 21}}, {{-21, 1}, 420}, {{-1, -21}, 440}};
  const auto store = [](const Array& array, const StridedLayout& layout) {
    return Store(array, Must(View::Strided(array.shape, layout.strides, layout.offset)));
  };
  for (const StridedLayout& first : layouts) {
    for (const StridedLayout& second : layouts) {
      for (const StridedLayout& result : layouts) {
        EXPECT_TRUE(Gives({{store(a, first), store(b, second)}, {}, result}, expected));
      }
    }
  }
}

TEST(MatMul, ARowHasTheSameBitsAloneAndInABatch) {
  Random random(4);
  const Stored rows = Store(RandomArray(random, kFloat32, {20, 700}));
  const Stored weights = Store(RandomArray(random, kFloat32, {700, 37}));
  const Stored batch = Store(Must(Compute({{rows, weights}})));
  for (const int64_t row : {0, 7, 19}) {
    const SliceStep one{{{row, row + 1}}};
    EXPECT_TRUE(Gives({{Apply(rows, one), weights}}, Load(Apply(batch, one))));
    EXPECT_TRUE(Gives({{Apply(rows, one), Resident(weights)}}, Load(Apply(batch, one))));
  }
}

TEST(MatMul, NanAndInfinityReachOnlyTheirRowsAndColumns) {
  Random random(5);
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    Array a = RandomArray(random, dtype, {13, 9});
    Array b = RandomArray(random, dtype, {9, 21});
    a.Set(8, NAN);
    a.Set(12 * 9, INFINITY);
    b.Set(0, 0);
    b.Set(9 * 21 - 1, -INFINITY);
    EXPECT_TRUE(MatchesOracle(Product({a, b}, {.stages = {ActivateStage{Activation::kRelu}}})));
  }
}

TEST(MatMul, HalfPrecisionAccumulatesInFloat32) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const Problem problem = Product({Array(dtype, {2, 4096}, {1}), Array(dtype, {4096, 3}, {1})});
    EXPECT_TRUE(Gives(problem, Array(dtype, {2, 3}, {4096})));
  }
}

TEST(MatMul, ABiasNeverPromotesTheProduct) {
  const Array one(kFloat16, {1, 1}, {1});
  const Problem problem =
      Product({one, one, Array(kFloat64, {1}, {2})}, {.stages = {BiasStage{2}}});
  EXPECT_TRUE(Gives(problem, Array(kFloat16, {1, 1}, {3})));
}

TEST(MatMul, ViewsOfOneResidentTensorKeepTheirPackedFormsApart) {
  Random random(6);
  const Stored weights = Resident(Store(RandomArray(random, kFloat32, {48, 48})));
  const Stored views[] = {weights, Apply(weights, PermuteStep{{1, 0}}),
                          Apply(weights, FlipStep{{0}})};
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t rows : {1, 48}) {
      const Stored other = Store(RandomArray(random, dtype, {rows, 48}));
      for (const Stored& view : views) {
        for (const Problem& problem :
             {Problem{{other, view}}, Problem{{view, Apply(other, PermuteStep{{1, 0}})}}}) {
          const OperatorOr plan = Plan(SpecsOf(problem.operands), {}, TestCpus().back());
          EXPECT_TRUE(SameBits(Must(RunPlan(plan, problem.operands)), Must(Oracle(problem))));
        }
      }
    }
  }
}

TEST(MatMul, SeveralThreadsMayRunOnePlanAtOnce) {
  Random random(7);
  const Problem problem{{Store(RandomArray(random, kFloat32, {60, 130})),
                         Resident(Store(RandomArray(random, kFloat32, {130, 140})))}};
  const Array expected = Must(Oracle(problem));
  const OperatorOr plan = Plan(SpecsOf(problem.operands), {}, TestCpus().back());
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread(
        [&] { EXPECT_TRUE(SameBits(Must(RunPlan(plan, problem.operands)), expected)); });
  }
}

TEST(MatMul, NamesShapesThatDoNotMatch) {
  const auto product = [](DimSpan a, DimSpan b) {
    return Product({Array(kFloat32, a), Array(kFloat32, b)});
  };
  EXPECT_TRUE(IsRefused(product({3, 4}, {5, 6}), {"a is [3,4] but b is [5,6]; 4 ≠ 5"}));
  EXPECT_TRUE(IsRefused(product({2, 3, 4}, {5, 4, 6}), {"[2,3,4]", "[5,4,6]"}));
  EXPECT_TRUE(IsRefused(product({}, {1}), {"a is"}));
}

TEST(MatMul, NamesTypesThatDoNotCombine) {
  const auto product = [](DType a, DType b) {
    return Product({Array(a, {32, 32}), Array(b, {32, 32})});
  };
  EXPECT_TRUE(IsRefused(product(kInt64, kFloat32), {"a is int64", "cast"}));
  EXPECT_TRUE(IsRefused(product(kFloat32, kBool), {"b is bool", "cast"}));
  EXPECT_TRUE(IsRefused(product(kFloat32, kInt8), {"float32", "int8"}));
  EXPECT_TRUE(IsRefused(product(kQ4_0, kFloat32), {"q4_0"}));
  // Its blocks would run along the columns, not the depth.
  EXPECT_TRUE(IsRefused(product(kFloat32, kQ8_0), {"q8_0"}));
}

TEST(MatMul, RefusesZeroPointsThatDoNotApply) {
  const Array floats(kFloat32, {3, 3});
  const Array bytes(kInt8, {3, 3});
  EXPECT_TRUE(IsRefused(Product({floats, floats}, {.a_zero_points = {1}}), {"zero_point"}));
  EXPECT_TRUE(IsRefused(Product({bytes, bytes}, {.a_zero_points = {1, 2}}), {"a_zero_point", "2"}));
  EXPECT_TRUE(IsRefused(Product({bytes, bytes}, {.b_zero_points = {1, 2}}), {"b_zero_point", "3"}));
}

TEST(MatMul, RefusesAResultTooLargeToCount) {
  const int64_t length = int64_t{1} << 40;
  const Stored one = Store(Array(kFloat32, {1, 1}));
  const Problem problem{{Apply(one, ExpandStep{{length, 1}}), Apply(one, ExpandStep{{1, length}})}};
  EXPECT_TRUE(IsRefused(problem, {"1099511627776"}));
}

}  // namespace
}  // namespace tilewire::test
