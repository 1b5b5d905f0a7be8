#include "tilewire/engine/ops/arange/arange.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class ArangeOperator final : public CellOperator {
 public:
  ArangeOperator(int64_t start, int64_t step, const ResultSpec& result, const Cpu& cpu)
      : CellOperator("arange", {&result, 1}, result.tensor.view.size()),
        start_(start),
        step_(step),
        type_(IsFloat(result.tensor.dtype) ? DType::kFloat64 : result.tensor.dtype),
        grid_(result.tensor.shape(), kCellElements),
        y_(result.tensor, type_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), result.tensor.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      for (int64_t i = 0; i < cell.count(); ++i) {
        const int64_t value = start_ + (cell.begin[0] + i) * step_;
        if (type_ == DType::kFloat64) {
          As<double>(y)[i] = static_cast<double>(value);
        } else {
          std::memcpy(y + BytesOf(type_, i), &value, SizeOf(type_));  // The low bytes come first.
        }
      }
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  int64_t start_;
  int64_t step_;
  DType type_;
  Grid grid_;
  CellIo y_;
};

}  // namespace

OperatorOr PlanArange(absl::Span<const TensorSpec> operands, const ArangeOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {}));
  TW_ASSIGN_OR_RETURN(const int64_t start, NumberOf("start", options.start));
  TW_ASSIGN_OR_RETURN(const int64_t stop, NumberOf("stop", options.stop));
  TW_ASSIGN_OR_RETURN(const int64_t step, NumberOf("step", options.step));
  if (step == 0) return Invalid("step is 0");
  if (!IsFloat(options.dtype) && !IsInteger(options.dtype)) {
    return Invalid("dtype is ", Name(options.dtype), " but must be a float or an integer type");
  }
  const int64_t distance = step > 0 ? stop - start : start - stop;
  const int64_t count = CeilDiv(std::max<int64_t>(distance, 0), std::abs(step));
  for (const int64_t end : {start, start + (count - 1) * step}) {
    if (count > 0) TW_RETURN_IF_ERROR(EncodeScalar(end, options.dtype).status());
  }
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(options.dtype, {count}, layout));
  return std::make_unique<ArangeOperator>(start, step, result, cpu);
}

constinit const OpDefinition<ArangeOptions> ArangeOptions::kDefinition = {
    .name = {"arange", "The integers of Python's `range(start, stop, step)`, as a vector."},
    .fields = [](ArangeOptions& op) -> Fields {
      return {{"start", &op.start},
              {"stop", &op.stop, kRequired},
              {"step", &op.step},
              {"dtype", &op.dtype}};
    },
    .plan = PlanArange,
    .trace_positions =
        [](const ArangeOptions& op, PositionTracer& positions) {
          const auto is = [](const LengthOption& option, int64_t value) {
            return option.formula.empty() && option.value == value;
          };
          if (is(op.start, 0) && is(op.step, 1) && positions.IsLength(op.stop)) positions.Gives(0);
        },
};

}  // namespace tilewire
