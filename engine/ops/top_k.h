// Finds the k largest or smallest elements along an axis.
#pragma once

#include <cstdint>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct TopKOptions {
  int64_t k = 1;
  int axis = -1;
  bool smallest = false;

  static const OpDefinition<TopKOptions> kDefinition;
};

// The one operand holds floats or integers. There are two results, both in `layout`: the values and
// their int64 indices, sorted, with ties to the lower index and NaN last.
OperatorOr PlanTopK(absl::Span<const TensorSpec> operands, const TopKOptions& options,
                    const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
