// The operator under every op that only moves elements.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// Copies operand i, seen as sources[i], into the result, seen as `target`. Several sources lie side
// by side along `axis`. The caller has checked that shapes and types agree, and that none is a
// block format.
OperatorOr PlanCopy(const char* algorithm, absl::Span<const TensorSpec> sources, int axis,
                    const ResultSpec& result, const TensorSpec& target, const Cpu& cpu);

}  // namespace tilewire
