// Running sums along an axis, taken in order.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct CumSumOptions {
  int axis = 0;
  bool exclusive = false;  // Each sum leaves its own element out.
  bool reverse = false;    // The sums run from the end.

  static const OpDefinition<CumSumOptions> kDefinition;
};

// The one operand holds floats or integers. The result has its type.
OperatorOr PlanCumSum(absl::Span<const TensorSpec> operands, const CumSumOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
