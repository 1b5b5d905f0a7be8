// Converts elements from any type to any other.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct AsTypeOptions {
  DType dtype = DType::kFloat32;

  static const OpDefinition<AsTypeOptions> kDefinition;
};

// The one operand is x. Neither type is a block format.
OperatorOr PlanAsType(absl::Span<const TensorSpec> operands, const AsTypeOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
