#include "tilewire/engine/ops/unary/unary.h"

#include <memory>

#include "tilewire/engine/kernels/unary_functions.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class UnaryOperator final : public CellOperator {
 public:
  // `x` and `y` are permuted to the order of the result's memory.
  UnaryOperator(UnaryFunction function, const TensorSpec& x, const TensorSpec& y,
                const ResultSpec& result, const Cpu& cpu)
      : CellOperator("unary", {&result, 1}, x.view.size()),
        kernels_(&KernelsFor(cpu.isa).elements),
        function_(function),
        type_(ArithmeticType(x.dtype)),
        grid_(x.shape(), kCellElements, &x.view),
        x_(x, type_, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(y, type_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      kernels_->unary(function_, type_, x_.Read(run.operands[0].data, cell, scratch),
                      y_.Target(run.results[0], cell, scratch), cell.count());
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  const ElementKernels* kernels_;
  UnaryFunction function_;
  DType type_;
  Grid grid_;
  CellIo x_;
  CellIo y_;
};

}  // namespace

OperatorOr PlanUnary(absl::Span<const TensorSpec> operands, const UnaryOptions& options,
                     const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsFloats("x", x));
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  const Dims order = MemoryOrder(result.tensor.view);
  return std::make_unique<UnaryOperator>(options.function, Permuted(x, order),
                                         Permuted(result.tensor, order), result, cpu);
}

constinit const OpDefinition<UnaryOptions> UnaryOptions::kDefinition = {
    .family = kUnaryNames,
    .fields = [](UnaryOptions&) -> Fields { return {{"x"}}; },
    .plan = PlanUnary,
    .trace_rows = [](const UnaryOptions&, RowTracer& rows) { return rows.InPlace(); },
    .preferred_layout = LikeFirstOperand,
};

}  // namespace tilewire
