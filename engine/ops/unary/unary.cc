#include "tilewire/engine/ops/unary/unary.h"

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/kernels/unary_functions.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/elementwise.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

OperatorOr PlanUnary(absl::Span<const TensorSpec> operands, const UnaryOptions& options,
                     const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(
      (TakesIntegers(options.function) ? CheckHoldsNumbers : CheckHoldsFloats)("x", x));
  const DType type = ArithmeticType(x.dtype);
  const auto kernel = [options, type, unary = KernelsFor(cpu.isa).elements.unary](
                          const std::byte* const* in, std::byte* out, int64_t count) {
    unary(options.function, type, in[0], out, count);
    return absl::OkStatus();
  };
  return PlanElementwise(operands, "x", {"unary", x.dtype, {type}, type, kernel}, layout, cpu);
}

constinit const OpDefinition<UnaryOptions> UnaryOptions::kDefinition = {
    .family = kUnaryNames,
    .fields = [](UnaryOptions&) -> Fields { return {{"x"}}; },
    .plan = PlanUnary,
    .trace_rows = [](const UnaryOptions&, RowTracer& rows) { return rows.InPlace(); },
    .preferred_layout = LikeFirstOperand,
};

}  // namespace tilewire
