// Element-wise arithmetic with NumPy's broadcasting.
#pragma once

#include <optional>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/binary_operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/quantization.h"

namespace tilewire {

struct BinaryOptions {
  BinaryOperator op = BinaryOperator::kAdd;
  // 8-bit operands take all three quantizations or none, each with one scale. The result has the
  // bits of dequantizing, computing in float32 and quantizing to the type of a.
  std::optional<Quantization> a_quantization;
  std::optional<Quantization> b_quantization;
  std::optional<Quantization> result_quantization;

  static const OpDefinition<BinaryOptions> kDefinition;
};

// The operands are a and b: floats, which are promoted, or integers of one type. Integers wrap, and
// their quotients round towards zero. An integer divided by 0 gives 0.
OperatorOr PlanBinary(absl::Span<const TensorSpec> operands, const BinaryOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
