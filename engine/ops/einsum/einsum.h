// Sums of products in Einstein's notation, as numpy.einsum takes it.
#pragma once

#include <string>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct EinsumOptions {
  std::string equation;  // Such as "bij,bjk->bik".

  static const OpDefinition<EinsumOptions> kDefinition;
};

// The operands hold floats, and the result has their promoted type. They are multiplied from left
// to right.
OperatorOr PlanEinsum(absl::Span<const TensorSpec> operands, const EinsumOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
