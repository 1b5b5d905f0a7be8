// The family of ops that reduce some axes of a tensor to one element.
#pragma once

#include <cstdint>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// kernels/reduce_functions.h lists the functions.
enum class ReduceFunction : uint8_t;

struct ReduceOptions {
  ReduceFunction function{};
  Dims axes;               // An empty list reduces every axis.
  bool keep_axes = false;  // The reduced axes stay, with length 1.

  static const OpDefinition<ReduceOptions> kDefinition;
};

// The one operand holds floats or integers. The result has its type.
OperatorOr PlanReduce(absl::Span<const TensorSpec> operands, const ReduceOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
