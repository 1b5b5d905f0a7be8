// Which graphs hide their padding, and how long their rows are found to be.
#include <gmock/gmock.h>

#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/engine/program/masks.h"
#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::Optional;

constexpr int64_t kPadded = 6;
using Lengths = std::vector<int64_t>;

// Three rows of states, whose masks end after 2, 6 and 4 positions. The last has a hole.
class Padded : public ::testing::Test {
 protected:
  Padded() {
    g_.graph.declarations = {{kFloat32, {-1, -1, 4}, {"batch", "length", ""}},
                             {kBool, {-1, -1}, {"batch", "length"}}};
  }

  Use Attend(const AttentionOptions& options, std::vector<Use> terms = {}) {
    terms.insert(terms.begin(), {x_, x_, x_});
    return g_.Add(options, terms);
  }

  Use KeyMask() const { return Then(mask_, ReshapeStep{{0, 1, 0}, {"batch", "", "length"}}); }
  Use Number(double value) { return g_.Input(Resident(Store(Array(kFloat32, {}, {value})))); }
  static Use First(const Use& x) { return Then(x, SliceStep{{{}, {.stop = 1}}}); }

  Use MaskedSum(const Use& x) {
    const Use weights = Then(g_.Add(AsTypeOptions{kFloat32}, {mask_}),
                             ReshapeStep{{0, 0, 1}, {"batch", "length", ""}});
    const Use terms = g_.Add(BinaryOptions{BinaryOperator::kMultiply}, {x, weights});
    return g_.Add(ReduceOptions{ReduceFunction::kSum, {1}}, {terms});
  }

  // Returns the rows' real lengths, and expects each row to give the same bits when cut to that.
  std::optional<Lengths> LengthsFor(const Use& output) {
    g_.graph.outputs = {{"y", output}};
    const Plan plan = Must(g_.MakePlan());
    const std::optional<Positions> positions = plan.FindPositions();
    if (!positions) return std::nullopt;
    Lengths lengths = Measure(*positions);
    const Stored whole = Store(Must(g_.Run(plan))[0]);
    for (int64_t row = 0; row < 3; ++row) {
      const SliceStep cut{{{row, row + 1}, {0, lengths[row]}}};
      TestGraph alone = g_;
      for (const int input : {0, 1}) alone.inputs[input] = Apply(alone.inputs[input], cut);
      const Stored expected =
          Apply(whole, positions->outputs[0] ? cut : SliceStep{{cut.ranges[0]}});
      EXPECT_TRUE(SameBits(Must(alone.Run(Must(alone.MakePlan())))[0], Load(expected)));
    }
    return lengths;
  }

  TestGraph g_;
  Use x_ = g_.Input({3, kPadded, 4});
  Use mask_ = g_.Input(
      Store(Array(kBool, {3, kPadded}, {1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 0, 0})));

 private:
  Lengths Measure(const Positions& positions) const {
    if (positions.masks.empty()) return RealLengths(positions, 3, {}, {});
    TestGraph masks = g_;
    masks.graph = *MaskGraph(g_.graph, positions);
    const Plan plan = Must(masks.MakePlan());
    std::vector<Array> results = Must(masks.Run(plan));
    std::vector<std::byte*> starts;
    for (Array& result : results) starts.push_back(result.bytes.data());
    return RealLengths(positions, 3, plan.info().results, starts);
  }
};

TEST_F(Padded, KeysAreHiddenByAMask) {
  const Use states = Attend({.has_mask = true}, {KeyMask()});
  EXPECT_THAT(LengthsFor(states), Optional(ElementsAre(2, 6, 4)));
  EXPECT_THAT(LengthsFor(First(states)), Optional(ElementsAre(2, 6, 4)));
  EXPECT_THAT(LengthsFor(MaskedSum(states)), Optional(ElementsAre(2, 6, 4)));
}

TEST_F(Padded, KeysAreHiddenByALowBias) {
  const Use bias = g_.Add(WhereOptions{}, {KeyMask(), Number(0), Number(-10000)});
  EXPECT_THAT(LengthsFor(First(Attend({.has_bias = true}, {bias}))),
              Optional(ElementsAre(2, 6, 4)));
}

TEST_F(Padded, KeysAreNotHiddenByAMildBias) {
  const Use bias = g_.Add(WhereOptions{}, {KeyMask(), Number(0), Number(-5)});
  EXPECT_THAT(LengthsFor(First(Attend({.has_bias = true}, {bias}))),
              Optional(ElementsAre(6, 6, 6)));
}

TEST_F(Padded, ARowWithEveryKeyHiddenAttendsToItsPadding) {
  g_.inputs[1] = Store(Array(kBool, {3, kPadded}, {0}));
  const Use states = Attend({.has_mask = true, .mask_value = -10000}, {KeyMask()});
  EXPECT_THAT(LengthsFor(First(states)), Optional(ElementsAre(6, 6, 6)));
}

TEST_F(Padded, ACausalQueryNeedsNoMask) {
  EXPECT_THAT(LengthsFor(MaskedSum(Attend({.causal = true}))), Optional(ElementsAre(2, 6, 4)));
}

TEST_F(Padded, TablesAndCountsOfPositionsAreFollowed) {
  const Use table = Then(g_.Weights({9, 4}), SliceStep{{{}}, {"", "length"}});
  const Use counts = g_.Add(ArangeOptions{.stop = {0, "length"}, .dtype = kFloat32}, {});
  const Use placed = g_.Add(
      BinaryOptions{}, {g_.Add(BinaryOptions{}, {x_, table}), Then(counts, ReshapeStep{{-1, 1}})});
  const Use flat =
      g_.Add(MatMulOptions{}, {Then(placed, ReshapeStep{{-1, 4}}), g_.Weights({4, 4})});
  const Use sums =
      g_.Add(CumSumOptions{1}, {Then(flat, ReshapeStep{{0, 0, 4}, {"batch", "length", ""}})});
  EXPECT_THAT(LengthsFor(Then(sums, SliceStep{{{}, {1, 3}}})), Optional(ElementsAre(3, 3, 3)));
  EXPECT_THAT(LengthsFor(MaskedSum(sums)), Optional(ElementsAre(2, 6, 4)));
}

TEST_F(Padded, ASumWithoutAMaskKeepsEveryPosition) {
  EXPECT_THAT(LengthsFor(g_.Add(ReduceOptions{ReduceFunction::kSum, {1}}, {x_})),
              Optional(ElementsAre(6, 6, 6)));
}

TEST_F(Padded, WhatShowsPaddingIsNotCut) {
  const auto shows = [&](const Use& output) {
    const bool found = LengthsFor(output).has_value();
    g_.graph.nodes.clear();
    return !found;
  };
  EXPECT_TRUE(shows(First(Attend({}))));
  EXPECT_TRUE(shows(First(Attend({.has_mask = true, .mask_value = -1}, {KeyMask()}))));
  EXPECT_TRUE(shows(First(Attend({.causal = true, .causal_offset = {1}}))));
  EXPECT_TRUE(shows(g_.Add(ReduceOptions{ReduceFunction::kMean, {1}}, {x_})));
  EXPECT_TRUE(shows(
      g_.Add(ReduceOptions{ReduceFunction::kSum, {1}}, {Attend({.has_mask = true}, {KeyMask()})})));
  EXPECT_TRUE(shows(g_.Add(SoftmaxOptions{1}, {x_})));
  EXPECT_TRUE(shows(g_.Add(CumSumOptions{.axis = 1, .reverse = true}, {x_})));
  EXPECT_TRUE(shows(g_.Add(QuantizeOptions{}, {x_})));
  EXPECT_TRUE(shows(g_.Add(BinaryOptions{}, {x_, g_.Weights({kPadded, 4})})));
  EXPECT_TRUE(shows(Then(x_, SliceStep{{{}, {.start = -1}}})));
  EXPECT_TRUE(shows(Then(x_, SliceStep{{{}, {.start = 1}}})));
  EXPECT_TRUE(shows(Then(x_, FlipStep{{1}})));
  EXPECT_TRUE(shows(Then(x_, PadStep{{{}, {0, 1}, {}}})));
  EXPECT_TRUE(shows(Then(x_, ReshapeStep{{3, -1}})));
  EXPECT_TRUE(shows(Then(x_, PermuteStep{{0, 2, 1}})));
  const Use count = g_.Add(ArangeOptions{{0, "length"}, {0, "length + 1"}, {1}, kFloat32}, {});
  EXPECT_TRUE(shows(g_.Add(BinaryOptions{}, {x_, count})));
}

}  // namespace
}  // namespace tilewire::test
