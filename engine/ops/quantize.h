// Conversions between floats and quantized integers.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/quantization.h"

namespace tilewire {

struct QuantizeOptions {
  DType dtype = DType::kInt8;  // An 8- or 16-bit integer type.
  // If no scales are given, the scales and zero points come from the data's range, widened to hold
  // 0: for the tensor, or for each index of the axis if one is set.
  Quantization quantization;
  bool symmetric = false;  // Takes a range that is symmetric about 0.

  static const OpDefinition<QuantizeOptions> kDefinition;
};

struct DequantizeOptions {
  Quantization quantization;  // This is empty for a block format.
  DType dtype = DType::kFloat32;

  static const OpDefinition<DequantizeOptions> kDefinition;
};

// The operands are x, which holds floats, and then the lists that the quantization names. There are
// three results: the integers in `layout`, the float32 scales and the int32 zero points. Those two
// are scalars, or vectors along the axis.
OperatorOr PlanQuantize(absl::Span<const TensorSpec> operands, const QuantizeOptions& options,
                        const ResultLayout& layout, const Cpu& cpu);

// The operands are x and the lists that the quantization names. x holds 8- or 16-bit integers,
// int32 or a block format.
OperatorOr PlanDequantize(absl::Span<const TensorSpec> operands, const DequantizeOptions& options,
                          const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
