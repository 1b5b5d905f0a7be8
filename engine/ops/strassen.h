// Strassen's algorithm, for large float32 products in fast math.
#pragma once

#include "tilewire/engine/ops/matmul.h"

namespace tilewire {

// Whether Strassen's algorithm suits a product that has passed its checks.
bool SuitsStrassen(absl::Span<const TensorSpec> operands, const MatMulOptions& options);

OperatorOr PlanStrassen(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                        const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
