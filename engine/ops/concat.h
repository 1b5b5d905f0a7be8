// Joins tensors along an axis.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct ConcatOptions {
  int axis = 0;

  static const OpDefinition<ConcatOptions> kDefinition;
};

// The operands are the parts: at least one, of one dtype, and alike on the other axes.
OperatorOr PlanConcat(absl::Span<const TensorSpec> operands, const ConcatOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
