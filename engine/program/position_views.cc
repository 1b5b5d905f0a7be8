#include "tilewire/engine/program/position_views.h"

#include <algorithm>
#include <iterator>
#include <variant>

namespace tilewire {

// Planning has applied the same view step to the same view.
std::optional<PositionedView> PositionViews::Apply(const PositionedView& before,
                                                   const ViewStep& step) {
  PositionedView after = {*before.view.Apply(step, names_)};
  const auto follow = [&](const auto& which) { return this->Follow(which, before, after); };
  if (after.view.size() == 0 || !std::visit(follow, step)) return std::nullopt;
  return after;
}

// A scope has one axis that grows, so each has its turn.
FormulaValue PositionViews::Evaluate(const std::string& formula,
                                     const PositionedView& before) const {
  const Dims& shape = before.view.shape();
  const FormulaValue by_names = *EvaluateFormula(formula, {names_, shape});
  FormulaValue value = by_names;
  for (int axis = 0; axis < before.view.rank(); ++axis) {
    if (!before.Has(axis)) continue;
    const Growth growth = EvaluateFormula(formula, {names_, shape, axis})->growth;
    if (growth == by_names.growth) continue;
    value.growth = value.growth == Growth::kNone ? growth : Growth::kOther;
  }
  return value;
}

FormulaValue PositionViews::Evaluate(const Formulas& formulas, int index,
                                     const PositionedView& before) const {
  return HasFormula(formulas, index) ? Evaluate(formulas[index], before) : FormulaValue();
}

bool PositionViews::AreFixed(const Formulas& formulas, const PositionedView& before) const {
  return std::ranges::all_of(formulas, [&](const std::string& formula) {
    return formula.empty() || Evaluate(formula, before).growth == Growth::kNone;
  });
}

// The positions stay the innermost part of an axis if as many elements lie between them as before.
bool PositionViews::Follow(const ReshapeStep& step, const PositionedView& before,
                           PositionedView& after) const {
  const Dims from = RowMajorStrides(before.view.shape());
  const Dims to = RowMajorStrides(after.view.shape());
  uint64_t found = 0;
  for (int axis = 0; axis < after.view.rank(); ++axis) {
    const Growth growth = Evaluate(step.formulas, axis, before).growth;
    const bool is_inferred = !HasFormula(step.formulas, axis) && step.shape[axis] == -1;
    const bool can_hold =
        (growth == Growth::kProportional || is_inferred) && after.view.shape()[axis] % length_ == 0;
    for (int source = 0; can_hold && source < before.view.rank(); ++source) {
      if (!before.Has(source) || from[source] != to[axis]) continue;
      found |= Bit(source);
      after.axes |= Bit(axis);
    }
    if (growth != Growth::kNone && !after.Has(axis)) return false;
  }
  return found == before.axes;
}

bool PositionViews::Follow(const PermuteStep& step, const PositionedView& before,
                           PositionedView& after) {
  const int rank = after.view.rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (before.Has(FromFront(step.axes[axis], rank))) after.axes |= Bit(axis);
  }
  return true;
}

bool PositionViews::Follow(const ExpandStep& step, const PositionedView& before,
                           PositionedView& after) const {
  const int added = after.view.rank() - before.view.rank();
  after.axes = before.axes << added;
  for (int axis = 0; axis < after.view.rank(); ++axis) {
    const FormulaValue value = Evaluate(step.formulas, axis, before);
    if (after.Has(axis)) {
      const bool is_kept = !HasFormula(step.formulas, axis) && step.shape[axis] == -1;
      if (!is_kept && value.growth != Growth::kProportional) return false;
    } else if (value.growth != Growth::kNone) {
      if (!IsLength(value) || (axis >= added && before.view.shape()[axis - added] != 1)) {
        return false;
      }
      after.axes |= Bit(axis);
    }
  }
  return true;
}

bool PositionViews::Follow(const PadStep& step, const PositionedView& before,
                           PositionedView& after) const {
  after.axes = before.axes;
  for (int axis = 0; axis < before.view.rank(); ++axis) {
    const bool is_padded = step.pads[axis] != Padding{} || HasFormula(step.formulas, 2 * axis) ||
                           HasFormula(step.formulas, 2 * axis + 1);
    if (is_padded && before.Has(axis)) return false;
  }
  return AreFixed(step.formulas, before);
}

// A slice may keep the positions, take a few from the front, or cut a table to their number.
bool PositionViews::Follow(const SliceStep& step, const PositionedView& before,
                           PositionedView& after) {
  after.axes = before.axes;
  for (int axis = 0; axis < std::ssize(step.ranges); ++axis) {
    const Range& range = step.ranges[axis];
    const auto bound = [&](int which, std::optional<int64_t> given, int64_t otherwise) {
      const int index = 2 * axis + which;
      return HasFormula(step.formulas, index) ? Evaluate(step.formulas[index], before)
                                              : FormulaValue{given.value_or(otherwise)};
    };
    const FormulaValue start = bound(0, range.start, 0);
    const FormulaValue stop = bound(1, range.stop, kMaxElements);
    if (start.growth != Growth::kNone) return false;
    if (!before.Has(axis) && stop.growth == Growth::kNone) continue;

    const int64_t whole = before.view.shape()[axis];
    const bool is_front = start.length == 0 && range.step == 1;
    if (is_front && (IsLength(stop) ? after.view.shape()[axis] == length_ &&
                                          (!before.Has(axis) || whole == length_)
                                    : stop.growth == Growth::kNone && stop.length >= whole)) {
      after.axes |= Bit(axis);
    } else if (before.Has(axis) && whole == length_ && stop.growth == Growth::kNone &&
               start.length >= 0 && stop.length > 0 && stop.length <= whole && range.step > 0) {
      least_ = std::max(least_, stop.length);
      after.axes &= ~Bit(axis);
    } else {
      return false;
    }
  }
  return true;
}

bool PositionViews::Follow(const FlipStep& step, const PositionedView& before,
                           PositionedView& after) {
  after.axes = before.axes;
  return std::ranges::none_of(
      step.axes, [&](int64_t axis) { return before.Has(FromFront(axis, before.view.rank())); });
}

}  // namespace tilewire
