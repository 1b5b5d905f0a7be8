// Which work a slice of a result spares, and that no bit changes by it.
#include <gmock/gmock.h>

#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

constexpr int64_t kSentences = 2;
constexpr int64_t kTokens = 20;
constexpr int64_t kFeatures = 24;

class Narrowing : public ::testing::Test {
 protected:
  Use Dense(const Use& x) {
    return g_.Add(MatMulOptions{}, {x, g_.Weights({kFeatures, kFeatures})});
  }
  Use Sum(const Use& a, const Use& b) {
    return g_.Add(BinaryOptions{BinaryOperator::kAdd}, {a, b});
  }
  static Use Positions(const Use& x, Range range) { return Then(x, SliceStep{{{}, range}}); }
  static Use First(const Use& x) { return Positions(x, {.stop = 1}); }

  // Returns how many positions of a sequence each product takes, and checks the results.
  std::vector<int64_t> PositionsOfProducts() {
    g_.ExpectSameBits();
    std::vector<int64_t> counts;
    for (const StepDescription& step : Must(g_.MakePlan()).DescribeSteps()) {
      if (std::string_view(step.op) != "matmul") continue;
      counts.push_back(step.operations / (2 * kSentences * kFeatures * kFeatures));
    }
    return counts;
  }

  TestGraph g_;
  Use x_ = g_.Input({kSentences, kTokens, kFeatures});
};

using ::testing::ElementsAre;

TEST_F(Narrowing, AClassifiersLastLayerTakesOnePosition) {
  const Use keys = Dense(x_);
  const Use attended = Sum(Dense(g_.Add(AttentionOptions{}, {x_, keys, keys})), x_);
  const Use hidden = g_.Add(Activate(Activation::kGelu), {Dense(attended)});
  g_.Return(First(g_.Add(SoftmaxOptions{}, {Sum(Dense(hidden), attended)})));
  EXPECT_THAT(PositionsOfProducts(), ElementsAre(kTokens, 1, 1, 1));
}

TEST_F(Narrowing, AnyRangeMoves) {
  const Use states = Sum(Dense(x_), g_.Weights({kTokens, 1}));
  for (const auto& [range, count] : {std::pair(Range{.start = -1}, 1),
                                     {Range{3, 12, 2}, 5},
                                     {Range{.start = 6, .step = -3}, 3}}) {
    g_.graph.outputs = {{"y", Positions(states, range)}};
    EXPECT_THAT(PositionsOfProducts(), ElementsAre(count));
  }
}

TEST_F(Narrowing, AnOpAlongTheAxisNeedsItWhole) {
  g_.Return(First(Dense(g_.Add(SoftmaxOptions{.axis = 1}, {Dense(x_)}))));
  EXPECT_THAT(PositionsOfProducts(), ElementsAre(kTokens, 1));
}

TEST_F(Narrowing, AllReadersMustTakeTheSameSlice) {
  const Use states = Dense(x_);
  g_.Return(First(Dense(states)));
  g_.Return(Positions(states, {1, 2}));
  EXPECT_THAT(PositionsOfProducts(), ElementsAre(kTokens, 1));
  g_.graph.outputs[1].use = states;
  EXPECT_THAT(PositionsOfProducts(), ElementsAre(kTokens, 1));
  g_.graph.outputs[1].use = First(states);
  EXPECT_THAT(PositionsOfProducts(), ElementsAre(1, 1));
}

TEST_F(Narrowing, TheRowsStayIndependent) {
  g_.Return(First(Dense(x_)));
  const std::optional<Rows> rows = Must(g_.MakePlan()).FindRows();
  ASSERT_TRUE(rows.has_value());
  ExpectRowsAreIndependent(g_, *rows);
}

TEST_F(Narrowing, ThePlanStaysWithinItsBoundOfMemory) {
  g_.Return(First(Dense(Dense(x_))));
  EXPECT_LE(Must(g_.MakePlan()).info().own_bytes,
            Plan::MostBytes(g_.graph, static_cast<int>(g_.inputs.size())));
}

}  // namespace
}  // namespace tilewire::test
