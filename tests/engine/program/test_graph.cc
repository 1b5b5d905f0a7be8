// A plan is run as an operator, so that it gets the same hostile memory as any other.
#include "tilewire/tests/engine/program/test_graph.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "tilewire/engine/ops/common/ask_op.h"

namespace tilewire::test {
namespace {

class PlanAsOperator final : public Operator {
 public:
  explicit PlanAsOperator(const Plan& plan)
      : plan_(plan),
        info_{.results = plan.info().results, .scratch_bytes = plan.info().workspace_bytes} {}

  const OperatorInfo& info() const override { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override {
    return plan_.Run(operands, results, context);
  }

 private:
  const Plan& plan_;
  OperatorInfo info_;
};

}  // namespace

Use Then(Use use, const ViewStep& step) {
  use.steps.push_back(step);
  return use;
}

Use Result(const Use& use, int index) { return {Value::Result(use.value.node, index)}; }

Use TestGraph::Input(Stored tensor) {
  inputs.push_back(std::move(tensor));
  return {Value::Input(static_cast<int>(inputs.size()) - 1)};
}

Use TestGraph::Input(DimSpan shape, DType dtype) {
  return Input(Store(RandomArray(random, dtype, shape)));
}

Use TestGraph::Weights(DimSpan shape, DType dtype) {
  return Input(test::Resident(Store(RandomArray(random, dtype, shape))));
}

Use TestGraph::Add(Op op, const std::vector<Use>& operands) {
  const int index = static_cast<int>(graph.nodes.size());
  graph.nodes.push_back(
      {absl::StrCat("n", index), std::move(op), {operands.begin(), operands.end()}});
  return {Value::Result(index)};
}

void TestGraph::Return(const Use& use) {
  graph.outputs.push_back({absl::StrCat("y", graph.outputs.size()), use});
}

absl::StatusOr<Plan> TestGraph::MakePlan(const Cpu& cpu) const {
  return Plan::Make(std::make_shared<Graph>(graph), SpecsOf(inputs), layouts, cpu);
}

std::vector<std::string> TestGraph::Steps() const {
  std::vector<std::string> ops;
  for (const StepDescription& step : Must(MakePlan()).DescribeSteps()) ops.emplace_back(step.op);
  return ops;
}

absl::StatusOr<std::vector<Array>> TestGraph::Run(const Plan& plan,
                                                  const Cancellation* cancellation) const {
  return RunAll(PlanAsOperator(plan), inputs, cancellation);
}

std::vector<Array> TestGraph::RunNodeByNode() const {
  std::vector<std::vector<Array>> results;
  const auto read = [&](const Use& use) {
    const auto [node, index] = use.value;
    Stored tensor = use.value.is_input() ? inputs[index] : Store(results[node][index]);
    for (const ViewStep& step : use.steps) tensor = Apply(tensor, step);
    return Load(tensor);
  };
  for (const Node& node : graph.nodes) {
    std::vector<Stored> operands;
    for (const Use& use : node.operands) operands.push_back(Store(read(use)));
    const auto op = Must(PlanOp(node.op, SpecsOf(operands), RowMajorLayout{}, Cpu()));
    results.push_back(Must(RunAll(*op, operands)));
  }
  std::vector<Array> outputs;
  for (const Output& output : graph.outputs) outputs.push_back(read(output.use));
  return outputs;
}

void TestGraph::ExpectSameBits(const Cpu& cpu) const {
  const Plan plan = Must(MakePlan(cpu));
  const std::vector<Array> actual = Must(Run(plan));
  const std::vector<Array> expected = RunNodeByNode();
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(SameBits(actual[i], expected[i])) << "output " << i << " of\n"
                                                  << plan.Explain().text;
  }
}

void ExpectRowsAreIndependent(const TestGraph& whole, const Rows& rows) {
  const std::vector<Array> together = Must(whole.Run(Must(whole.MakePlan())));
  for (const Range range : {Range{.stop = 1}, Range{.start = 1}}) {
    if (range.start >= rows.count) continue;
    const SliceStep slice{{range}};
    TestGraph part = whole;
    part.layouts.clear();
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      if (rows.by_row[i]) part.inputs[i] = Apply(part.inputs[i], slice);
    }
    const std::vector<Array> alone = Must(part.Run(Must(part.MakePlan())));
    for (size_t i = 0; i < together.size(); ++i) {
      EXPECT_TRUE(SameBits(alone[i], Load(Apply(Store(together[i]), slice)))) << "output " << i;
    }
  }
}

}  // namespace tilewire::test
