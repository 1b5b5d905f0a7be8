// Makes and runs plans. Their descriptions are in explain.cc, and their rows in rows.cc.
#include "tilewire/engine/program/plan.h"

#include <chrono>
#include <iterator>
#include <utility>

#include "absl/strings/str_join.h"
#include "tilewire/engine/program/labels.h"
#include "tilewire/engine/program/planner.h"
#include "tilewire/engine/program/schedule.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The memory of one run.
struct Memory {
  std::byte* Writable(const Slot& slot) const {
    return slot.home == Slot::Home::kResult ? results[slot.place] : workspace + slot.place;
  }
  Operand Readable(const Slot& slot) const {
    return slot.home == Slot::Home::kInput ? inputs[slot.place] : Operand{Writable(slot)};
  }

  absl::Span<const Operand> inputs;
  absl::Span<std::byte* const> results;
  std::byte* workspace;
};

// A sum overflows in the step's first node, unless the step has several parts. A wrong entry may be
// in an operand of any of them.
absl::Status NameNode(const absl::Status& status, const Step& step, const Graph& graph) {
  const bool overflows = absl::IsOutOfRange(status);
  if (step.nodes.empty() || (!overflows && !absl::IsInvalidArgument(status))) return status;
  const bool is_first = overflows && step.bound.parts.empty();
  const auto nodes = absl::MakeConstSpan(step.nodes).first(is_first ? 1 : step.nodes.size());
  const auto append = [&](std::string* text, int node) { *text += Label(graph.nodes[node]); };
  return Annotate(status, absl::StrJoin(nodes, " or ", append));
}

absl::Status RunStep(const Schedule& schedule, const Step& step, const Memory& memory,
                     const Context& context) {
  TW_RETURN_IF_ERROR(context.CheckCancelled());
  absl::InlinedVector<Operand, 8> operands;
  for (const int slot : step.bound.operands) {
    const bool is_packed = std::ssize(operands) == step.planned->info().packed_operand;
    const Operand& operand = operands.emplace_back(memory.Readable(schedule.slots[slot]));
    if (operand.original != nullptr && !is_packed) operand.original->Keep();
  }
  absl::InlinedVector<std::byte*, 3> results;
  for (int result = 0; result < step.result_count(); ++result) {
    results.push_back(memory.Writable(schedule.slots[step.first_result + result]));
  }
  absl::Status status = step.planned->Run(operands, results, context);
  return status.ok() ? status : NameNode(status, step, *schedule.graph);
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(std::shared_ptr<const Graph> graph,
                                absl::Span<const TensorSpec> inputs,
                                absl::Span<const ResultLayout> layouts, const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(auto schedule, MakeSchedule(std::move(graph), inputs, layouts, cpu));
  return Plan(std::move(schedule));
}

int64_t Plan::MostBytes(const Graph& graph, int input_count) {
  return MostScheduleBytes(graph, input_count);
}

Plan::Plan(std::unique_ptr<const Schedule> schedule) : schedule_(std::move(schedule)) {}
Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

const PlanInfo& Plan::info() const { return schedule_->info; }

absl::Status Plan::Run(absl::Span<const Operand> inputs, absl::Span<std::byte* const> results,
                       const Context& context, absl::Span<double> step_seconds) const {
  const bool is_timed = !step_seconds.empty();
  if (std::ssize(inputs) != schedule_->input_count || results.size() != info().results.size() ||
      std::ssize(context.scratch) < info().workspace_bytes ||
      (is_timed && std::ssize(step_seconds) != info().steps)) {
    return Invalid("the plan takes ", schedule_->input_count, " inputs, ", info().results.size(),
                   " results, ", info().workspace_bytes, " bytes of workspace and ", info().steps,
                   " step times or none");
  }
  const Memory memory{inputs, results, context.scratch.data()};
  Context step_context = context;
  step_context.scratch = context.scratch.first(schedule_->scratch_bytes);

  using Clock = std::chrono::steady_clock;
  for (int step = 0; step < info().steps; ++step) {
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    TW_RETURN_IF_ERROR(RunStep(*schedule_, schedule_->steps[step], memory, step_context));
    if (is_timed) step_seconds[step] = std::chrono::duration<double>(Clock::now() - start).count();
  }
  return absl::OkStatus();
}

}  // namespace tilewire
