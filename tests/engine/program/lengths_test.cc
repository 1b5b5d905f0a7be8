// Graphs whose inputs have named axes, and lists that are operands.
#include <gmock/gmock.h>

#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Use Named(TestGraph& g, const Dims& shape, std::vector<std::string> names) {
  g.graph.declarations.push_back({DType::kFloat32, Dims(shape.size(), -1), std::move(names)});
  return g.Input(shape);
}

ViewStep ReshapeTo(const Formulas& lengths) { return ReshapeStep{Dims(lengths.size()), lengths}; }
ViewStep ExpandTo(const Formulas& lengths) { return ExpandStep{Dims(lengths.size()), lengths}; }

// Whether the graph with this output is batched along its leading axis.
bool HasRows(TestGraph g, const Use& output) {
  g.Return(output);
  const std::optional<Rows> rows = Must(g.MakePlan()).FindRows();
  if (rows.has_value()) ExpectRowsAreIndependent(g, *rows);
  return rows.has_value();
}

TEST(NamedLengths, ThatDifferAreRefusedByAxisAndName) {
  TestGraph g;
  g.graph.input_names = {"ids", "mask"};
  g.Return(Named(g, {2, 5}, {"batch", "length"}));
  Named(g, {2, 4}, {"batch", "length"});
  EXPECT_EQ(g.MakePlan().status().message(),
            "input \"mask\": axis 1 (length) is 4, but it is 5 on axis 1 of input \"ids\"");
}

TEST(NamedLengths, AreCheckedBeforeAnyShapeIsKnown) {
  TestGraph g;
  g.Return(g.Add(SoftmaxOptions{}, {Then(Named(g, {6}, {"n"}), ReshapeTo({"m"}))}));
  EXPECT_THAT(CheckGraph(g.graph, 1).ToString(),
              HasSubstr("node \"n0\" (softmax): x: formula \"m\""));
  g.graph.declarations[0].axis_names = {"m"};
  EXPECT_TRUE(CheckGraph(g.graph, 1).ok());
  g.graph.declarations[0].axis_names = {"two words"};
  EXPECT_THAT(CheckGraph(g.graph, 1).ToString(), HasSubstr("\"two words\" must be"));
}

TEST(NamedLengths, KeepTheRowsWhereTheyOnlyRestateThem) {
  for (const int64_t batch : {1, 3}) {
    TestGraph g;
    const Use x = Named(g, {batch, 4, 6}, {"batch", "length", ""});
    const Use token = Then(g.Weights({1, 1, 6}), ExpandTo({"batch", "1", "6"}));
    EXPECT_TRUE(HasRows(g, Then(x, ReshapeTo({"batch", "length * 2", "3"}))));
    EXPECT_TRUE(HasRows(g, Then(x, ReshapeTo({"shape[0]", "1", "shape[1] * shape[2]"}))));
    EXPECT_TRUE(HasRows(g, Then(x, SliceStep{{{}, {}}, {"", "", "", "length // 2"}})));
    const Use joined = g.Add(ConcatOptions{1}, {token, x});
    EXPECT_TRUE(HasRows(g, joined));
  }
}

TEST(NamedLengths, MixTheRowsWhereAnythingElseDependsOnTheirNumber) {
  TestGraph g;
  const Use x = Named(g, {3, 4}, {"batch", "length"});
  EXPECT_FALSE(HasRows(g, Then(x, SliceStep{{{}, {}}, {"", "", "", "batch"}})));
  EXPECT_FALSE(HasRows(g, Then(x, SliceStep{{{}, {}}, {"", "", "", "shape[0]"}})));
  EXPECT_FALSE(HasRows(g, Then(x, SliceStep{{{}}, {"", "min(batch, 8)"}})));
  EXPECT_FALSE(HasRows(g, Then(x, ReshapeTo({"length", "batch"}))));

  TestGraph counted = g;
  const Use count =
      counted.Add(ArangeOptions{{0, "batch"}, {0, "batch + 1"}, {1}, DType::kFloat32}, {});
  const Use scaled = counted.Add(BinaryOptions{}, {x, count});
  EXPECT_FALSE(HasRows(counted, scaled));

  TestGraph square;
  const Use both = Named(square, {3, 3}, {"n", "n"});
  EXPECT_FALSE(HasRows(square, both));
}

TEST(ListOperands, AreFusedAndSplitByRows) {
  TestGraph g;
  const Use sums = g.Add(MatMulOptions{.a_zero_points_operand = 2},
                         {g.Input({3, 8}, DType::kUInt8), g.Weights({8, 5}, DType::kInt8),
                          g.Input({3}, DType::kUInt8)});
  const Use scales = g.Input(Store(Array(DType::kFloat32, {3}, {0.5, 2, 3})));
  g.Return(g.Add(DequantizeOptions{{.axis = 0, .scales_operand = 1}}, {sums, scales}));
  EXPECT_THAT(g.Steps(), ElementsAre("matmul"));
  g.ExpectSameBits();
  const std::optional<Rows> rows = Must(g.MakePlan()).FindRows();
  ASSERT_TRUE(rows.has_value());
  EXPECT_EQ(std::ranges::count(rows->by_row, true), 3);
  ExpectRowsAreIndependent(g, *rows);
}

TEST(ListOperands, FailTheRunByNodeIfAnEntryIsWrong) {
  TestGraph g;
  const Use x = g.Input({2}, DType::kInt32);
  const Use scales = g.Input(Store(Array(DType::kFloat32, {2}, {1, -1})));
  g.Return(g.Add(MapOptions{{DequantizeStage{.scales_operand = 1}}}, {x, scales}));
  EXPECT_EQ(
      g.Run(Must(g.MakePlan())).status(),
      absl::InvalidArgumentError("node \"n0\" (map): scale -1 must be finite and not negative"));
}

}  // namespace
}  // namespace tilewire::test
