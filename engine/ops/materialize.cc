#include "tilewire/engine/ops/materialize.h"

#include "tilewire/engine/ops/cell_operator.h"
#include "tilewire/engine/ops/copy.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

OperatorOr PlanMaterialize(absl::Span<const TensorSpec> operands, const ResultLayout& layout,
                           const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  if (IsBlockFormat(x.dtype) && !HasBlocksInRows(x.view)) {
    return Invalid("x is the transpose of ", Name(x.dtype), " blocks; dequantize it instead");
  }
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  if (!IsBlockFormat(x.dtype)) return PlanCopy("copy", operands, 0, result, result.tensor, cpu);

  const TensorSpec bytes = {DType::kUInt8, View({result.bytes})};
  return PlanCopy("copy", {&bytes, 1}, 0, result, bytes, cpu);
}

}  // namespace tilewire
