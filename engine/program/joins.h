// Joins whose parts are computed in their places, so that nothing is copied.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// Each part is an operator of its own, and these limits bound the memory that they take.
inline constexpr int64_t kMaxJoinedParts = 256;
inline constexpr int64_t kMaxPartOperands = 8;

// Returns the axis along which the op joins, counted from the front, if it is a join.
std::optional<int> JoinAxis(const Op& op, int rank);

// Returns a part that only copies one operand of `whole`.
BoundOp CopyOf(const BoundOp& whole, int operand);
bool IsCopy(const BoundOp& bound);

// Returns a join with its parts spelled out, as copies if they are not yet.
BoundOp WithParts(const BoundOp& join, int axis);

// Returns the join of `parts` along `axis`, or nothing if they are beyond the limits.
std::optional<BoundOp> Join(std::vector<BoundOp> parts, Dims lengths, int axis);

// These two plan a join that has parts. The second needs products that are joined by columns.
OperatorOr PlanJoin(const BoundOp& join, const ResultSpec& result, const Cpu& cpu);
BlockwiseProductOr PlanJoinOfProducts(const BoundOp& join, const Cpu& cpu);

}  // namespace tilewire
