// Follows the outputs' leading axis backwards through the graph, to find which axis of each tensor
// holds the rows. After a reshape, a row may span several indices of that axis.
#include <algorithm>
#include <iterator>
#include <optional>
#include <string_view>

#include "tilewire/engine/program/op_traits.h"
#include "tilewire/engine/program/plan.h"
#include "tilewire/engine/program/schedule.h"

namespace tilewire {
namespace {

// In place of an axis:
constexpr int kWhole = -1;   // Every row needs all of the tensor.
constexpr int kUnread = -2;  // No output needs it.
constexpr int kMixed = -3;   // The rows cannot be told apart.

// A use of a value, with the shape that it has before each view step and after the last.
struct Trace {
  const Dims& shape() const { return shapes.back(); }
  int rank() const { return static_cast<int>(shape().size()); }

  const Use* use;
  std::vector<Dims> shapes;
  bool is_constant;
};

// The axis before `step` that becomes `axis`, whatever the number of rows.
int AxisBefore(const ViewStep& step, DimSpan before, int axis, int64_t rows) {
  const int rank = static_cast<int>(before.size());
  const auto keep_if = [&](bool is_untouched) { return is_untouched ? axis : kMixed; };
  return std::visit(
      Overloaded{
          [&](const ReshapeStep& s) {
            return keep_if(axis == 0 && s.shape[0] == -1 && rank > 0 && before[0] % rows == 0);
          },
          [&](const PermuteStep& s) { return FromFront(s.axes[axis], rank); },
          [&](const ExpandStep& s) {
            return s.shape[axis] == -1 ? axis + rank - static_cast<int>(s.shape.size()) : kMixed;
          },
          [&](const PadStep& s) { return keep_if(s.pads[axis] == Padding{}); },
          [&](const SliceStep& s) {
            if (axis >= std::ssize(s.ranges)) return axis;
            const Range& range = s.ranges[axis];
            return keep_if(range.start.value_or(0) == 0 && !range.stop && range.step == 1);
          },
          [&](const FlipStep& s) {
            return keep_if(std::ranges::none_of(
                s.axes, [&](int64_t flipped) { return FromFront(flipped, rank) == axis; }));
          },
      },
      step);
}

// Finds the axis of each operand that holds the rows, given that `axis` of the result does. Each
// call operator returns false if the op mixes the rows.
class OperandAxes {
 public:
  OperandAxes(absl::Span<const Trace> operands, DimSpan result, int axis)
      : operands_(operands),
        result_(result),
        rank_(static_cast<int>(result.size())),
        axis_(axis),
        axes_(operands.size(), kWhole) {}

  int operator[](int operand) const { return axes_[operand]; }

  bool operator()(const MatMulOptions& op) {
    const bool has_rows = operands_[0].rank() > 1;
    const bool has_columns = operands_[1].rank() > 1;
    const int batch_rank = rank_ - (has_rows ? 1 : 0) - (has_columns ? 1 : 0);
    if (axis_ < batch_rank) {
      Broadcast(0, axis_ - batch_rank + operands_[0].rank() - 2);
      Broadcast(1, axis_ - batch_rank + operands_[1].rank() - 2);
    } else if (has_rows && axis_ == batch_rank) {
      if (op.a_zero_points.size() > 1) return false;
      axes_[0] = operands_[0].rank() - 2;
    } else {
      if (op.b_zero_points.size() > 1) return false;
      axes_[1] = operands_[1].rank() - 1;
    }
    return Stages(op.stages, rank_ - 1);
  }
  bool operator()(const ConvOptions& op) { return Images(op.stages, op.channels_last); }
  bool operator()(const ConvTransposeOptions& op) { return Images(op.stages, op.channels_last); }
  bool operator()(const PoolOptions& /*op*/) { return SameAxisIf(axis_ == 0); }
  bool operator()(const PackOptions& /*op*/) { return SameAxisIf(axis_ < rank_ - 4); }
  bool operator()(const UnpackOptions& /*op*/) { return false; }  // It states its whole shape.
  bool operator()(const MaterializeOptions& /*op*/) { return SameAxisIf(true); }
  bool operator()(const QuantizeOptions& op) {
    const Quantization& q = op.quantization;
    // A range that is taken from the data must be each row's own.
    return SameAxisIf(q.scales.empty() ? q.axis && Is(*q.axis) : !Varies(q));
  }
  bool operator()(const DequantizeOptions& op) { return SameAxisIf(!Varies(op.quantization)); }
  bool operator()(const MapOptions& op) { return SameAxisIf(Stages(op.stages, rank_ - 1)); }
  bool operator()(const BinaryOptions& /*op*/) {
    BroadcastToResult(0);
    BroadcastToResult(1);
    return true;
  }
  bool operator()(const ConcatOptions& op) {
    std::ranges::fill(axes_, axis_);
    return !Is(op.axis);
  }
  bool operator()(const SoftmaxOptions& op) { return SameAxisIf(!Is(op.axis)); }
  bool operator()(const LayerNormOptions& op) {
    return SameAxisIf(axis_ < FromFront(op.axis, rank_));
  }
  bool operator()(const TopKOptions& op) { return SameAxisIf(!Is(op.axis)); }

 private:
  bool Is(int axis) const { return FromFront(axis, rank_) == axis_; }

  bool Varies(const Quantization& q) const {
    return (q.scales.size() > 1 || q.zero_points.size() > 1) && Is(q.axis.value_or(-1));
  }

  bool SameAxisIf(bool is_independent) {
    axes_[0] = axis_;
    return is_independent;
  }

  bool Images(const std::vector<Stage>& stages, bool channels_last) {
    return SameAxisIf(axis_ == 0 && Stages(stages, channels_last ? rank_ - 1 : 1));
  }

  bool Stages(const std::vector<Stage>& stages, int default_axis) {
    return std::ranges::all_of(stages, [&](const Stage& stage) {
      if (const auto* add = std::get_if<AddStage>(&stage)) BroadcastToResult(add->operand);
      const std::optional<int>* axis = AxisOf(stage);
      if (axis == nullptr || !Is(axis->value_or(default_axis))) return true;
      // A bias is a tensor, which can be split by rows. A list in the options cannot.
      const auto* bias = std::get_if<BiasStage>(&stage);
      if (bias != nullptr) Broadcast(bias->operand, operands_[bias->operand].rank() - 1);
      return bias != nullptr;
    });
  }

  // With a single row, a length of 1 could be that row or a broadcast. A constant is the latter.
  void Broadcast(int operand, int axis) {
    if (axis < 0) return;
    const Trace& trace = operands_[operand];
    const bool is_repeated = trace.shape()[axis] == 1 && (result_[axis_] > 1 || trace.is_constant);
    if (!is_repeated) axes_[operand] = axis;
  }

  void BroadcastToResult(int operand) {
    Broadcast(operand, axis_ - rank_ + operands_[operand].rank());
  }

  absl::Span<const Trace> operands_;
  DimSpan result_;
  int rank_;
  int axis_;
  absl::InlinedVector<int, 4> axes_;
};

class RowFinder {
 public:
  RowFinder(const Schedule& schedule, int64_t rows)
      : schedule_(schedule),
        graph_(*schedule.graph),
        rows_(rows),
        axes_(schedule.slots.size(), kUnread),
        is_constant_(schedule.slots.size()) {}

  std::optional<Rows> Find() {
    MarkConstants();
    for (const Output& output : graph_.outputs) {
      if (!Require(Follow(output.use), 0)) return std::nullopt;
    }
    for (auto node = schedule_.order.rbegin(); node != schedule_.order.rend(); ++node) {
      if (!RequireOperands(*node)) return std::nullopt;
    }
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

  Trace Follow(const Use& use) const {
    const int slot = schedule_.SlotOf(use.value);
    View view = schedule_.slots[slot].spec.view;
    Trace trace{&use, {view.shape()}, is_constant_[slot]};
    for (const ViewStep& step : use.steps) {
      view = *view.Apply(step);  // Planning has applied the same step to the same view.
      trace.shapes.push_back(view.shape());
    }
    return trace;
  }

  // Records that the rows run along `axis` of the use. All readers of a value must agree.
  bool Require(const Trace& trace, int axis) {
    for (auto step = std::ssize(trace.use->steps) - 1; step >= 0 && axis >= 0; --step) {
      axis = AxisBefore(trace.use->steps[step], trace.shapes[step], axis, rows_);
    }
    return Agree(axes_[schedule_.SlotOf(trace.use->value)], axis);
  }

  static bool Agree(int& known, int axis) {
    if (known == kUnread) known = axis;
    return known != kMixed && (axis == known || axis == kUnread);
  }

  bool RequireOperands(int index) {
    const Node& node = graph_.nodes[index];
    const int first = schedule_.first_result[index];
    int axis = kUnread;
    for (int result = 0; result < ResultCount(node.op); ++result) {
      if (!Agree(axis, axes_[first + result])) return false;
      // Scales and zero points do not have the axes of the integers.
      const bool is_parameter = result > 0 && std::holds_alternative<QuantizeOptions>(node.op);
      if (is_parameter && axes_[first + result] >= 0) return false;
    }
    // An unneeded node is still checked, and its shapes might agree for this many rows alone.
    if (axis == kUnread) return false;

    std::vector<Trace> operands;
    for (const Use& use : node.operands) operands.push_back(Follow(use));
    OperandAxes axes(operands, schedule_.slots[first].spec.shape(), axis);
    if (axis != kWhole && !std::visit(axes, node.op)) return false;
    bool is_reached = axis == kWhole;
    for (int operand = 0; operand < std::ssize(operands); ++operand) {
      if (!Require(operands[operand], axes[operand])) return false;
      is_reached = is_reached || axes[operand] >= 0;
    }
    return is_reached;
  }

  const Schedule& schedule_;
  const Graph& graph_;
  int64_t rows_;
  std::vector<int> axes_;          // For each slot.
  std::vector<bool> is_constant_;  // For each slot: it follows from resident tensors alone.
};

// Strassen adds distant rows of an operand, so one row's infinity would spoil another's result.
bool MixesRows(const Step& step) {
  return std::string_view(step.planned->info().algorithm).find("strassen") !=
         std::string_view::npos;
}

}  // namespace

std::optional<Rows> Plan::FindRows() const {
  const auto leading = [](const ResultSpec& result) {
    return result.tensor.rank() == 0 ? 0 : result.tensor.shape()[0];
  };
  const int64_t rows = leading(info().results[0]);
  const auto has_rows = [&](const ResultSpec& result) { return leading(result) == rows; };
  if (rows == 0 || !std::ranges::all_of(info().results, has_rows) ||
      std::ranges::any_of(schedule_->steps, MixesRows)) {
    return std::nullopt;
  }
  return RowFinder(*schedule_, rows).Find();
}

}  // namespace tilewire
