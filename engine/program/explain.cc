// Describes a plan, for programs and for people.
#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/program/labels.h"
#include "tilewire/engine/program/plan.h"
#include "tilewire/engine/program/schedule.h"
#include "tilewire/engine/tensor/index_expression.h"

namespace tilewire {
namespace {

void AppendStage(std::string* text, const Stage& stage) {
  const auto* activate = std::get_if<ActivateStage>(&stage);
  absl::StrAppend(text, activate != nullptr ? Name(activate->function) : Name(stage));
}

std::string Count(int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Describe(const TensorSpec& spec) {
  std::string text = absl::StrCat(Name(spec.dtype), ToString(spec.shape()), ", ",
                                  spec.resident ? "resident, " : "", Name(spec.view.kind()));
  if (spec.view.kind() == ViewKind::kStrided) {
    absl::StrAppend(&text, " ", ToString(spec.view.strides()));
  }
  return text;
}

std::string Whereabouts(const Slot& slot, const Graph& graph) {
  if (slot.home == Slot::Home::kWorkspace) return absl::StrCat("workspace + ", slot.place);
  if (slot.home == Slot::Home::kResult) return Label(graph.outputs[slot.place]);
  return InputLabel(graph, slot.place);
}

const char* NameOf(const BoundOp& bound) {
  if (bound.consumer == nullptr) return Name(*bound.op);
  return Ask(*bound.consumer, [](const auto& op, auto&) { return op.name_after_product; });
}

StepDescription Describe(const Step& step, const Graph& graph) {
  StepDescription description{.op = NameOf(step.bound),
                              .algorithm = step.planned->info().algorithm,
                              .operations = step.planned->info().operations};
  for (const int node : step.nodes) {
    if (!graph.nodes[node].name.empty()) description.nodes.push_back(graph.nodes[node].name);
  }
  return description;
}

// What comes before the names of the step's operands.
std::string Prefix(const Step& step, const Schedule& schedule) {
  const Graph& graph = *schedule.graph;
  const std::string& name = step.nodes.empty()
                                ? graph.outputs[schedule.slots[step.first_result].place].name
                                : graph.nodes[step.nodes.front()].name;
  return name.empty() ? name : name + ".";
}

void ExplainOp(const BoundOp& bound, const std::string& prefix, const char* indent,
               const Schedule& schedule, Explanation& explanation) {
  std::string& text = explanation.text;
  for (int operand = 0; operand < std::ssize(bound.specs); ++operand) {
    const TensorSpec& spec = bound.specs[operand];
    const std::string name = OperandName(*bound.op, operand);
    const ViewDescription& view = explanation.views.emplace_back(
        ViewDescription{prefix + name, spec.view.kind(), IndexExpression(spec.view)});
    absl::StrAppend(&text, indent, name, ": ", Describe(spec), ", from ",
                    Whereabouts(schedule.slots[bound.operands[operand]], *schedule.graph), "\n");
    if (spec.view.is_strided()) continue;
    for (const auto line : absl::StrSplit(view.index_expression, '\n', absl::SkipEmpty())) {
      absl::StrAppend(&text, indent, "   ", line, "\n");
    }
  }
  if (const auto* stages = StagesOf(*bound.op); stages != nullptr && !stages->empty()) {
    absl::StrAppend(&text, indent, "stages: ", absl::StrJoin(*stages, ", ", AppendStage), "\n");
  }
}

void ExplainStep(const Step& step, const Schedule& schedule, Explanation& explanation) {
  std::string& text = explanation.text;
  const StepDescription description = Describe(step, *schedule.graph);
  const OperatorInfo& info = step.planned->info();
  absl::StrAppend(&text, description.op);
  if (!description.nodes.empty()) {
    absl::StrAppend(&text, " (", absl::StrJoin(description.nodes, ", "), ")");
  }
  absl::StrAppend(&text, ": ", info.algorithm, ", ", Count(info.operations, "operation"), ", ",
                  Count(info.threads, "thread"), ", ", Count(info.scratch_bytes, "byte"),
                  " of scratch\n");
  const std::string prefix = Prefix(step, schedule);
  if (step.bound.parts.empty()) ExplainOp(step.bound, prefix, "   ", schedule, explanation);
  for (size_t index = 0; index < step.bound.parts.size(); ++index) {
    const BoundOp& part = step.bound.parts[index];
    const std::string name = absl::StrCat("parts[", index, "]");
    absl::StrAppend(&text, "   ", name, ": ", Name(*part.op), "\n");
    ExplainOp(part, prefix + name + ".", "      ", schedule, explanation);
  }
  for (int result = 0; result < step.result_count(); ++result) {
    const Slot& slot = schedule.slots[step.first_result + result];
    absl::StrAppend(&text, "   result: ", Describe(slot.spec), ", to ",
                    Whereabouts(slot, *schedule.graph), "\n");
  }
}

}  // namespace

std::vector<StepDescription> Plan::DescribeSteps() const {
  std::vector<StepDescription> descriptions;
  descriptions.reserve(schedule_->steps.size());
  for (const Step& step : schedule_->steps) {
    descriptions.push_back(Describe(step, *schedule_->graph));
  }
  return descriptions;
}

Explanation Plan::Explain() const {
  Explanation explanation;
  explanation.text =
      absl::StrCat(Count(info().steps, "step"), ", ", Count(info().operations, "operation"), ", ",
                   Count(info().workspace_bytes, "byte"), " of workspace\n");
  for (const NamedLength& named : schedule_->lengths) {
    absl::StrAppend(&explanation.text, std::string(named.name), " = ", named.value.length, "\n");
  }
  for (int step = 0; step < info().steps; ++step) {
    absl::StrAppend(&explanation.text, step + 1, ". ");
    ExplainStep(schedule_->steps[step], *schedule_, explanation);
  }
  return explanation;
}

}  // namespace tilewire
