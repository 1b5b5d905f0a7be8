// Asks any op's definition, and works out what follows from its fields.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/op.h"

namespace tilewire {

// Returns ask(the op's definition, its options).
template <typename Question>
auto Ask(const Op& op, Question ask) {
  return std::visit([&](const auto& options) { return ask(options.kDefinition, options); }, op);
}

const OpName& NameAndSummary(const Op& op);

// Returns the op's fields, which point into `op`. The fields of a const op are only for reading.
Fields FieldsOf(const Op& op);

std::span<const char* const> ResultNames(const Op& op);
inline int ResultCount(const Op& op) { return static_cast<int>(ResultNames(op).size()); }

OperatorOr PlanOp(const Op& op, Specs operands, const ResultLayout& layout, const Cpu& cpu);

// Fails for an op that is no product.
BlockwiseProductOr PlanBlockwiseOp(const Op& op, Specs operands, const Cpu& cpu);

// Whether the op takes a layout, other than row-major, for its first result.
bool AcceptsLayout(const Op& op, const ResultLayout& layout);

// Returns whether the op keeps the tracer's axis of its result apart, and fills the tracer in.
bool TraceRowsOf(const Op& op, RowTracer& tracer);

// The op that writes out a view.
const Op& CopyOp();

// Refuses too many or too few operands, and options that name one that is not there.
absl::Status CheckOperandCount(const Op& op, int count);

// The field that holds an operand, such as "a", "w" or "bias".
std::string OperandName(const Op& op, int operand);

// The op's output pipeline, or null if it has none.
const std::vector<Stage>* StagesOf(const Op& op);
std::vector<Stage>* StagesOf(Op& op);

// Whether any option is a list of numbers with more than one entry, other than a list of axes.
bool HoldsLongList(const Op& op);

// Returns a field for each of the op's lengths that is given by a formula.
std::vector<Field> FormulaFields(const Op& op);

}  // namespace tilewire
