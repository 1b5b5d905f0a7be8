// One pass over the nodes in order. Each is planned alone, which checks it and gives its results'
// specs, and is then offered to the step that makes its operand.
#include "tilewire/engine/program/planner.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "tilewire/engine/ops/matmul_top_k.h"
#include "tilewire/engine/program/fusion.h"
#include "tilewire/engine/program/layouts.h"
#include "tilewire/engine/program/op_traits.h"
#include "tilewire/engine/program/order.h"
#include "tilewire/engine/program/workspace.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// What an operator holds, by a generous guess.
constexpr int64_t kOperatorBytes = 4096;

const Op& CopyOp() {
  static const Op* const op = new Op(MaterializeOptions{});
  return *op;
}

class Planner {
 public:
  Planner(Schedule& schedule, absl::Span<const ResultLayout> layouts, const Cpu& cpu)
      : schedule_(schedule), graph_(*schedule.graph), layouts_(layouts), cpu_(cpu) {}

  absl::Status Run(absl::Span<const TensorSpec> inputs) {
    MakeSlots(inputs);
    FindReaders();
    BindOutputs();
    schedule_.steps.reserve(graph_.nodes.size());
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
    schedule_.slots.reserve(count);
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

  absl::Status AddOperand(const Use& use, Call& call) const {
    const int slot = schedule_.SlotOf(use.value);
    call.operands.push_back(slot);
    TensorSpec& spec = call.specs.emplace_back(schedule_.slots[slot].spec);
    for (const ViewStep& step : use.steps) {
      TW_ASSIGN_OR_RETURN(spec.view, spec.view.Apply(step));
    }
    return CheckSpec(spec);
  }

  absl::Status AddNode(int index) {
    const Node& node = graph_.nodes[index];
    Step step{.nodes = {index}, .first_result = schedule_.first_result[index]};
    step.call.op = &node.op;
    for (int operand = 0; operand < std::ssize(node.operands); ++operand) {
      const absl::Status status = AddOperand(node.operands[operand], step.call);
      if (!status.ok()) return Annotate(status, OperandName(node.op, operand));
    }
    TW_ASSIGN_OR_RETURN(const ResultLayout layout, PlanInBestLayout(step));
    TW_RETURN_IF_ERROR(CountPhases(step.call));
    const bool needed = NeededResults(index) > 0;
    RecordResults(step);
    if (needed) {
      FuseWithProducer(step, layout);
      Append(std::move(step));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ResultLayout> PlanInBestLayout(Step& step) const {
    const Slot& slot = schedule_.slots[step.first_result];
    const bool is_output = slot.home == Slot::Home::kResult;
    ResultLayout layout = is_output ? OutputLayout(slot.place) : PreferredLayout(step.call);
    TW_ASSIGN_OR_RETURN(step.planned, PlanCall(step.call, layout));
    if (is_output || std::holds_alternative<RowMajorLayout>(layout)) return layout;
    const View& view = step.planned->info().results[0].tensor.view;
    if (SuitsReaders(view, flows_[step.first_result].readers)) return layout;
    TW_ASSIGN_OR_RETURN(step.planned, PlanCall(step.call, RowMajorLayout{}));
    return ResultLayout();
  }

  OperatorOr PlanCall(const Call& call, const ResultLayout& layout) const {
    if (call.top_k == nullptr) return PlanOp(*call.op, call.specs, layout, cpu_);
    return PlanMatMulTopK(call.specs, std::get<MatMulOptions>(*call.op), *call.top_k, cpu_);
  }

  // Each phase is an operator of its own, so without a bound a small graph could make a huge plan.
  absl::Status CountPhases(const Call& call) {
    const auto* options = std::get_if<ConvTransposeOptions>(call.op);
    if (options == nullptr) return absl::OkStatus();
    phases_ += PhaseCount(*options, call.specs[0].rank() - 2);
    if (phases_ <= kMaxPhases) return absl::OkStatus();
    return Invalid("strides bring the program's transposed convolutions to ", phases_,
                   " phases; the limit is ", kMaxPhases);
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

  // The step whose first result the operand reads as it is, if nothing else reads that result.
  Step* SoleProducer(const Step& step, int operand) {
    const Flow& flow = flows_[step.call.operands[operand]];
    const bool sole = flow.step >= 0 && flow.readers.size() == 1 && flow.readers[0]->steps.empty();
    return sole ? &schedule_.steps[flow.step] : nullptr;
  }

  // A fused step takes the reader's place in the order, where all of its operands are ready. The
  // ops are the judges of which pipelines they can run: one that they refuse stays unfused.
  void FuseWithProducer(Step& step, const ResultLayout& layout) {
    const int candidates = std::holds_alternative<BinaryOptions>(*step.call.op) ? 2 : 1;
    for (int operand = 0; operand < candidates; ++operand) {
      Step* producer = SoleProducer(step, operand);
      if (producer == nullptr) continue;
      for (Call& fused : Fusions(producer->call, step, operand, NeededResults(step.nodes[0]))) {
        OperatorOr planned = PlanCall(fused, layout);
        if (!planned.ok() || !SameResult(**planned, *step.planned)) continue;
        step.call = std::move(fused);
        step.planned = *std::move(planned);
        step.nodes.insert(step.nodes.begin(), producer->nodes.begin(), producer->nodes.end());
        *producer = Step();
        return;
      }
    }
  }

  static bool SameResult(const Operator& a, const Operator& b) {
    const TensorSpec& first = a.info().results[0].tensor;
    const TensorSpec& second = b.info().results[0].tensor;
    return first.dtype == second.dtype && first.shape() == second.shape();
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
    copy.call.op = &CopyOp();
    TW_RETURN_IF_ERROR(AddOperand(use, copy.call));
    TW_ASSIGN_OR_RETURN(copy.planned, PlanCall(copy.call, OutputLayout(output)));
    const ResultSpec& result = schedule_.info.results.emplace_back(copy.planned->info().results[0]);
    if (is_written) return absl::OkStatus();  // Only reshaped, so the bytes are already right.
    schedule_.slots.push_back({result.tensor, result.bytes, Slot::Home::kResult, output});
    schedule_.steps.push_back(std::move(copy));
    return absl::OkStatus();
  }

  void Summarize() {
    PlanInfo& info = schedule_.info;
    int64_t most = -1;
    for (const Step& step : schedule_.steps) {
      const OperatorInfo& own = step.planned->info();
      info.operations +=
          std::min(own.operations, std::numeric_limits<int64_t>::max() - info.operations);
      info.threads = std::max(info.threads, own.threads);
      if (own.operations > most) {
        most = own.operations;
        info.algorithm = own.algorithm;
      }
      // The operator holds the operands' views too.
      info.own_bytes += 2 * std::ssize(step.call.specs) * int64_t{sizeof(TensorSpec)};
    }
    info.steps = static_cast<int>(schedule_.steps.size());
    info.own_bytes += (info.steps + phases_) * kOperatorBytes +
                      static_cast<int64_t>(schedule_.steps.capacity() * sizeof(Step) +
                                           schedule_.slots.capacity() * sizeof(Slot));
  }

  Schedule& schedule_;
  const Graph& graph_;
  absl::Span<const ResultLayout> layouts_;
  const Cpu& cpu_;
  absl::InlinedVector<Flow, 8> flows_;  // One for each slot.
  int64_t phases_ = 0;
};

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
  schedule->graph = std::move(graph);
  TW_RETURN_IF_ERROR(Planner(*schedule, layouts, cpu).Run(inputs));
  return schedule;
}

}  // namespace tilewire
