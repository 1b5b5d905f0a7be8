// Formulas: lengths that are worked out from the named axes of a program's inputs.
//
// A formula is text made of integers, names, + - * //, min(a, b), max(a, b) and brackets. Division
// rounds down. In a view step, shape[i] is a length of the tensor before that step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {

inline constexpr size_t kMaxFormulaBytes = 1024;

// How a length changes when a program is given more rows.
enum class Growth : uint8_t { kNone, kProportional, kOther };

struct FormulaValue {
  int64_t length = 0;
  Growth growth = Growth::kNone;
};

struct NamedLength {
  std::string_view name;
  FormulaValue value;
};

// What the words of a formula stand for.
struct FormulaScope {
  absl::Span<const NamedLength> names;  // The names are sorted.
  DimSpan shape;
  int row_axis = -1;  // The axis of `shape` that is proportional to the rows, if any.
};

absl::StatusOr<FormulaValue> EvaluateFormula(std::string_view formula, const FormulaScope& scope);

// Checks the syntax and the names, which needs no lengths.
absl::Status CheckFormula(std::string_view formula, absl::Span<const NamedLength> names);

// Refuses what a formula could not use as a name.
absl::Status CheckLengthName(std::string_view name);

// An option of an op that is a number, unless it has a formula.
struct LengthOption {
  int64_t value = 0;
  std::string formula;
};

// A view step has no formulas, or one for each of its numbers. An empty formula keeps the number.
using Formulas = std::vector<std::string>;

inline bool HasFormula(const Formulas& formulas, size_t number) {
  return number < formulas.size() && !formulas[number].empty();
}

}  // namespace tilewire
