// Which graphs treat their rows on their own.
#include <gmock/gmock.h>

#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

// For each input 'r' if it is split by rows and 'w' if it is whole; or "mixed".
std::string Roles(TestGraph& g, const Use& output) {
  g.graph.outputs = {{"y", output}};
  const std::optional<Rows> rows = Must(g.MakePlan()).FindRows();
  if (!rows) return "mixed";
  ExpectRowsAreIndependent(g, *rows);
  std::string roles;
  for (const bool by_row : rows->by_row) roles += by_row ? 'r' : 'w';
  return roles;
}

// Of one op on fresh inputs, each seen through `step`.
std::string Roles(const Op& op, const std::vector<Dims>& shapes, DType dtype = DType::kFloat32,
                  const ViewStep& step = SliceStep{}) {
  TestGraph g;
  std::vector<Use> operands;
  for (const Dims& shape : shapes) operands.push_back(Then(g.Input(shape, dtype), step));
  return Roles(g, g.Add(op, operands));
}

TEST(Rows, OfProducts) {
  EXPECT_EQ(Roles(MatMulOptions{}, {{3, 4}, {4, 5}}), "rw");
  EXPECT_EQ(Roles(MatMulOptions{}, {{3, 4}, {4}}), "rw");
  EXPECT_EQ(Roles(MatMulOptions{}, {{3, 2, 4}, {3, 4, 5}}), "rr");
  EXPECT_EQ(Roles(MatMulOptions{}, {{1, 2, 4}, {3, 4, 5}}), "wr");
  EXPECT_EQ(Roles(MatMulOptions{}, {{4}, {3, 4, 5}}), "wr");
  EXPECT_EQ(Roles(MatMulOptions{}, {{4}, {4, 5}}), "mixed");
  EXPECT_EQ(Roles(MatMulOptions{}, {{4}, {4}}), "mixed");
  EXPECT_EQ(Roles(MatMulOptions{}, {{0, 4}, {4, 5}}), "mixed");
}

TEST(Rows, SplitAStagesTensorButNotItsList) {
  const auto with = [](const Stage& stage) { return MatMulOptions{.stages = {stage}}; };
  EXPECT_EQ(Roles(with(BiasStage{2}), {{3, 4}, {4, 3}, {3}}), "rww");
  EXPECT_EQ(Roles(with(BiasStage{2, 0}), {{3, 4}, {4, 3}, {3}}), "rwr");
  EXPECT_EQ(Roles(with(AddStage{2}), {{3, 4}, {4, 3}, {3, 3}}), "rwr");
  EXPECT_EQ(Roles(with(AddStage{2}), {{3, 4}, {4, 3}, {1, 3}}), "rww");

  const std::vector<Dims> shapes = {{3, 4}, {4, 3}};
  EXPECT_EQ(Roles(with(DequantizeStage{{1, 2, 3}}), shapes, DType::kInt8), "rw");
  EXPECT_EQ(Roles(with(DequantizeStage{{1, 2, 3}, -2}), shapes, DType::kInt8), "mixed");
  EXPECT_EQ(Roles(MatMulOptions{.b_zero_points = {1, 2, 3}}, shapes, DType::kInt8), "rw");
  EXPECT_EQ(Roles(MatMulOptions{.a_zero_points = {1, 2, 3}}, shapes, DType::kInt8), "mixed");
}

TEST(Rows, ASingleRowIsTheCallersAndNotAConstants) {
  TestGraph g;
  const Use a = g.Input({1, 4});
  const Use sum = g.Add(BinaryOptions{}, {a, g.Input({1, 4})});
  EXPECT_EQ(Roles(g, g.Add(BinaryOptions{}, {sum, g.Weights({1, 4})})), "rrw");
}

TEST(Rows, AreMixedByAnInputThatIsAlsoNeededWhole) {
  TestGraph g;
  const Use x = g.Input({3, 4});
  EXPECT_EQ(Roles(g, g.Add(MatMulOptions{}, {x, Then(x, PermuteStep{{1, 0}})})), "mixed");
}

TEST(Rows, AreMixedByOpsThatRunAlongThem) {
  EXPECT_EQ(Roles(SoftmaxOptions{}, {{3, 4}}), "r");
  EXPECT_EQ(Roles(SoftmaxOptions{0}, {{3, 4}}), "mixed");
  EXPECT_EQ(Roles(LayerNormOptions{.axis = 0}, {{3, 4}}), "mixed");
  EXPECT_EQ(Roles(TopKOptions{.k = 3, .axis = 0}, {{3, 4}}), "mixed");
  EXPECT_EQ(Roles(ConcatOptions{1}, {{3, 4}, {3, 2}}), "rr");
  EXPECT_EQ(Roles(ConcatOptions{0}, {{3, 4}, {3, 4}}), "mixed");
  EXPECT_EQ(Roles(PackOptions{{2, 2}}, {{3, 4, 4}}), "r");
  EXPECT_EQ(Roles(PackOptions{{2, 2}}, {{4, 4}}), "mixed");
}

TEST(Rows, AreMixedByARangeTakenFromAllOfThem) {
  EXPECT_EQ(Roles(QuantizeOptions{}, {{3, 4}}), "mixed");
  EXPECT_EQ(Roles(QuantizeOptions{.quantization = {.axis = 1}}, {{3, 4}}), "mixed");
  EXPECT_EQ(Roles(QuantizeOptions{.quantization = {.axis = 0}}, {{3, 4}}), "r");
  EXPECT_EQ(Roles(QuantizeOptions{.quantization = {{0.1}}}, {{3, 4}}), "r");
}

TEST(Rows, PassOnlyThroughStepsThatSuitAnyNumberOfThem) {
  const auto through = [](const ViewStep& step) {
    return Roles(MaterializeOptions{}, {{4, 4}}, DType::kFloat32, step);
  };
  EXPECT_EQ(through(ReshapeStep{{-1, 2, 2}}), "r");
  EXPECT_EQ(through(ReshapeStep{{4, -1}}), "mixed");
  EXPECT_EQ(through(ReshapeStep{{-1, 8}}), "mixed");
  EXPECT_EQ(through(ExpandStep{{-1, 4}}), "r");
  EXPECT_EQ(through(ExpandStep{{4, 4, 4}}), "mixed");
  EXPECT_EQ(through(PermuteStep{{1, 0}}), "mixed");
  EXPECT_EQ(through(PadStep{{{0, 0}, {1, 1}}}), "r");
  EXPECT_EQ(through(PadStep{{{1, -1}, {0, 0}}}), "mixed");
  EXPECT_EQ(through(SliceStep{{{.stop = 4}}}), "mixed");
  EXPECT_EQ(through(FlipStep{{-1}}), "r");
  EXPECT_EQ(through(FlipStep{{-2}}), "mixed");
}

TEST(Rows, MayBeFlattenedOnTheWay) {
  TestGraph g;
  const Use tokens = Then(g.Input({3, 5, 4}), ReshapeStep{{-1, 4}});
  const Use y = g.Add(MatMulOptions{}, {tokens, g.Weights({4, 6})});
  EXPECT_EQ(Roles(g, Then(y, ReshapeStep{{-1, 5, 6}})), "rw");
}

}  // namespace
}  // namespace tilewire::test
