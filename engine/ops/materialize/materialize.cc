#include "tilewire/engine/ops/materialize.h"

#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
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

constinit const OpDefinition<MaterializeOptions> MaterializeOptions::kDefinition = {
    .name = {"materialize", "Writes out the elements of a view."},
    .fields = [](MaterializeOptions&) -> Fields { return {{"x"}}; },
    .plan = [](Specs operands, const MaterializeOptions&, const ResultLayout& layout,
               const Cpu& cpu) { return PlanMaterialize(operands, layout, cpu); },
    .trace_rows = [](const MaterializeOptions&, RowTracer& rows) { return rows.InPlace(); },
};

}  // namespace tilewire
