// Evenly spaced integers, such as the positions of a sequence.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/formula.h"

namespace tilewire {

// Python's range(start, stop, step).
struct ArangeOptions {
  LengthOption start;
  LengthOption stop;
  LengthOption step = {1};
  DType dtype = DType::kInt64;

  static const OpDefinition<ArangeOptions> kDefinition;
};

// There are no operands. The result is a vector of integers or floats. Formulas are for Plan::Make
// to evaluate, and are refused here.
OperatorOr PlanArange(absl::Span<const TensorSpec> operands, const ArangeOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
