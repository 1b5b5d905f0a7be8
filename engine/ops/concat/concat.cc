#include "tilewire/engine/ops/concat.h"

#include <cstddef>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/copy.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status CheckPart(const TensorSpec& part, const TensorSpec& first, int axis) {
  TW_RETURN_IF_ERROR(CheckSpec(part));
  if (IsBlockFormat(part.dtype)) return Invalid(Name(part.dtype), " cannot be joined");
  if (part.dtype != first.dtype) {
    return Invalid("it is ", Name(part.dtype), " but parts[0] is ", Name(first.dtype));
  }
  Dims expected = first.shape();
  if (part.rank() == first.rank()) expected[axis] = part.shape()[axis];
  if (part.shape() != expected) {
    return Invalid("it is ", ToString(part.shape()), " but parts[0] is ", ToString(first.shape()),
                   ", and only axis ", axis, " may differ");
  }
  return absl::OkStatus();
}

}  // namespace

OperatorOr PlanConcat(absl::Span<const TensorSpec> operands, const ConcatOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  if (operands.empty()) return Invalid("parts is empty");
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, operands[0].rank()));
  Dims shape = operands[0].shape();
  shape[axis] = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const absl::Status status = CheckPart(operands[i], operands[0], axis); !status.ok()) {
      return Annotate(status, absl::StrCat("parts[", i, "]"));
    }
    shape[axis] += operands[i].shape()[axis];
    if (shape[axis] > kMaxElements) return Invalid("the parts add up to more than 2^48 elements");
  }
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(operands[0].dtype, shape, layout));
  return PlanCopy("concat", operands, axis, result, result.tensor, cpu);
}

constinit const OpDefinition<ConcatOptions> ConcatOptions::kDefinition = {
    .name = {"concat", "Joins tensors of one type along an axis."},
    .fields = [](ConcatOptions& op) -> Fields {
      return {{"parts", ManyOperands{}}, {"axis", &op.axis}};
    },
    .plan = PlanConcat,
    .trace_rows =
        [](const ConcatOptions& op, RowTracer& rows) {
          for (int part = 0; part < rows.operand_count(); ++part) rows.Along(part, rows.axis());
          return !rows.IsAxis(op.axis);
        },
    .preferred_layout = LikeLargestOperand,
    .join_axis = [](const ConcatOptions& op) { return op.axis; },
};

}  // namespace tilewire
