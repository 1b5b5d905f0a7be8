#include "tilewire/engine/ops/astype/astype.h"

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/elementwise.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

OperatorOr PlanAsType(absl::Span<const TensorSpec> operands, const AsTypeOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  TW_RETURN_IF_ERROR(CheckHoldsElements("x", operands[0]));
  TW_RETURN_IF_ERROR(CheckHoldsElements("dtype", {options.dtype}));
  if (operands[0].dtype == options.dtype) return PlanMaterialize(operands, layout, cpu);
  const DType from = ArithmeticType(operands[0].dtype);
  // A 16-bit float is rounded from float64, so that it is not rounded twice.
  const DType to = ArithmeticType(options.dtype) == options.dtype ? options.dtype : DType::kFloat64;
  const auto kernel = [from, to, astype = KernelsFor(cpu.isa).elements.astype](
                          const std::byte* const* in, std::byte* out, int64_t count) {
    astype(from, in[0], to, out, count);
    return absl::OkStatus();
  };
  return PlanElementwise(operands, "x", {"astype", options.dtype, {from}, to, kernel}, layout, cpu);
}

constinit const OpDefinition<AsTypeOptions> AsTypeOptions::kDefinition = {
    .name = {"astype",
             "Each element as another type. Integers wrap. Floats become integers by rounding "
             "towards zero and saturating, and NaN becomes 0. All but 0 is true."},
    .fields = [](AsTypeOptions& op) -> Fields { return {{"x"}, {"dtype", &op.dtype, kRequired}}; },
    .plan = PlanAsType,
    .trace_rows = [](const AsTypeOptions&, RowTracer& rows) { return rows.InPlace(); },
    .preferred_layout = LikeFirstOperand,
    .as_scaling = [](const AsTypeOptions& op, Specs operands) -> std::optional<Quantization> {
      if (operands[0].dtype != DType::kInt8 || op.dtype != DType::kFloat32) return std::nullopt;
      return Quantization{.scales = {1}};
    },
};

}  // namespace tilewire
