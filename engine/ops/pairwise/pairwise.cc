#include "tilewire/engine/ops/pairwise/pairwise.h"

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/kernels/pairwise_functions.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/elementwise.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

OperatorOr PlanPairwise(absl::Span<const TensorSpec> operands, const PairwiseOptions& options,
                        const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"a", "b"}));
  const DType dtype = operands[0].dtype;
  if (operands[1].dtype != dtype) {
    return Invalid("a is ", Name(dtype), " and b is ", Name(operands[1].dtype),
                   ", but they must have one type");
  }
  if (!Takes(options.function, dtype)) return Invalid("this op does not take ", Name(dtype));
  const DType type = ArithmeticType(dtype);
  const auto kernel = [options, type, pairwise = KernelsFor(cpu.isa).elements.pairwise](
                          const std::byte* const* in, std::byte* out, int64_t count) {
    if (pairwise(options.function, type, in[0], in[1], out, count)) return absl::OkStatus();
    return Invalid("b holds 0, and an integer cannot be divided by zero");
  };
  const DType result = IsComparison(options.function) ? DType::kBool : dtype;
  return PlanElementwise(operands, "a and b",
                         {"pairwise", result, {type, type}, ArithmeticType(result), kernel}, layout,
                         cpu);
}

constinit const OpDefinition<PairwiseOptions> PairwiseOptions::kDefinition = {
    .family = kPairwiseNames,
    .fields = [](PairwiseOptions&) -> Fields { return {{"a"}, {"b"}}; },
    .plan = PlanPairwise,
    .trace_rows = [](const PairwiseOptions&, RowTracer& rows) { return rows.BroadcastAll(); },
    .preferred_layout = LikeLargestOperand,
};

}  // namespace tilewire
