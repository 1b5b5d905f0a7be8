// What the planner fuses, lays out, reuses and refuses.
#include <gmock/gmock.h>

#include <algorithm>

#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string ErrorOf(const TestGraph& g) {
  const absl::Status status = g.MakePlan().status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

TestGraph Product(DimSpan a, DimSpan b, Use& result, DType dtype = DType::kFloat32) {
  TestGraph g;
  const Use left = g.Input(a, dtype);
  result = g.Add(MatMulOptions{}, {left, g.Weights(b, dtype)});
  return g;
}

TEST(Errors, NameTheOpAloneOrTheNode) {
  Use y;
  TestGraph g = Product({3, 4}, {5, 6}, y);
  g.Return(y);
  EXPECT_EQ(ErrorOf(g), "node \"n0\" (matmul): a is [3,4] but b is [5,6]; 4 ≠ 5");
  g.graph.nodes[0].name.clear();
  EXPECT_EQ(ErrorOf(g), "matmul: a is [3,4] but b is [5,6]; 4 ≠ 5");
}

TEST(Errors, NameTheOperandOrOutputOfABadStep) {
  Use y;
  TestGraph g = Product({3, 4}, {4, 6}, y);
  g.Return(Then(y, ReshapeStep{{7}}));
  EXPECT_THAT(ErrorOf(g), StartsWith("output \"y0\": reshape: "));
  g.graph.nodes[0].operands[1].steps.emplace_back(PermuteStep{{0, 0}});
  EXPECT_THAT(ErrorOf(g), StartsWith("node \"n0\" (matmul): b: permute: "));
}

TEST(Errors, NameANodeOfACycle) {
  TestGraph g;
  const Use first = g.Add(BinaryOptions{}, {g.Input({2}), {Value::Result(1)}});
  g.Return(g.Add(SoftmaxOptions{}, {first}));
  EXPECT_THAT(ErrorOf(g), StartsWith("node \"n1\" (softmax): is in a cycle"));
  EXPECT_FALSE(CheckGraph(g.graph, 1).ok());
}

TEST(Errors, CoverValuesAndOperandsThatAreNotThere) {
  const auto error = [](const Op& op, const std::vector<Use>& operands) {
    TestGraph g;
    g.Input({2});
    g.Return(g.Add(op, operands));
    return ErrorOf(g);
  };
  const Use x{Value::Input(0)};
  EXPECT_THAT(error(SoftmaxOptions{}, {{Value::Input(1)}}), HasSubstr("reads input 1"));
  EXPECT_THAT(error(SoftmaxOptions{}, {{Value::Result(4)}}), HasSubstr("reads node 4"));
  EXPECT_THAT(error(SoftmaxOptions{}, {{Value::Result(0, 1)}}), HasSubstr("reads result 1"));
  EXPECT_THAT(error(SoftmaxOptions{}, {x, x}), HasSubstr("has 2 operands"));
  EXPECT_THAT(error(ConcatOptions{}, {}), HasSubstr("has 0 operands"));
  EXPECT_THAT(error(MapOptions{{AddStage{3}}}, {x}), HasSubstr("names operand 3"));
  EXPECT_THAT(error(RequantizeOptions{}, {x}), HasSubstr("must hold int32"));
  EXPECT_EQ(ErrorOf({}), "the program has no outputs");
}

TEST(Errors, RefuseIntermediatesWhoseSizesAddUpBeyondCounting) {
  TestGraph g;
  const Use huge = Then(g.Input({1}, DType::kFloat64), ExpandStep{{kMaxElements}});
  std::vector<Use> parts;
  for (int i = 0; i < 5000; ++i) {
    parts.push_back(Then(g.Add(MaterializeOptions{}, {huge}), SliceStep{{{.stop = 1}}}));
  }
  g.Return(g.Add(ConcatOptions{}, parts));
  EXPECT_THAT(ErrorOf(g), HasSubstr("more than 2^60 bytes"));
}

TEST(Order, NodesMayComeInAnyOrderAndAtAnyDepth) {
  constexpr int kDepth = 20'000;
  TestGraph g;
  const Use x = g.Input(Store(Array(DType::kInt32, {3}, {1, 2, 3})));
  for (int i = 1; i < kDepth; ++i) g.Add(BinaryOptions{}, {{Value::Result(i)}, x});
  g.Add(MaterializeOptions{}, {x});
  g.Return({Value::Result(0)});
  const Plan plan = Must(g.MakePlan());
  EXPECT_THAT(Must(g.Run(plan))[0].Values(), ElementsAre(kDepth, 2 * kDepth, 3 * kDepth));
}

TEST(Order, UnneededNodesAreCheckedButNotRun) {
  Use y;
  TestGraph g = Product({3, 4}, {4, 6}, y);
  g.Add(SoftmaxOptions{}, {y});
  g.Return(g.Add(Activate(Activation::kRelu), {y}));
  EXPECT_THAT(g.Steps(), ElementsAre("matmul"));
  g.Add(SoftmaxOptions{.axis = 2}, {y});
  EXPECT_THAT(ErrorOf(g), StartsWith("node \"n3\" (softmax): "));
}

TEST(Fusion, AResidualBlockBecomesItsConvolutions) {
  TestGraph g;
  const Use x = g.Input({2, 8, 6, 5});
  Use y = g.Add(SameConv(), {x, g.Weights({8, 8, 3, 3})});
  y = g.Add(BinaryOptions{}, {g.Weights({8, 1, 1}), y});
  y = g.Add(Activate(Activation::kRelu), {y});
  y = g.Add(SameConv(), {y, g.Weights({8, 8, 3, 3})});
  const Use shortcut = g.Add(SameConv(), {x, g.Weights({8, 8, 1, 1})});
  y = g.Add(BinaryOptions{}, {y, shortcut});
  g.Return(g.Add(MapOptions{{ClampStage{0, 2}}}, {y}));

  const Plan plan = Must(g.MakePlan());
  const std::vector<StepDescription> steps = plan.DescribeSteps();
  ASSERT_EQ(steps.size(), 3);
  EXPECT_THAT(steps[0].nodes, ElementsAre("n0", "n1", "n2"));
  EXPECT_THAT(steps[2].nodes, ElementsAre("n3", "n5", "n6"));
  EXPECT_THAT(plan.Explain().text,
              AllOf(HasSubstr("stages: bias, relu"), HasSubstr("stages: add, clamp"),
                    HasSubstr("result: float32[2,8,6,5], strided [240,1,40,8], to workspace")));
  for (const Cpu& cpu : TestCpus()) g.ExpectSameBits(cpu);
}

TEST(Fusion, RequantizationJoinsAnIntegerProduct) {
  Use y;
  TestGraph g = Product({5, 40}, {40, 3}, y, DType::kInt8);
  const Use bias = g.Input(Store(Array(DType::kInt32, {3}, {-900, 0, 700})));
  const RequantizeStage scale{.scales = {0.001, 0.002, 0.004}, .zero_point = 3};
  g.Return(g.Add(RequantizeOptions{{{BiasStage{1}, scale, CastStage{DType::kInt8}}}}, {y, bias}));
  EXPECT_THAT(g.Steps(), ElementsAre("matmul"));
  g.ExpectSameBits();
}

TEST(Fusion, DequantizeAndQuantizeJoinAnIntegerProduct) {
  Use y;
  TestGraph g = Product({5, 40}, {40, 3}, y, DType::kUInt8);
  y = g.Add(DequantizeOptions{{.scales = {1e-6, 2e-6, 3e-6}}}, {y});
  y = g.Add(Activate(Activation::kGelu), {y});
  g.Return(g.Add(QuantizeOptions{DType::kUInt8, {{0.013}, {7}}}, {y}));
  EXPECT_THAT(g.Steps(), ElementsAre("matmul"));
  g.ExpectSameBits();
}

TEST(Fusion, AMapsBiasKeepsItsOwnAxis) {
  TestGraph g;
  const Use x = g.Input({1, 4, 4, 4});
  const Use y = g.Add(SameConv(), {x, g.Weights({4, 4, 1, 1})});
  g.Return(g.Add(MapOptions{{BiasStage{1}}}, {y, g.Weights({4})}));
  g.ExpectSameBits();
}

TEST(Fusion, StopsWhereAResultIsRoundedOrReadTwice) {
  Use y;
  TestGraph half = Product({5, 9}, {9, 7}, y, DType::kFloat16);
  half.Return(half.Add(Activate(Activation::kTanh), {y}));
  EXPECT_THAT(half.Steps(), ElementsAre("matmul", "map"));

  TestGraph shared = Product({5, 9}, {9, 7}, y);
  shared.Return(shared.Add(Activate(Activation::kTanh), {y}));
  shared.Return(y);
  EXPECT_THAT(shared.Steps(), ElementsAre("matmul", "map"));
  shared.ExpectSameBits();
}

TEST(Fusion, ClampsBeforeRoundingOnlyToBoundsThatTheTypeHolds) {
  const std::pair<Stage, size_t> steps_with[] = {{ActivateStage{Activation::kRelu}, 1},
                                                 {ClampStage{-1, 6}, 1},
                                                 {ClampStage{0, 0.3}, 2},
                                                 {ClampStage{-0.0, 1}, 2}};
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (const auto& [stage, steps] : steps_with) {
      Use y;
      TestGraph g = Product({25, 9}, {9, 37}, y, dtype);
      g.Return(g.Add(MapOptions{{stage}}, {y}));
      EXPECT_EQ(g.Steps().size(), steps);
      g.ExpectSameBits();
    }
  }
}

TEST(Fusion, StartsANewStepWhenAPipelineIsFull) {
  Use y;
  TestGraph g = Product({5, 9}, {9, 7}, y);
  for (int i = 0; i <= kMaxStages; ++i) y = g.Add(MapOptions{{ScaleStage{1.1}}}, {y});
  g.Return(y);
  EXPECT_THAT(g.Steps(), ElementsAre("matmul", "map"));
  g.ExpectSameBits();
}

TEST(Fusion, TopKTakesAProductsScoresWithoutStoringThem) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kFloat64, DType::kInt8}) {
    TestGraph g;
    const Use queries = g.Input({2, 3, 2}, dtype);  // So shallow that narrow types give ties.
    const Use vectors = Then(g.Weights({3000, 2}, dtype), PermuteStep{{1, 0}});
    const TopKOptions top_k{.k = 7, .smallest = dtype == DType::kFloat64};
    const Use best = g.Add(top_k, {g.Add(MatMulOptions{}, {queries, vectors})});
    g.Return(Result(best, 1));
    g.Return(best);
    EXPECT_THAT(g.Steps(), ElementsAre("matmul_top_k"));
    for (const Cpu& cpu : TestCpus()) g.ExpectSameBits(cpu);
  }
}

TEST(Fusion, TopKOfABiasedProductMergesWhatEachThreadFound) {
  Use y;
  TestGraph g = Product({9, 24}, {24, 6000}, y);
  y = g.Add(BinaryOptions{}, {y, g.Weights({6000})});
  g.Return(Result(g.Add(TopKOptions{.k = 20}, {y}), 1));
  const Plan plan = Must(g.MakePlan());
  EXPECT_EQ(plan.info().steps, 1);
  EXPECT_GT(plan.info().threads, 1);
  g.ExpectSameBits();
}

TEST(Fusion, TopKsWorkspaceDoesNotGrowWithTheScores) {
  const auto plan = [](int64_t rows, const TopKOptions& top_k) {
    TestGraph g;
    const Use queries = g.Input({16, 8});
    const Use vectors = Then(g.Weights({8, 1}), ExpandStep{{8, rows}});
    g.Return(g.Add(top_k, {g.Add(MatMulOptions{}, {queries, vectors})}));
    return Must(g.MakePlan()).info();
  };
  EXPECT_LT(plan(100'000'000, {.k = 10}).workspace_bytes, 4 << 20);
  EXPECT_EQ(plan(1000, {.k = 1000}).steps, 2);
  EXPECT_EQ(plan(1000, {.k = 0}).steps, 2);
  EXPECT_EQ(plan(1000, {.k = 1, .axis = 0}).steps, 2);
}

TEST(Outputs, AreWrittenInPlaceUnlessTheyAreViews) {
  Use y;
  TestGraph g = Product({4, 9}, {9, 6}, y);
  g.Return(Then(y, ReshapeStep{{2, -1}}));
  EXPECT_THAT(g.Steps(), ElementsAre("matmul"));
  g.Return(Then(y, PermuteStep{{1, 0}}));
  g.Return({Value::Input(0)});
  EXPECT_THAT(g.Steps(), ElementsAre("matmul", "materialize", "materialize"));
  g.ExpectSameBits();
}

TEST(Layouts, AFlattenedImageStaysRowMajor) {
  TestGraph g;
  const Use x = g.Input({2, 3, 4, 4});
  const Use y = g.Add(SameConv(), {x, g.Weights({5, 3, 3, 3})});
  g.Return(g.Add(MatMulOptions{}, {Then(y, ReshapeStep{{-1, 80}}), g.Weights({80, 3})}));
  const Explanation explanation = Must(g.MakePlan()).Explain();
  ASSERT_EQ(explanation.views.size(), 4);
  EXPECT_EQ(explanation.views[2].operand, "n1.a");
  EXPECT_EQ(explanation.views[2].kind, ViewKind::kContiguous);
  EXPECT_THAT(explanation.views[2].index_expression, HasSubstr("index"));
}

TEST(Workspace, DoesNotGrowWithTheLengthOfAChain) {
  const auto workspace = [](int length) {
    TestGraph g;
    Use y = g.Input({64, 64});
    for (int i = 0; i < length; ++i) y = g.Add(SoftmaxOptions{}, {y});
    g.Return(y);
    return Must(g.MakePlan()).info().workspace_bytes;
  };
  EXPECT_EQ(workspace(50), workspace(1) + 2 * 64 * 64 * 4);
}

// Whether op(x, w) + residual saves the residual's memory. It must change no bit.
bool OverwritesResidual(const Op& op, DimSpan x_shape, DimSpan w_shape) {
  TestGraph g;
  const Use x = g.Input(x_shape);
  const Use w = g.Weights(w_shape);
  const Use residual = g.Add(op, {x, w});
  const Use sum = g.Add(BinaryOptions{}, {g.Add(op, {x, w}), residual});
  g.Return(g.Add(MaterializeOptions{}, {sum}));
  TestGraph apart = g;
  apart.Return(Then(residual, FlipStep{{0}}));
  return std::ranges::count_if(TestCpus(), [&](const Cpu& cpu) {
           const Plan plan = Must(g.MakePlan(cpu));
           const Plan control = Must(apart.MakePlan(cpu));
           EXPECT_TRUE(SameBits(Must(g.Run(plan))[0], Must(apart.Run(control))[0]));
           return plan.info().workspace_bytes < control.info().workspace_bytes;
         }) > 0;
}

TEST(Workspace, AProductWritesOverItsSpentResidual) {
  EXPECT_TRUE(OverwritesResidual(MatMulOptions{}, {13, 530}, {530, 37}));
  EXPECT_TRUE(OverwritesResidual(MatMulOptions{}, {2, 530}, {530, 70}));
  EXPECT_TRUE(OverwritesResidual(SameConv(), {2, 5, 9, 7}, {19, 5, 3, 3}));
  for (int64_t size = 1; size < 20; size += 2) {
    EXPECT_TRUE(OverwritesResidual(SameConv(), {1, 6, size, 3}, {4 * size + 1, 6, 1, 1}));
  }
  // A depthwise kernel computes some positions twice.
  EXPECT_FALSE(OverwritesResidual(ConvOptions{.groups = 19}, {2, 19, 9, 7}, {19, 1, 3, 3}));
}

TEST(Run, TimesEachStepAndChecksWhatItIsGiven) {
  TestGraph g;
  g.Return(g.Add(SoftmaxOptions{}, {g.Add(SoftmaxOptions{}, {g.Input({64, 64})})}));
  const Plan plan = Must(g.MakePlan());
  const Buffer workspace = Must(Buffer::Allocate(plan.info().workspace_bytes));
  const Buffer result = Must(Buffer::Allocate(plan.info().results[0].bytes));
  const Operand input{g.inputs[0].storage.data()};
  std::vector<double> seconds(2, -1);
  const Context context{.scratch = workspace.span()};
  EXPECT_TRUE(plan.Run({input}, {result.data()}, context, absl::MakeSpan(seconds)).ok());
  EXPECT_THAT(seconds, Each(Gt(0)));
  EXPECT_TRUE(absl::IsInvalidArgument(plan.Run({input}, {result.data()}, Context())));
  EXPECT_TRUE(absl::IsInvalidArgument(plan.Run({}, {result.data()}, context)));
}

TEST(Run, StopsWhenCancelled) {
  struct Cancelled : Cancellation {
    absl::Status Check() const override { return absl::CancelledError("gone"); }
  } cancelled;
  Use y;
  TestGraph g = Product({4, 9}, {9, 6}, y);
  g.Return(y);
  EXPECT_EQ(g.Run(Must(g.MakePlan()), &cancelled).status(), absl::CancelledError("gone"));
}

TEST(Run, NamesTheNodeThatOverflows) {
  TestGraph g;
  const Use x = g.Input(Store(Array(DType::kUInt8, {40'000}, {255})));
  g.Return(g.Add(MatMulOptions{}, {x, x}));
  const absl::Status status = g.Run(Must(g.MakePlan())).status();
  EXPECT_TRUE(absl::IsOutOfRange(status));
  EXPECT_THAT(std::string(status.message()), StartsWith("node \"n0\" (matmul): "));
}

}  // namespace
}  // namespace tilewire::test
