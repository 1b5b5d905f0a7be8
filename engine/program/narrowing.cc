#include "tilewire/engine/program/narrowing.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "tilewire/engine/ops/common/ask_op.h"

namespace tilewire {
namespace {

// A slice of one axis, by numbers.
struct AxisRange {
  auto key() const { return std::tuple(axis, range.start, range.stop, range.step); }

  int axis;
  Range range;
};

// Returns the cut with which a use of a tensor of this shape begins, if it does.
std::optional<AxisRange> FirstCut(const Use& use, const Dims& shape) {
  const auto* slice = use.steps.empty() ? nullptr : std::get_if<SliceStep>(use.steps.data());
  if (slice == nullptr || !std::ranges::all_of(slice->formulas, &std::string::empty)) {
    return std::nullopt;
  }
  std::optional<AxisRange> cut;
  for (int axis = 0; axis < std::ssize(slice->ranges); ++axis) {
    const Range& range = slice->ranges[axis];
    const bool keeps_all = range.start.value_or(0) == 0 && range.step == 1 &&
                           range.stop.value_or(shape[axis]) >= shape[axis];
    if (keeps_all) continue;
    if (cut) return std::nullopt;
    cut = {axis, range};
  }
  return cut;
}

class Narrower {
 public:
  explicit Narrower(const Schedule& schedule)
      : schedule_(schedule), graph_(*schedule.graph), readers_(graph_.nodes.size()) {}

  std::optional<Graph> Run() && {
    for (Output& output : graph_.outputs) Note(output.use);
    bool has_moved = false;
    for (auto node = schedule_.order.rbegin(); node != schedule_.order.rend(); ++node) {
      if (const std::optional<AxisRange> cut = SharedCut(*node)) has_moved |= Move(*cut, *node);
      // Even a node that nothing needs is checked, so it counts as a reader.
      for (Use& operand : graph_.nodes[*node].operands) Note(operand);
    }
    if (!has_moved) return std::nullopt;
    return std::move(graph_);
  }

 private:
  void Note(Use& use) {
    if (!use.value.is_input()) readers_[use.value.node].push_back(&use);
  }

  const Dims& ResultShape(int node) const {
    return schedule_.slots[schedule_.first_result[node]].spec.shape();
  }

  // The cut that all the readers of the node begin with. An op traces only its first result.
  std::optional<AxisRange> SharedCut(int node) const {
    std::optional<AxisRange> shared;
    for (const Use* reader : readers_[node]) {
      if (reader->value.index != 0) return std::nullopt;
      const std::optional<AxisRange> cut = FirstCut(*reader, ResultShape(node));
      if (!cut || (shared && cut->key() != shared->key())) return std::nullopt;
      shared = cut;
    }
    return shared;
  }

  Dims ShapeOf(const Use& use) const {
    View view = schedule_.slots[schedule_.SlotOf(use.value)].spec.view;
    // Planning has applied the same view steps to the same view.
    for (const ViewStep& step : use.steps) view = *view.Apply(step, schedule_.lengths);
    return view.shape();
  }

  // Moves the cut from the node's readers to its operands, or returns false.
  bool Move(const AxisRange& cut, int index) {
    Node& node = graph_.nodes[index];
    const Dims& shape = ResultShape(index);
    std::vector<RowTracer::Source> sources;
    for (const Use& operand : node.operands) sources.push_back({ShapeOf(operand)});
    RowTracer tracer(absl::MakeSpan(sources), shape, cut.axis);
    const auto is_cut = [](const RowTracer::Source& source) { return source.axis >= 0; };
    const auto fits = [&](const RowTracer::Source& source) {
      return !is_cut(source) || source.shape[source.axis] == shape[cut.axis];
    };
    if (!TraceRowsOf(node.op, tracer) || std::ranges::none_of(sources, is_cut) ||
        !std::ranges::all_of(sources, fits)) {
      return false;
    }
    for (Use* reader : readers_[index]) reader->steps.erase(reader->steps.begin());
    for (size_t operand = 0; operand < sources.size(); ++operand) {
      if (!is_cut(sources[operand])) continue;
      SliceStep slice{std::vector<Range>(sources[operand].axis)};
      slice.ranges.push_back(cut.range);
      node.operands[operand].steps.emplace_back(std::move(slice));
    }
    return true;
  }

  const Schedule& schedule_;
  Graph graph_;
  std::vector<std::vector<Use*>> readers_;  // There is a list for each node.
};

}  // namespace

std::optional<Graph> Narrowed(const Schedule& schedule) {
  if (!SlicesAResult(*schedule.graph)) return std::nullopt;
  return Narrower(schedule).Run();
}

bool SlicesAResult(const Graph& graph) {
  const auto slices = [](const Use& use) {
    return !use.value.is_input() && !use.steps.empty() &&
           std::holds_alternative<SliceStep>(use.steps[0]);
  };
  return std::ranges::any_of(graph.outputs, slices, &Output::use) ||
         std::ranges::any_of(graph.nodes, [&](const Node& node) {
           return std::ranges::any_of(node.operands, slices);
         });
}

}  // namespace tilewire
