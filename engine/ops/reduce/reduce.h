// The families of ops that reduce some axes of a tensor to one element.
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

struct ArgReduceOptions {
  enum class Function : uint8_t { kArgMax, kArgMin };

  Function function{};
  int axis = 0;
  bool keep_axes = false;
  bool last = false;  // Takes the last of equal elements, and not the first.

  static const OpDefinition<ArgReduceOptions> kDefinition;
};

// The one operand holds floats or integers, and the axis is not empty. The result is int64.
OperatorOr PlanArgReduce(absl::Span<const TensorSpec> operands, const ArgReduceOptions& options,
                         const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
