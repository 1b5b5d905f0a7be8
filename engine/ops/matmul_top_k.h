// Finds the best k of each row of a product, without storing the product.
#pragma once

#include "tilewire/engine/ops/matmul.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/ops/top_k.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// Takes the operands of the product, and gives the results that PlanTopK would give for it, both
// row-major. It refuses a top-k along any axis but the columns, and a k so large that the
// candidates would take more memory than the product.
OperatorOr PlanMatMulTopK(absl::Span<const TensorSpec> operands, const MatMulOptions& product,
                          const TopKOptions& top_k, const Cpu& cpu);

// Plans the top-k of an already planned product whose last axis is its columns.
OperatorOr PlanTopKOfProduct(std::unique_ptr<const BlockwiseProduct> product,
                             const TopKOptions& top_k, const Cpu& cpu);

}  // namespace tilewire
