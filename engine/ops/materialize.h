// Writes out the elements of a view.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct MaterializeOptions {
  static const OpDefinition<MaterializeOptions> kDefinition;
};

// The one operand is x. A block format is copied whole: it must not be transposed, and its result
// is row-major.
OperatorOr PlanMaterialize(absl::Span<const TensorSpec> operands, const ResultLayout& layout,
                           const Cpu& cpu);

}  // namespace tilewire
