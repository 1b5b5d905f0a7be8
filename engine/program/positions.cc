// Follows the named length on the inputs' axis 1 forwards through the graph. Every op must either
// treat each position on its own, or say how padding is kept out of its result.
#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/program/plan.h"
#include "tilewire/engine/program/position_views.h"
#include "tilewire/engine/program/schedule.h"

namespace tilewire {
namespace {

constexpr int kPositionAxis = 1;

// What one node does with the positions.
class NodeTracer final : public PositionTracer {
 public:
  NodeTracer(const PositionViews& views, int64_t length, std::vector<PositionedView> operands,
             DimSpan result)
      : views_(views), length_(length), operands_(std::move(operands)), result_(result) {
    for (const PositionedView& operand : operands_) unexplained_.push_back(operand.axes);
  }

  // Returns the result's axes that hold the positions, or nothing if padding may show in it.
  std::optional<uint64_t> Trace(const Op& op) {
    for (int axis = 0; axis < std::ssize(result_); ++axis) {
      if (result_[axis] % length_ == 0 && !FollowAxis(op, axis)) return std::nullopt;
    }
    Ask(op, [&](const auto& definition, const auto& options) {
      if (definition.trace_positions != nullptr) definition.trace_positions(options, *this);
    });
    const auto is_fixed = [&](const Field& field) {
      return IsFixed(*std::get<LengthOption*>(field.target));
    };
    const bool counts_positions = operands_.empty() && given_ != 0;
    if (std::ranges::count(unexplained_, 0) < std::ssize(unexplained_) ||
        !(counts_positions || std::ranges::all_of(FormulaFields(op), is_fixed))) {
      return std::nullopt;
    }
    return given_;
  }

  const std::vector<PositionedView>& operands() const { return operands_; }
  // The masks lack their node.
  const std::vector<Positions::Mask>& masks() const { return masks_; }

  int operand_count() const override { return static_cast<int>(operands_.size()); }
  int RankOf(int operand) const override { return operands_[operand].view.rank(); }
  bool Holds(int operand, int axis) const override {
    axis = FromFront(axis, RankOf(operand));
    return axis >= 0 && operands_[operand].Has(axis) &&
           operands_[operand].view.shape()[axis] == length_;
  }
  bool IsFixed(const LengthOption& option) const override {
    return option.formula.empty() || views_.Evaluate(option.formula).growth == Growth::kNone;
  }
  bool IsLength(const LengthOption& option) const override {
    return !option.formula.empty() && views_.IsLength(views_.Evaluate(option.formula));
  }
  void Gives(int axis) override {
    given_ |= Bit(FromFront(axis, static_cast<int>(result_.size())));
  }
  void Reads(int operand, int axis) override {
    if (Holds(operand, axis)) unexplained_[operand] &= ~Bit(FromFront(axis, RankOf(operand)));
  }
  void HidesBy(int operand, int axis, Hiding hiding) override {
    masks_.push_back({-1, operand, FromFront(axis, RankOf(operand)), RankOf(operand), hiding});
  }

 private:
  // Returns false if the op pairs the positions with an axis of a fixed length.
  bool FollowAxis(const Op& op, int axis) {
    std::vector<RowTracer::Source> sources;
    for (const PositionedView& operand : operands_) sources.push_back({operand.view.shape()});
    RowTracer rows(absl::MakeSpan(sources), result_, axis);
    if (!TraceRowsOf(op, rows)) return true;
    bool meets_others = false;
    for (size_t operand = 0; operand < sources.size(); ++operand) {
      const int source = sources[operand].axis;
      if (source < 0) continue;
      if (operands_[operand].Has(source)) {
        unexplained_[operand] &= ~Bit(source);
        given_ |= Bit(axis);
      } else {
        meets_others = true;
      }
    }
    return !meets_others || (given_ & Bit(axis)) == 0;
  }

  const PositionViews& views_;
  int64_t length_;
  std::vector<PositionedView> operands_;
  DimSpan result_;
  std::vector<uint64_t>
      unexplained_;  // The axes of each operand that the op has yet to account for.
  uint64_t given_ = 0;
  std::vector<Positions::Mask> masks_;
};

class PositionFinder {
 public:
  // In `names`, the length of the positions is marked as growing.
  PositionFinder(const Schedule& schedule, absl::Span<const NamedLength> names,
                 const NamedLength& length)
      : schedule_(schedule),
        graph_(*schedule.graph),
        name_(length.name),
        views_(names, length.value.length),
        axes_(schedule.slots.size()),
        is_masked_(graph_.nodes.size()),
        found_{.length = length.value.length, .inputs = std::vector<bool>(schedule.input_count)} {}

  std::optional<Positions> Find() {
    if (!MarkInputs() ||
        !std::ranges::all_of(schedule_.order, [&](int node) { return FollowNode(node); })) {
      return std::nullopt;
    }
    for (const Output& output : graph_.outputs) {
      const std::optional<PositionedView> seen = Follow(output.use);
      if (!seen || (seen->axes != 0 && (seen->axes != Bit(kPositionAxis) ||
                                        seen->view.shape()[kPositionAxis] != found_.length))) {
        return std::nullopt;
      }
      found_.outputs.push_back(seen->axes != 0);
    }
    found_.least = views_.least();
    return std::move(found_);
  }

 private:
  bool MarkInputs() {
    for (int input = 0; input < std::ssize(graph_.declarations); ++input) {
      const std::vector<std::string>& names = graph_.declarations[input].axis_names;
      for (int axis = 0; axis < std::ssize(names); ++axis) {
        if (names[axis] != name_) continue;
        if (axis != kPositionAxis) return false;
        axes_[input] = Bit(axis);
        found_.inputs[input] = true;
      }
    }
    return true;
  }

  std::optional<PositionedView> Follow(const Use& use) {
    const int slot = schedule_.SlotOf(use.value);
    std::optional<PositionedView> seen =
        PositionedView{schedule_.slots[slot].spec.view, axes_[slot]};
    for (auto step = use.steps.begin(); seen && step != use.steps.end(); ++step) {
      seen = views_.Apply(*seen, *step);
    }
    return seen;
  }

  bool IsMasked(const Use& use) const {
    return !use.value.is_input() && is_masked_[use.value.node];
  }

  bool FollowNode(int index) {
    const Node& node = graph_.nodes[index];
    std::vector<PositionedView> operands;
    for (const Use& use : node.operands) {
      std::optional<PositionedView> seen = Follow(use);
      if (!seen) return false;
      operands.push_back(*std::move(seen));
      if (IsMasked(use)) is_masked_[index] = true;
    }
    const int first = schedule_.first_result[index];
    const Dims& shape = schedule_.slots[first].spec.shape();
    NodeTracer tracer(views_, found_.length, std::move(operands), shape);
    const std::optional<uint64_t> axes = tracer.Trace(node.op);
    if (!axes) return false;
    for (int slot = first; slot < first + ResultCount(node.op); ++slot) {
      // An op traces its first result. Another has the same axes, or is one number.
      const Dims& own = schedule_.slots[slot].spec.shape();
      if (*axes != 0 && own != shape && !own.empty()) return false;
      axes_[slot] = own == shape ? *axes : 0;
    }
    for (Positions::Mask mask : tracer.masks()) {
      mask.node = index;
      if (!AddMask(mask.hiding == Hiding::kZeroTerm ? FactorOf(mask) : mask)) return false;
      is_masked_[index] = true;
    }
    return true;
  }

  // The terms of a masked sum are products. Their smaller factor shows as well which are 0.
  Positions::Mask FactorOf(const Positions::Mask& terms) {
    const Use& use = graph_.nodes[terms.node].operands[terms.operand];
    const auto multiplies = [](const auto& definition, const auto& options) {
      return definition.multiplies != nullptr && definition.multiplies(options);
    };
    if (use.value.is_input() || !use.steps.empty()) return terms;
    const Node& product = graph_.nodes[use.value.node];
    if (!Ask(product.op, multiplies)) return terms;
    const auto weight = [&](int operand) {
      const Use& factor = product.operands[operand];
      return std::pair(IsMasked(factor),
                       schedule_.slots[schedule_.SlotOf(factor.value)].spec.view.size());
    };
    const int operand = weight(0) < weight(1) ? 0 : 1;
    const PositionedView factor = Follow(product.operands[operand]).value();
    const int axis = terms.axis - terms.rank + factor.view.rank();
    if (axis < 0 || !factor.Has(axis)) return terms;
    return {use.value.node, operand, axis, factor.view.rank(), terms.hiding};
  }

  // A mask is computed before the rest, so it must not wait for an op that needs a mask itself.
  bool AddMask(const Positions::Mask& mask) {
    const Use& use = graph_.nodes[mask.node].operands[mask.operand];
    if (IsMasked(use) || mask.axis == 0) return false;
    // The layers of a model mostly share one.
    const auto key = std::tuple(schedule_.SlotOf(use.value), Follow(use).value().view.Fingerprint(),
                                mask.axis, mask.hiding);
    if (known_masks_.insert(key).second) found_.masks.push_back(mask);
    return true;
  }

  const Schedule& schedule_;
  const Graph& graph_;
  std::string_view name_;
  PositionViews views_;
  std::vector<uint64_t> axes_;   // The axes of each slot that hold the positions.
  std::vector<bool> is_masked_;  // Whether each node reads a mask, or follows from one that does.
  std::set<std::tuple<int, std::string, int, Hiding>> known_masks_;
  Positions found_;
};

}  // namespace

std::optional<Positions> Plan::FindPositions() const {
  const std::vector<InputDeclaration>& inputs = schedule_->graph->declarations;
  const auto first = std::ranges::find_if(inputs, [](const InputDeclaration& input) {
    return input.axis_names.size() > kPositionAxis && !input.axis_names[kPositionAxis].empty();
  });
  if (first == inputs.end()) return std::nullopt;
  std::vector<NamedLength> names = schedule_->lengths;
  NamedLength& length =
      *std::ranges::find(names, first->axis_names[kPositionAxis], &NamedLength::name);
  // One position could as well be an axis that is broadcast.
  if (length.value.length < 2) return std::nullopt;
  length.value.growth = Growth::kProportional;
  return PositionFinder(schedule_->AsWritten(), names, length).Find();
}

}  // namespace tilewire
