// Replaces the formulas of a view step with their values.
#include <utility>

#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {
namespace {

// Takes the formulas out of `step`, which has `count` numbers, and calls set(position, length) for
// each that is not empty.
template <typename Step, typename Set>
absl::Status Substitute(Step& step, size_t count, const FormulaScope& scope, Set set) {
  const Formulas formulas = std::exchange(step.formulas, {});
  if (!formulas.empty() && formulas.size() != count) {
    return Invalid("there are ", formulas.size(), " formulas for the step's ", count, " numbers");
  }
  for (size_t i = 0; i < formulas.size(); ++i) {
    if (formulas[i].empty()) continue;
    TW_ASSIGN_OR_RETURN(const FormulaValue value, EvaluateFormula(formulas[i], scope));
    TW_RETURN_IF_ERROR(set(i, value.length, formulas[i]));
  }
  return absl::OkStatus();
}

template <typename Step>
absl::Status SubstituteShape(Step& step, const FormulaScope& scope) {
  const auto set = [&](size_t axis, int64_t length, const std::string& formula) {
    step.shape[axis] = length;
    // A formula that comes to -1 is a mistake, and does not ask for the length to be inferred.
    return length >= 0 ? absl::OkStatus()
                       : Invalid("the length \"", formula, "\" is ", length, ", which is negative");
  };
  return Substitute(step, step.shape.size(), scope, set);
}

// Substitutes the formulas of a view step that has two numbers for each axis.
template <typename Step, typename Pair, typename Number>
absl::Status SubstitutePairs(Step& step, std::vector<Pair>& pairs, Number Pair::* first,
                             Number Pair::* second, const FormulaScope& scope) {
  const auto set = [&](size_t position, int64_t length, const std::string& /*formula*/) {
    pairs[position / 2].*(position % 2 == 0 ? first : second) = length;
    return absl::OkStatus();
  };
  return Substitute(step, 2 * pairs.size(), scope, set);
}

}  // namespace

absl::Span<const std::string> FormulasOf(const ViewStep& step) {
  return std::visit(
      [](const auto& which) -> absl::Span<const std::string> {
        if constexpr (requires { which.formulas; }) return which.formulas;
        return {};
      },
      step);
}

absl::StatusOr<ViewStep> EvaluateFormulas(const ViewStep& step, const FormulaScope& scope) {
  ViewStep evaluated = step;
  TW_RETURN_IF_ERROR(
      std::visit(Overloaded{
                     [&](ReshapeStep& s) { return SubstituteShape(s, scope); },
                     [&](ExpandStep& s) { return SubstituteShape(s, scope); },
                     [&](PadStep& s) {
                       return SubstitutePairs(s, s.pads, &Padding::before, &Padding::after, scope);
                     },
                     [&](SliceStep& s) {
                       return SubstitutePairs(s, s.ranges, &Range::start, &Range::stop, scope);
                     },
                     [](auto&) { return absl::OkStatus(); },
                 },
                 evaluated));
  return evaluated;
}

}  // namespace tilewire
