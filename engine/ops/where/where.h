// Chooses each element from one of two tensors, with NumPy's broadcasting.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct WhereOptions {
  static const OpDefinition<WhereOptions> kDefinition;
};

// The operands are a bool condition, and a and b, which have the type of the result.
OperatorOr PlanWhere(absl::Span<const TensorSpec> operands, const WhereOptions& options,
                     const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
