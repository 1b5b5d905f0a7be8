// Matrix products with the shapes and broadcasting of numpy.matmul.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct MatMulOptions {
  std::vector<int32_t> a_zero_points;  // None, one, or one for each row.
  std::vector<int32_t> b_zero_points;  // None, one, or one for each column.
  std::vector<Stage> stages;
  Math math = Math::kStrict;
};

// The operands are a, b, and then the tensors that the stages name.
OperatorOr PlanMatMul(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
