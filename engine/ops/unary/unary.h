// The family of ops that apply one function to each element.
#pragma once

#include <cstdint>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// kernels/unary_functions.h lists the functions.
enum class UnaryFunction : uint8_t;

struct UnaryOptions {
  UnaryFunction function{};

  static const OpDefinition<UnaryOptions> kDefinition;
};

// The one operand holds floats or, for some functions, integers. The result has its type.
OperatorOr PlanUnary(absl::Span<const TensorSpec> operands, const UnaryOptions& options,
                     const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
