// Fusion across joins, and the search over segments that it allows.
#include <gmock/gmock.h>

#include <limits>

#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const BinaryOptions kMultiply = {BinaryOperator::kMultiply};
const PermuteStep kTransposed = {{1, 0}};

void ExpectSameBitsEverywhere(const TestGraph& g) {
  for (const Cpu& cpu : TestCpus()) g.ExpectSameBits(cpu);
}

TEST(Chains, OfElementwiseOpsAreOnePass) {
  TestGraph g;
  const Use scaled = g.Add(kMultiply, {g.Weights({5, 1, 1}), g.Input({2, 5, 3, 40})});
  const Use shifted = g.Add(BinaryOptions{}, {scaled, g.Weights({5, 1, 1})});
  const Use kept = g.Add(WhereOptions{}, {g.Input({40}, kBool), g.Input(Dims{}), shifted});
  g.Return(g.Add(Activate(Activation::kSilu), {kept}));
  EXPECT_THAT(g.Steps(), ElementsAre("map"));
  ExpectSameBitsEverywhere(g);
}

TEST(Joins, HaveTheirPartsWrittenInPlace) {
  TestGraph g;
  const Use x = g.Input({2, 4, 9, 9});
  const Use wide = g.Add(SameConv(), {x, g.Weights({70, 4, 3, 3})});
  const Use pooled = g.Add(PoolOptions{.kernel = {3}, .window = {.pads = {{1, 1}}}}, {x});
  g.Return(g.Add(ConcatOptions{1}, {wide, x, pooled}));
  const Plan plan = Must(g.MakePlan());
  EXPECT_EQ(plan.info().steps, 1);
  EXPECT_THAT(plan.Explain().text, HasSubstr("parts[2]: pool"));
  ExpectSameBitsEverywhere(g);
}

TEST(Joins, PassAChainOnToTheirParts) {
  TestGraph g;
  std::vector<Use> parts;
  for (const int64_t channels : {33, 0, 64, 7}) parts.push_back(g.Input({1, channels, 30, 31}));
  const Use scaled = g.Add(kMultiply, {g.Add(ConcatOptions{1}, parts), g.Weights({104, 1, 1})});
  const Use shifted = g.Add(BinaryOptions{}, {scaled, g.Weights({104, 1, 1})});
  g.Return(g.Add(Activate(Activation::kRelu), {shifted}));
  EXPECT_THAT(g.Steps(), ElementsAre("concat"));
  ExpectSameBitsEverywhere(g);
}

TEST(Joins, DoNotHoldLargeOperandsForSmallParts) {
  TestGraph g;
  Use x = g.Input({64, 256});
  std::vector<Use> parts;
  for (int layer = 0; layer < 8; ++layer) {
    x = g.Add(SoftmaxOptions{}, {x});
    parts.push_back(g.Add(MatMulOptions{}, {x, g.Weights({256, 1})}));
  }
  g.Return(g.Add(ConcatOptions{1}, parts));
  EXPECT_LT(Must(g.MakePlan(Cpu())).info().workspace_bytes, 6 * 64 * 256 * 4);
  g.ExpectSameBits();
}

// The ways to write a search over segments.
class Search : public ::testing::TestWithParam<DType> {
 protected:
  static constexpr int64_t kWidth = 37;
  static constexpr int64_t kSegments[] = {900, 3, 0, 1201};
  static constexpr int64_t kRows = 2104;

  Use Positive(int64_t count) {
    return g_.Input(Resident(Store(RandomArray(g_.random, kFloat32, {count}, 0.5, 2))));
  }

  Use AsFloats(const Use& rows, int64_t count) {
    if (GetParam() == kFloat32) return rows;
    return g_.Add(DequantizeOptions{{.axis = 0, .scales_operand = 1}}, {rows, Positive(count)});
  }

  Use Scores(const Use& rows) {
    return g_.Add(MatMulOptions{}, {queries_, Then(rows, kTransposed)});
  }

  void ExpectOneStep(const Use& scores) {
    const Use nothing =
        g_.Input(Store(Array(kFloat32, {}, {-std::numeric_limits<double>::infinity()})));
    const Use weighted = g_.Add(kMultiply, {scores, Positive(kRows)});
    const Use best = g_.Add(
        TopKOptions{5}, {g_.Add(WhereOptions{}, {g_.Input({kRows}, kBool), weighted, nothing})});
    g_.Return(best);
    g_.Return(Result(best, 1));
    EXPECT_THAT(g_.Steps(), ElementsAre("matmul_top_k"));
    ExpectSameBitsEverywhere(g_);
  }

  TestGraph g_;
  Use queries_ = g_.Input({7, kWidth});
};

TEST_P(Search, OverJoinedRowsStoresNoScores) {
  std::vector<Use> segments;
  for (const int64_t count : kSegments) segments.push_back(g_.Weights({count, kWidth}, GetParam()));
  ExpectOneStep(Scores(AsFloats(g_.Add(ConcatOptions{0}, segments), kRows)));
}

TEST_P(Search, OverJoinedScoresStoresNone) {
  std::vector<Use> scores;
  for (const int64_t count : kSegments) {
    scores.push_back(Scores(AsFloats(g_.Weights({count, kWidth}, GetParam()), count)));
  }
  ExpectOneStep(g_.Add(ConcatOptions{-1}, scores));
}

INSTANTIATE_TEST_SUITE_P(Rows, Search, ::testing::Values(kFloat32, kInt8),
                         [](const auto& test) { return Name(test.param); });

TEST(Products, DequantizeInt8WeightsAsTheyReadThem) {
  for (int seed = 0; seed < Draws(24); ++seed) {
    TestGraph g{.random = Random(seed)};
    const int64_t depth = g.random.Pick({1, 30, 600});
    const int64_t columns = g.random.Int(1, 150);
    const Stored codes = StoreRandomly(g.random, RandomArray(g.random, kInt8, {depth, columns}));
    const Use b = g.Input(seed % 2 == 0 ? codes : Resident(codes));
    const Quantization scales = {RandomArray(g.random, kFloat32, {columns}, 0, 1).Values()};
    const Op widen = seed % 3 == 0 ? Op(AsTypeOptions{kFloat32}) : Op(DequantizeOptions{scales});
    g.Return(g.Add(MatMulOptions{}, {g.Input({g.random.Int(1, 15), depth}), g.Add(widen, {b})}));
    EXPECT_THAT(g.Steps(), ElementsAre("matmul"));
    ExpectSameBitsEverywhere(g);
  }
}

TEST(Products, LeaveScalesAlongTheDepthToTheirOwnStep) {
  TestGraph g;
  const Use b =
      g.Add(DequantizeOptions{{.scales = {1, 2, 3}, .axis = 0}}, {g.Weights({3, 3}, kInt8)});
  g.Return(g.Add(MatMulOptions{}, {g.Input({2, 3}), b}));
  EXPECT_THAT(g.Steps(), ElementsAre("dequantize", "matmul"));
  g.ExpectSameBits();
}

TEST(Products, RefuseAWrongScaleThatTheyRead) {
  TestGraph g;
  const Use scales = g.Input(Store(Array(kFloat32, {3}, {1, -2, 3})));
  const Use b = g.Add(DequantizeOptions{{.scales_operand = 1}}, {g.Weights({4, 3}, kInt8), scales});
  g.Return(g.Add(MatMulOptions{}, {g.Input({2, 4}), b}));
  EXPECT_THAT(g.Run(Must(g.MakePlan())).status().ToString(),
              AllOf(HasSubstr("node \"n0\" (dequantize)"), HasSubstr("scales has -2")));
}

}  // namespace
}  // namespace tilewire::test
