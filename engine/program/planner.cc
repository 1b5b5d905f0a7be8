// Plans a graph in one pass over the nodes in order. Each is planned alone, which checks it and
// gives its results' specs, and is then offered to the step that makes its operand.
#include "tilewire/engine/program/planner.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/program/fusion.h"
#include "tilewire/engine/program/joins.h"
#include "tilewire/engine/program/labels.h"
#include "tilewire/engine/program/lengths.h"
#include "tilewire/engine/program/narrowing.h"
#include "tilewire/engine/program/order.h"
#include "tilewire/engine/program/workspace.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// What an operator holds, by a generous guess.
constexpr int64_t kOperatorBytes = 4096;

int64_t ScheduleBytes(int64_t operators, int64_t operands, int64_t steps, int64_t slots) {
  // An operator holds its operands' views too.
  return operators * kOperatorBytes + 2 * operands * int64_t{sizeof(TensorSpec)} +
         steps * int64_t{sizeof(Step)} + slots * int64_t{sizeof(Slot)};
}

// Returns the op's phases, but no more than one past the limit, so that sums cannot overflow.
int64_t PhasesOf(const Op& op, int rank) {
  const auto phases = [&](const auto& definition, const auto& options) -> int64_t {
    return definition.phases == nullptr ? 0 : definition.phases(options, rank);
  };
  return std::min(Ask(op, phases), kMaxPhases + 1);
}

ResultLayout PreferredLayout(const BoundOp& bound) {
  return Ask(*bound.op, [&](const auto& definition, const auto& options) {
    if (definition.preferred_layout == nullptr) return ResultLayout();
    return definition.preferred_layout(options, bound.specs);
  });
}

// Whether `op` can write the output `use` in `layout` itself, which saves a copy.
bool CanWriteOutput(const Op& op, const Use& use, const ResultLayout& layout) {
  if (std::holds_alternative<RowMajorLayout>(layout)) {
    return std::ranges::all_of(
        use.steps, [](const ViewStep& step) { return std::holds_alternative<ReshapeStep>(step); });
  }
  return use.steps.empty() && use.value.index == 0 && AcceptsLayout(op, layout);
}

class Planner {
 public:
  // `graph` is the schedule's, or differs from it only in its view steps.
  Planner(Schedule& schedule, const Graph& graph, absl::Span<const ResultLayout> layouts,
          const Cpu& cpu)
      : schedule_(schedule), graph_(graph), layouts_(layouts), cpu_(cpu) {}

  absl::Status Run(absl::Span<const TensorSpec> inputs) {
    MakeSlots(inputs);
    FindReaders();
    BindOutputs();
    schedule_.steps.reserve(graph_.nodes.size() + graph_.outputs.size());
    for (const int node : schedule_.order) {
      const absl::Status status = AddNode(node);
      if (!status.ok()) return Annotate(status, Label(graph_.nodes[node]));
    }
    for (int output = 0; output < std::ssize(graph_.outputs); ++output) {
      const absl::Status status = AddOutput(output);
      if (!status.ok()) return Annotate(status, Label(graph_.outputs[output]));
    }
    std::erase_if(schedule_.steps, [](const Step& step) { return step.planned == nullptr; });
    TW_RETURN_IF_ERROR(LayOutWorkspace(schedule_));
    Summarize();
    return absl::OkStatus();
  }

 private:
  // Who makes and who reads a slot.
  struct Flow {
    int step = -1;
    // Outputs, and operands of the nodes that outputs depend on.
    absl::InlinedVector<const Use*, 2> readers;
  };

  void MakeSlots(absl::Span<const TensorSpec> inputs) {
    int count = static_cast<int>(inputs.size());
    for (const Node& node : graph_.nodes) {
      schedule_.first_result.push_back(count);
      count += ResultCount(node.op);
    }
    schedule_.slots.reserve(count + graph_.outputs.size());
    for (const TensorSpec& spec : inputs) {
      const int64_t index = std::ssize(schedule_.slots);
      schedule_.slots.push_back({.spec = spec, .home = Slot::Home::kInput, .place = index});
    }
    schedule_.slots.resize(count);
    flows_.resize(count);
  }

  void FindReaders() {
    const auto note = [&](const Use& use) {
      flows_[schedule_.SlotOf(use.value)].readers.push_back(&use);
    };
    for (const Output& output : graph_.outputs) note(output.use);
    for (auto node = schedule_.order.rbegin(); node != schedule_.order.rend(); ++node) {
      if (NeededResults(*node) > 0) std::ranges::for_each(graph_.nodes[*node].operands, note);
    }
  }

  // One more than the index of the node's last result that is read.
  int NeededResults(int node) const {
    int count = ResultCount(graph_.nodes[node].op);
    while (count > 0 && flows_[schedule_.first_result[node] + count - 1].readers.empty()) --count;
    return count;
  }

  ResultLayout OutputLayout(int64_t output) const {
    return layouts_.empty() ? ResultLayout() : layouts_[output];
  }

  // Lets nodes write straight into the caller's results.
  void BindOutputs() {
    for (int output = 0; output < std::ssize(graph_.outputs); ++output) {
      const Use& use = graph_.outputs[output].use;
      Slot& slot = schedule_.slots[schedule_.SlotOf(use.value)];
      if (slot.home != Slot::Home::kWorkspace) continue;
      if (!CanWriteOutput(graph_.nodes[use.value.node].op, use, OutputLayout(output))) continue;
      slot.home = Slot::Home::kResult;
      slot.place = output;
    }
  }

  absl::Status AddOperand(const Use& use, BoundOp& bound) const {
    const int slot = schedule_.SlotOf(use.value);
    bound.operands.push_back(slot);
    TensorSpec& spec = bound.specs.emplace_back(schedule_.slots[slot].spec);
    for (const ViewStep& step : use.steps) {
      TW_ASSIGN_OR_RETURN(spec.view, spec.view.Apply(step, schedule_.lengths));
    }
    return CheckSpec(spec);
  }

  absl::Status SetOp(const Op& op, BoundOp& bound) const {
    bound.op = &op;
    if (FormulaFields(op).empty()) return absl::OkStatus();
    bound.changed_op = std::make_shared<Op>(op);
    bound.op = bound.changed_op.get();
    for (const Field& field : FormulaFields(*bound.op)) {
      LengthOption& option = *std::get<LengthOption*>(field.target);
      TW_ASSIGN_OR_RETURN(
          const FormulaValue value,
          Annotate(EvaluateFormula(option.formula, {schedule_.lengths}), field.name));
      option = {value.length};
    }
    return absl::OkStatus();
  }

  absl::Status AddNode(int index) {
    const Node& node = graph_.nodes[index];
    Step step{.nodes = {index}, .first_result = schedule_.first_result[index]};
    TW_RETURN_IF_ERROR(SetOp(schedule_.graph->nodes[index].op, step.bound));
    for (int operand = 0; operand < std::ssize(node.operands); ++operand) {
      const absl::Status status = AddOperand(node.operands[operand], step.bound);
      if (!status.ok()) return Annotate(status, OperandName(node.op, operand));
    }
    TW_ASSIGN_OR_RETURN(const ResultLayout layout, PlanInBestLayout(step));
    TW_RETURN_IF_ERROR(CountPhases(step.bound));
    const bool needed = NeededResults(index) > 0;
    RecordResults(step);
    if (needed) {
      if (!AbsorbParts(step, layout)) FuseWithProducer(step, layout);
      Append(std::move(step));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ResultLayout> PlanInBestLayout(Step& step) const {
    const Slot& slot = schedule_.slots[step.first_result];
    const bool is_output = slot.home == Slot::Home::kResult;
    ResultLayout layout = is_output ? OutputLayout(slot.place) : PreferredLayout(step.bound);
    TW_ASSIGN_OR_RETURN(step.planned, PlanBound(step.bound, layout));
    if (is_output || std::holds_alternative<RowMajorLayout>(layout)) return layout;
    const View& view = step.planned->info().results[0].tensor.view;
    const auto& readers = flows_[step.first_result].readers;
    if (SuitsReaders(view, readers) || !SuitsReaders(View(view.shape()), readers)) return layout;
    TW_ASSIGN_OR_RETURN(step.planned, PlanBound(step.bound, RowMajorLayout{}));
    return ResultLayout();
  }

  // Returns false if a reader's reshape cannot be folded into the view's strides.
  bool SuitsReaders(const View& view, absl::Span<const Use* const> readers) const {
    return std::ranges::all_of(readers, [&](const Use* use) {
      absl::StatusOr<View> seen = view;
      for (const ViewStep& step : use->steps) {
        seen = seen->Apply(step, schedule_.lengths);
        if (!seen.ok()) return true;  // Planning the reader reports the error.
      }
      return seen->kind() != ViewKind::kReshaped;
    });
  }

  OperatorOr PlanBound(const BoundOp& bound, const ResultLayout& layout) const {
    if (bound.consumer == nullptr) return PlanOp(*bound.op, bound.specs, layout, cpu_);
    TW_ASSIGN_OR_RETURN(auto product, bound.parts.empty()
                                          ? PlanBlockwiseOp(*bound.op, bound.specs, cpu_)
                                          : PlanJoinOfProducts(bound, cpu_));
    return Ask(*bound.consumer, [&](const auto& definition, const auto& options) {
      return definition.plan_after_product(std::move(product), options, cpu_);
    });
  }

  // Each phase is an operator of its own, so without a bound a small graph could make a huge plan.
  absl::Status CountPhases(const BoundOp& bound) {
    phases_ += PhasesOf(*bound.op, bound.specs.empty() ? 0 : bound.specs[0].rank());
    if (phases_ <= kMaxPhases) return absl::OkStatus();
    return Invalid("it brings the program to ", phases_, " phases; the limit is ", kMaxPhases);
  }

  void RecordResults(const Step& step) {
    int slot = step.first_result;
    for (const ResultSpec& result : step.planned->info().results) {
      schedule_.slots[slot].spec = result.tensor;
      schedule_.slots[slot++].bytes = result.bytes;
    }
  }

  void Append(Step step) {
    flows_[step.first_result].step = static_cast<int>(schedule_.steps.size());
    schedule_.steps.push_back(std::move(step));
  }

  // The step whose first result the operand reads, if nothing else reads any of its results.
  Step* SoleProducer(const Step& step, int operand) {
    const Flow& flow = flows_[step.bound.operands[operand]];
    if (flow.step < 0 || flow.readers.size() != 1) return nullptr;
    Step& producer = schedule_.steps[flow.step];
    return NeededResults(producer.nodes.back()) == 1 ? &producer : nullptr;
  }

  absl::Span<const ViewStep> StepsTo(const Step& step, int operand) const {
    return graph_.nodes[step.nodes.back()].operands[operand].steps;
  }

  // The ops are the judges of what they can run: a fusion that they refuse is not made.
  bool Replace(Step& step, BoundOp fused, const ResultLayout& layout) const {
    const ResultSpec& wanted = step.planned->info().results[0];
    const bool is_join = !fused.parts.empty() && fused.consumer == nullptr;
    OperatorOr planned = is_join ? PlanJoin(fused, wanted, cpu_) : PlanBound(fused, layout);
    if (!planned.ok()) return false;
    const TensorSpec& given = (*planned)->info().results[0].tensor;
    if (given.dtype != wanted.tensor.dtype || given.shape() != wanted.tensor.shape()) return false;
    step.bound = std::move(fused);
    step.planned = *std::move(planned);
    return true;
  }

  // A fused step takes the reader's place in the order, where all of its operands are ready.
  static void TakeOver(Step& step, Step& producer) {
    step.nodes.insert(step.nodes.end() - 1, producer.nodes.begin(), producer.nodes.end());
    producer = Step();
  }

  void FuseWithProducer(Step& step, const ResultLayout& layout) {
    const Dims& shape = schedule_.slots[step.first_result].spec.shape();
    const int needed = NeededResults(step.nodes[0]);
    for (int operand = 0; operand < std::ssize(step.bound.operands); ++operand) {
      Step* producer = SoleProducer(step, operand);
      if (producer == nullptr) continue;
      const Reader reader = {step.bound, operand, StepsTo(step, operand), shape, needed};
      for (BoundOp& fused : Fusions(producer->bound, reader)) {
        if (Replace(step, std::move(fused), layout)) return TakeOver(step, *producer);
      }
    }
  }

  // A part waits for its join, and its operands with it, so they must not be much larger than it.
  bool CanBePart(const Step& producer) const {
    constexpr int64_t kMostGrowth = 4;
    const BoundOp& bound = producer.bound;
    int64_t held = 0;
    for (const int operand : bound.operands) {
      const Slot& slot = schedule_.slots[operand];
      if (slot.home == Slot::Home::kWorkspace) held = std::max(held, slot.bytes);
    }
    return bound.parts.empty() && bound.consumer == nullptr && producer.result_count() == 1 &&
           held <= kMostGrowth * schedule_.slots[producer.first_result].bytes;
  }

  // If the step is a join, has the ops that make its operands write them in their places.
  bool AbsorbParts(Step& step, const ResultLayout& layout) {
    const std::optional<int> axis =
        JoinAxis(*step.bound.op, schedule_.slots[step.first_result].spec.rank());
    if (!axis) return false;
    BoundOp spelled = WithParts(step.bound, *axis);
    std::vector<Step*> absorbed;
    for (int operand = 0; operand < std::ssize(spelled.parts); ++operand) {
      Step* producer = SoleProducer(step, operand);
      if (producer == nullptr || !StepsTo(step, operand).empty() || !CanBePart(*producer)) continue;
      spelled.parts[operand] = producer->bound;
      absorbed.push_back(producer);
    }
    if (absorbed.empty()) return false;
    std::optional<BoundOp> join = Join(std::move(spelled.parts), spelled.part_lengths, *axis);
    if (!join || !Replace(step, *std::move(join), layout)) return false;
    for (Step* producer : absorbed) TakeOver(step, *producer);
    return true;
  }

  absl::Status AddOutput(int output) {
    const Use& use = graph_.outputs[output].use;
    const int source = schedule_.SlotOf(use.value);
    const Slot& slot = schedule_.slots[source];
    const bool is_written = slot.home == Slot::Home::kResult && slot.place == output;
    if (is_written && use.steps.empty()) {
      const Step& step = schedule_.steps[flows_[source - use.value.index].step];
      schedule_.info.results.push_back(step.planned->info().results[use.value.index]);
      return absl::OkStatus();
    }
    Step copy{.first_result = static_cast<int>(schedule_.slots.size())};
    copy.bound.op = &CopyOp();
    TW_RETURN_IF_ERROR(AddOperand(use, copy.bound));
    TW_ASSIGN_OR_RETURN(copy.planned, PlanBound(copy.bound, OutputLayout(output)));
    const ResultSpec& result = schedule_.info.results.emplace_back(copy.planned->info().results[0]);
    // The output is only reshaped, so the bytes are already right.
    if (is_written) return absl::OkStatus();
    schedule_.slots.push_back({result.tensor, result.bytes, Slot::Home::kResult, output});
    schedule_.steps.push_back(std::move(copy));
    return absl::OkStatus();
  }

  void Summarize() {
    PlanInfo& info = schedule_.info;
    int64_t most = -1;
    int64_t operands = 0;
    int64_t parts = 0;
    for (const Step& step : schedule_.steps) {
      const OperatorInfo& own = step.planned->info();
      info.operations +=
          std::min(own.operations, std::numeric_limits<int64_t>::max() - info.operations);
      info.threads = std::max(info.threads, own.threads);
      if (own.operations > most) {
        most = own.operations;
        info.algorithm = own.algorithm;
      }
      operands += std::ssize(step.bound.specs) * (step.bound.parts.empty() ? 1 : 2);
      parts += std::ssize(step.bound.parts);
    }
    info.steps = static_cast<int>(schedule_.steps.size());
    info.own_bytes = ScheduleBytes(info.steps + phases_ + parts, operands,
                                   static_cast<int64_t>(schedule_.steps.capacity()),
                                   static_cast<int64_t>(schedule_.slots.capacity()));
  }

  Schedule& schedule_;
  const Graph& graph_;
  absl::Span<const ResultLayout> layouts_;
  const Cpu& cpu_;
  absl::InlinedVector<Flow, 8> flows_;  // There is one flow for each slot.
  int64_t phases_ = 0;
};

// A slice that has moved may keep two ops from fusing, so it must save more than a few operations.
std::unique_ptr<Schedule> NarrowIfThatPays(std::unique_ptr<Schedule> whole,
                                           absl::Span<const TensorSpec> inputs,
                                           absl::Span<const ResultLayout> layouts, const Cpu& cpu) {
  constexpr int64_t kLeastSavingOneIn = 64;
  const std::optional<Graph> graph = Narrowed(*whole);
  if (!graph) return whole;
  auto narrow = std::make_unique<Schedule>(
      Schedule{whole->graph, whole->input_count, whole->lengths, whole->order});
  const int64_t operations = whole->info.operations;
  if (!Planner(*narrow, *graph, layouts, cpu).Run(inputs).ok() ||
      operations - narrow->info.operations <= operations / kLeastSavingOneIn) {
    return whole;
  }
  whole->steps = std::vector<Step>();
  narrow->info.own_bytes += ScheduleBytes(0, 0, 0, static_cast<int64_t>(whole->slots.capacity()));
  narrow->unnarrowed = std::move(whole);
  return narrow;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Schedule>> MakeSchedule(std::shared_ptr<const Graph> graph,
                                                       absl::Span<const TensorSpec> inputs,
                                                       absl::Span<const ResultLayout> layouts,
                                                       const Cpu& cpu) {
  if (!layouts.empty() && layouts.size() != graph->outputs.size()) {
    return Invalid("there are ", layouts.size(), " layouts for ", graph->outputs.size(),
                   " outputs");
  }
  auto schedule = std::make_unique<Schedule>();
  schedule->input_count = static_cast<int>(inputs.size());
  TW_ASSIGN_OR_RETURN(schedule->order, OrderNodes(*graph, schedule->input_count));
  TW_ASSIGN_OR_RETURN(schedule->lengths, BindLengths(*graph, inputs));
  schedule->graph = std::move(graph);
  TW_RETURN_IF_ERROR(Planner(*schedule, *schedule->graph, layouts, cpu).Run(inputs));
  return NarrowIfThatPays(std::move(schedule), inputs, layouts, cpu);
}

int64_t MostScheduleBytes(const Graph& graph, int input_count) {
  constexpr int kLargestImageRank = 5;
  const int64_t outputs = std::ssize(graph.outputs);
  int64_t phases = 0;
  int64_t parts = 0;
  int64_t operands = outputs;
  int64_t slots = input_count + outputs;
  for (const Node& node : graph.nodes) {
    phases += PhasesOf(node.op, kLargestImageRank);
    // Fusion gives each stage its tensors anew, even where stages share one.
    const std::vector<Stage>* stages = StagesOf(node.op);
    operands += std::ssize(node.operands) + (stages == nullptr ? 0 : 2 * std::ssize(*stages));
    slots += ResultCount(node.op);
    if (JoinAxis(node.op, 0))
      parts += std::min<int64_t>(std::ssize(node.operands), kMaxJoinedParts);
  }
  const int64_t steps = std::ssize(graph.nodes) + outputs;
  const int64_t schedules = SlicesAResult(graph) ? 2 : 1;
  return schedules * ScheduleBytes(steps + parts + std::min(phases, kMaxPhases),
                                   operands + 2 * kMaxPartOperands * parts, steps, slots);
}

}  // namespace tilewire
