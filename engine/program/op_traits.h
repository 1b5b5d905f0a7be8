// What the planner needs to know of each kind of op.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/program/graph.h"

namespace tilewire {

// Calls the op's own planner.
OperatorOr PlanOp(const Op& op, absl::Span<const TensorSpec> operands, const ResultLayout& layout,
                  const Cpu& cpu);

// Refuses too many or too few operands, and stages that name one that is not there.
absl::Status CheckOperandCount(const Op& op, int count);

int ResultCount(const Op& op);

// The field that holds an operand, such as "a", "w" or "bias".
std::string OperandName(const Op& op, int operand);

// The op's output pipeline, or null if it has none.
const std::vector<Stage>* StagesOf(const Op& op);
std::vector<Stage>* StagesOf(Op& op);

// The operand that a stage reads, or null.
const int* OperandOf(const Stage& stage);
int* OperandOf(Stage& stage);

// The `axis` of a stage whose effect differs from one index of that axis to the next, or null.
const std::optional<int>* AxisOf(const Stage& stage);
std::optional<int>* AxisOf(Stage& stage);

// What an error about the node starts with.
std::string Label(const Node& node);

// An axis that planning has accepted, counted from the front.
inline int FromFront(int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// Lambdas as one visitor of a variant.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace tilewire
