#include "tilewire/engine/ops/cumsum/cumsum.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class CumSumOperator final : public CellOperator {
 public:
  // The sums run along the first axis of `x` and `y`.
  CumSumOperator(const TensorSpec& x, const TensorSpec& y, const ResultSpec& result, const Cpu& cpu)
      : CellOperator("cumsum", {&result, 1}, x.view.size()),
        kernels_(&KernelsFor(cpu.isa).lines),
        type_(ArithmeticType(x.dtype)),
        length_(x.shape()[0]),
        grid_(GridOfLines(x.shape(), kCellElements / std::clamp<int64_t>(length_, 1, 32))),
        lines_(kCellElements / grid_.capacity()),
        x_(x, type_, kCellElements, cpu.isa, scratch_layout()),
        y_(y, type_, kCellElements, cpu.isa, scratch_layout()),
        total_(scratch_layout().Add(SizeOf(type_), grid_.capacity())) {
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, length_ == 0 ? 0 : grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      Cell cell = grid_[piece];
      const int64_t width = cell.count();
      std::memset(scratch + total_, 0, BytesOf(type_, width));
      for (; cell.begin[0] < length_; cell.begin[0] += lines_) {
        TW_RETURN_IF_ERROR(run.context->CheckCancelled());
        cell.size[0] = std::min(lines_, length_ - cell.begin[0]);
        kernels_->accumulate(type_, x_.Read(run.operands[0].data, cell, scratch), cell.size[0],
                             width, scratch + total_, y_.Target(run.results[0], cell, scratch));
        y_.Commit(run.results[0], cell, scratch);
      }
      return absl::OkStatus();
    });
  }

  const LineKernels* kernels_;
  DType type_;
  int64_t length_;
  Grid grid_;
  int64_t lines_;  // How many are taken at a time.
  CellIo x_;
  CellIo y_;
  int64_t total_;  // The offset of the sums so far in a worker's scratch.
};

}  // namespace

OperatorOr PlanCumSum(absl::Span<const TensorSpec> operands, const CumSumOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  TW_RETURN_IF_ERROR(CheckHoldsNumbers("x", operands[0]));
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, operands[0].rank()));
  TW_ASSIGN_OR_RETURN(const ResultSpec result,
                      LayOut(operands[0].dtype, operands[0].shape(), layout));
  const Dims order = OrderStartingWith(operands[0].view, axis);
  TensorSpec x = Permuted(operands[0], order);
  TensorSpec y = Permuted(result.tensor, order);
  if (options.reverse) {
    TW_ASSIGN_OR_RETURN(x.view, x.view.Flip({0}));
    TW_ASSIGN_OR_RETURN(y.view, y.view.Flip({0}));
  }
  if (options.exclusive && x.shape()[0] > 0) {
    std::vector<Padding> one_later(x.rank());
    one_later[0] = {1, -1};
    TW_ASSIGN_OR_RETURN(x.view, x.view.Pad(one_later, {}));
  }
  return std::make_unique<CumSumOperator>(x, y, result, cpu);
}

constinit const OpDefinition<CumSumOptions> CumSumOptions::kDefinition = {
    .name = {"cumsum", "The running sums along an axis. Integers wrap."},
    .fields = [](CumSumOptions& op) -> Fields {
      return {{"x"},
              {"axis", &op.axis, kRequired},
              {"exclusive", &op.exclusive},
              {"reverse", &op.reverse}};
    },
    .plan = PlanCumSum,
    .trace_rows = [](const CumSumOptions& op,
                     RowTracer& rows) { return !rows.IsAxis(op.axis) && rows.InPlace(); },
    .trace_positions =
        [](const CumSumOptions& op, PositionTracer& positions) {
          if (op.reverse || !positions.Holds(0, op.axis)) return;
          positions.Reads(0, op.axis);
          positions.Gives(op.axis);
        },
    .preferred_layout = LikeFirstOperand,
    .accepts_layout = IsStrided,
};

}  // namespace tilewire
