// Matrix products with the shapes and broadcasting of numpy.matmul.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/quantization.h"

namespace tilewire {

struct MatMulOptions {
  std::vector<int32_t> a_zero_points;  // There are no zero points, one, or one for each row.
  std::vector<int32_t> b_zero_points;  // There are no zero points, one, or one for each column.
  std::vector<Stage> stages;
  Math math = Math::kStrict;
  // In place of a list, these give the position of an operand that holds it, with entries from -128
  // to 255.
  std::optional<int> a_zero_points_operand;
  std::optional<int> b_zero_points_operand;
  // With this, b is int8 and stands for the float32 that dequantizing gives, by one scale or one
  // for each column. No request has such a field: the planner sets it when it fuses the two ops.
  std::optional<Quantization> b_scaling;

  static const OpDefinition<MatMulOptions> kDefinition;
};

// The operands are a, b, and then the tensors that the options name.
OperatorOr PlanMatMul(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

// Finished values of a product. Rows count through all the batches.
struct ProductBlock {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  // The values are in the result's type, and valid only until the consumer returns.
  const std::byte* values;
  int64_t stride;  // The distance between rows, in bytes.
};

// A product that can also hand its result over block by block, while each is in cache.
class BlockwiseProduct : public Operator {
 public:
  // A consumer gets each element once, in no set order. Concurrent invocations have different
  // workers, which are below info().threads.
  using Consumer = absl::FunctionRef<void(int worker, const ProductBlock& block)>;

  virtual absl::Status RunInto(absl::Span<const Operand> operands, Consumer consumer,
                               const Context& context) const = 0;
};

absl::StatusOr<std::unique_ptr<const BlockwiseProduct>> PlanBlockwiseProduct(
    absl::Span<const TensorSpec> operands, const MatMulOptions& options, const Cpu& cpu);

}  // namespace tilewire
