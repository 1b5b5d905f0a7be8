// Keeps one triangle of each matrix, and zeroes the rest.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/formula.h"

namespace tilewire {

struct TriangleOptions {
  LengthOption diagonal;  // The last diagonal that is kept, as column - row.
  bool upper = false;

  static const OpDefinition<TriangleOptions> kDefinition;
};

// The one operand has at least two axes, and any type but a block format.
OperatorOr PlanTriangle(absl::Span<const TensorSpec> operands, const TriangleOptions& options,
                        const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
