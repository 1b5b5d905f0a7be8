#include "tilewire/engine/ops/where/where.h"

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/elementwise.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

OperatorOr PlanWhere(absl::Span<const TensorSpec> operands, const WhereOptions& /*options*/,
                     const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"condition", "a", "b"}));
  const DType dtype = operands[1].dtype;
  TW_RETURN_IF_ERROR(CheckHolds("condition", operands[0], DType::kBool));
  TW_RETURN_IF_ERROR(CheckHoldsElements("a", operands[1]));
  TW_RETURN_IF_ERROR(CheckHolds("b", operands[2], dtype));
  const auto kernel = [dtype, select = KernelsFor(cpu.isa).elements.select](
                          const std::byte* const* in, std::byte* out, int64_t count) {
    select(SizeOf(dtype), in[0], in[1], in[2], out, count);
    return absl::OkStatus();
  };
  return PlanElementwise(operands, "condition, a and b",
                         {"where", dtype, {DType::kBool, dtype, dtype}, dtype, kernel}, layout,
                         cpu);
}

constinit const OpDefinition<WhereOptions> WhereOptions::kDefinition = {
    .name = {"where", "a where the condition is true, and b elsewhere."},
    .fields = [](WhereOptions&) -> Fields { return {{"condition"}, {"a"}, {"b"}}; },
    .plan = PlanWhere,
    .trace_rows = [](const WhereOptions&, RowTracer& rows) { return rows.BroadcastAll(); },
    .preferred_layout = LikeLargestOperand,
    .as_stages = [](const WhereOptions&, Specs operands, int operand) -> std::vector<StageForm> {
      if (operand == 0 || !IsFloat(operands[operand].dtype)) return {};
      return {{{WhereStage{0, 3 - operand, operand == 2}}, {operands.begin(), operands.end()}}};
    },
};

}  // namespace tilewire
