// Follows the outputs' leading axis backwards through the graph, to find which axis of each tensor
// holds the rows. After a reshape, a row may span several indices of that axis.
#include <algorithm>
#include <iterator>
#include <optional>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/program/plan.h"
#include "tilewire/engine/program/schedule.h"
#include "tilewire/engine/tensor/overloaded.h"

namespace tilewire {
namespace {

// These values stand in place of an axis.
constexpr int kWhole = RowTracer::kWhole;
constexpr int kUnread = -2;  // No output needs the tensor.
constexpr int kMixed = -3;   // The rows cannot be told apart.

// A use of a value, with the shape that it has before each view step and after the last.
struct Trace {
  const Use* use;
  std::vector<Dims> shapes;
  bool is_constant;
};

bool HasFormulaOnAxis(const Formulas& pairs, int axis) {
  return HasFormula(pairs, 2 * axis) || HasFormula(pairs, 2 * axis + 1);
}

// The axis before a view step of the trace that becomes `axis`, whatever the number of rows.
int AxisBefore(const Trace& trace, int64_t step, int axis, int64_t rows) {
  const Dims& before = trace.shapes[step];
  const Dims& after = trace.shapes[step + 1];
  const int rank = static_cast<int>(before.size());
  const auto keep_if = [&](bool is_untouched) { return is_untouched ? axis : kMixed; };
  return std::visit(
      Overloaded{
          [&](const ReshapeStep& s) {
            const bool is_open = HasFormula(s.formulas, 0) || s.shape[0] == -1;
            return keep_if(axis == 0 && is_open && rank > 0 && before[0] % rows == 0);
          },
          [&](const PermuteStep& s) { return FromFront(s.axes[axis], rank); },
          [&](const ExpandStep& s) {
            const int source = axis + rank - static_cast<int>(after.size());
            if (!HasFormula(s.formulas, axis)) return s.shape[axis] == -1 ? source : kMixed;
            const bool is_repeated =
                source < 0 || (before[source] == 1 && (after[axis] > 1 || trace.is_constant));
            return is_repeated ? kWhole : source;
          },
          [&](const PadStep& s) {
            return keep_if(s.pads[axis] == Padding{} && !HasFormulaOnAxis(s.formulas, axis));
          },
          [&](const SliceStep& s) {
            if (axis >= std::ssize(s.ranges)) return axis;
            const Range& range = s.ranges[axis];
            return keep_if(range.start.value_or(0) == 0 && !range.stop && range.step == 1 &&
                           !HasFormulaOnAxis(s.formulas, axis));
          },
          [&](const FlipStep& s) {
            return keep_if(std::ranges::none_of(
                s.axes, [&](int64_t flipped) { return FromFront(flipped, rank) == axis; }));
          },
      },
      trace.use->steps[step]);
}

// Whether the view step's only formula that grows with the rows is the length of `axis`, which
// holds the rows after that view step.
bool GrowsOnlyAlong(const ViewStep& step, int axis, const FormulaScope& scope) {
  const bool states_shape =
      std::holds_alternative<ReshapeStep>(step) || std::holds_alternative<ExpandStep>(step);
  const absl::Span<const std::string> formulas = FormulasOf(step);
  for (int i = 0; i < std::ssize(formulas); ++i) {
    const Growth wanted = states_shape && i == axis ? Growth::kProportional : Growth::kNone;
    if (!formulas[i].empty() && EvaluateFormula(formulas[i], scope)->growth != wanted) return false;
  }
  return true;
}

class RowFinder {
 public:
  RowFinder(const Schedule& schedule, int64_t rows)
      : schedule_(schedule),
        graph_(*schedule.graph),
        rows_(rows),
        lengths_(schedule.lengths),
        axes_(schedule.slots.size(), kUnread),
        is_constant_(schedule.slots.size()) {}

  std::optional<Rows> Find() {
    MarkConstants();
    MarkRowNames();
    for (const Output& output : graph_.outputs) {
      if (!Require(Follow(output.use), 0)) return std::nullopt;
    }
    for (auto node = schedule_.order.rbegin(); node != schedule_.order.rend(); ++node) {
      if (!RequireOperands(*node)) return std::nullopt;
    }
    if (!RequireRowNames()) return std::nullopt;
    Rows rows{rows_, std::vector<bool>(schedule_.input_count)};
    for (int input = 0; input < schedule_.input_count; ++input) {
      if (axes_[input] < 0) continue;
      const TensorSpec& spec = schedule_.slots[input].spec;
      if (axes_[input] != 0 || spec.shape()[0] != rows_ || IsBlockFormat(spec.dtype)) {
        return std::nullopt;
      }
      rows.by_row[input] = true;
    }
    return rows;
  }

 private:
  void MarkConstants() {
    for (int input = 0; input < schedule_.input_count; ++input) {
      is_constant_[input] = schedule_.slots[input].spec.resident;
    }
    for (const int index : schedule_.order) {
      const Node& node = graph_.nodes[index];
      const bool is_constant = std::ranges::all_of(node.operands, [&](const Use& use) -> bool {
        return is_constant_[schedule_.SlotOf(use.value)];
      });
      std::fill_n(is_constant_.begin() + schedule_.first_result[index], ResultCount(node.op),
                  is_constant);
    }
  }

  FormulaValue& LengthNamed(std::string_view name) {
    return std::ranges::lower_bound(lengths_, name, {}, &NamedLength::name)->value;
  }

  // A leading axis that is as long as the rows is taken to hold them.
  void MarkRowNames() {
    for (const InputDeclaration& input : graph_.declarations) {
      if (input.axis_names.empty() || input.axis_names[0].empty()) continue;
      FormulaValue& value = LengthNamed(input.axis_names[0]);
      if (value.length == rows_) value.growth = Growth::kProportional;
    }
  }

  // Checks that every axis whose name grows with the rows was found to hold the rows.
  bool RequireRowNames() {
    for (int input = 0; input < std::ssize(graph_.declarations); ++input) {
      const std::vector<std::string>& names = graph_.declarations[input].axis_names;
      for (int axis = 0; axis < std::ssize(names); ++axis) {
        if (names[axis].empty() || LengthNamed(names[axis]).growth == Growth::kNone) continue;
        if (!Agree(axes_[input], axis)) return false;
      }
    }
    return true;
  }

  Trace Follow(const Use& use) const {
    const int slot = schedule_.SlotOf(use.value);
    View view = schedule_.slots[slot].spec.view;
    Trace trace{&use, {view.shape()}, is_constant_[slot]};
    for (const ViewStep& step : use.steps) {
      // Planning has applied the same view step to the same view.
      view = *view.Apply(step, lengths_);
      trace.shapes.push_back(view.shape());
    }
    return trace;
  }

  // Records that the rows run along `axis` of the use. All readers of a value must agree.
  bool Require(const Trace& trace, int axis) {
    for (auto step = std::ssize(trace.use->steps) - 1; step >= 0; --step) {
      const int before = axis == kWhole ? kWhole : AxisBefore(trace, step, axis, rows_);
      if (before == kMixed ||
          !GrowsOnlyAlong(trace.use->steps[step], axis, {lengths_, trace.shapes[step], before})) {
        return false;
      }
      axis = before;
    }
    return Agree(axes_[schedule_.SlotOf(trace.use->value)], axis);
  }

  static bool Agree(int& known, int axis) {
    if (known == kUnread) known = axis;
    return axis == known || axis == kUnread;
  }

  // The axis of the node's results that holds the rows.
  int ResultAxis(int node) const {
    const int first = schedule_.first_result[node];
    int axis = kUnread;
    for (int slot = first; slot < first + ResultCount(graph_.nodes[node].op); ++slot) {
      // An op traces its first result, and others have the same axes only if they have as many.
      const bool is_alike = schedule_.slots[slot].spec.rank() == schedule_.slots[first].spec.rank();
      if (!Agree(axis, axes_[slot]) || (!is_alike && axes_[slot] >= 0)) return kMixed;
    }
    return axis;
  }

  bool OptionsGrow(const Op& op) const {
    return std::ranges::any_of(FormulaFields(op), [&](const Field& field) {
      const std::string& formula = std::get<LengthOption*>(field.target)->formula;
      return EvaluateFormula(formula, {lengths_})->growth != Growth::kNone;
    });
  }

  bool RequireOperands(int index) {
    const Node& node = graph_.nodes[index];
    const int axis = ResultAxis(index);
    // An unneeded node is still checked, and its shapes might agree for this many rows alone.
    if (axis == kUnread || axis == kMixed || OptionsGrow(node.op)) return false;

    std::vector<Trace> traces;
    std::vector<RowTracer::Source> operands;
    for (const Use& use : node.operands) {
      const Trace& trace = traces.emplace_back(Follow(use));
      operands.push_back({trace.shapes.back(), trace.is_constant});
    }
    RowTracer tracer(absl::MakeSpan(operands),
                     schedule_.slots[schedule_.first_result[index]].spec.shape(), axis);
    if (axis != kWhole && !TraceRowsOf(node.op, tracer)) return false;
    bool is_reached = axis == kWhole;
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      if (!Require(traces[operand], operands[operand].axis)) return false;
      is_reached = is_reached || operands[operand].axis >= 0;
    }
    return is_reached;
  }

  const Schedule& schedule_;
  const Graph& graph_;
  int64_t rows_;
  std::vector<NamedLength> lengths_;  // The named lengths, with their growth.
  std::vector<int> axes_;             // The axis of each slot that holds the rows.
  std::vector<bool> is_constant_;     // Whether each slot follows from resident tensors alone.
};

}  // namespace

std::optional<Rows> Plan::FindRows() const {
  const auto leading = [](const ResultSpec& result) {
    return result.tensor.rank() == 0 ? 0 : result.tensor.shape()[0];
  };
  const int64_t rows = leading(info().results[0]);
  const auto has_rows = [&](const ResultSpec& result) { return leading(result) == rows; };
  const auto mixes_rows = [](const Step& step) { return step.planned->info().mixes_rows; };
  if (rows == 0 || !std::ranges::all_of(info().results, has_rows) ||
      std::ranges::any_of(schedule_->steps, mixes_rows)) {
    return std::nullopt;
  }
  return RowFinder(schedule_->AsWritten(), rows).Find();
}

}  // namespace tilewire
