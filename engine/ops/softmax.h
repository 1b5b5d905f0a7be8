// Softmax computes exp(x) / sum(exp(x)) along an axis.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct SoftmaxOptions {
  int axis = -1;

  static const OpDefinition<SoftmaxOptions> kDefinition;
};

// The logarithm of that.
struct LogSoftmaxOptions {
  int axis = -1;

  static const OpDefinition<LogSoftmaxOptions> kDefinition;
};

// The one operand holds floats. The result has its type.
OperatorOr PlanSoftmax(absl::Span<const TensorSpec> operands, const SoftmaxOptions& options,
                       const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
