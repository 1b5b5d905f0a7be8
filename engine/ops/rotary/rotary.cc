#include "tilewire/engine/ops/rotary/rotary.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class RotaryOperator final : public CellOperator {
 public:
  // The tensors are permuted alike, and their last axis stays last.
  RotaryOperator(bool interleaved, const TensorSpec& x, const TensorSpec& cos,
                 const TensorSpec& sin, const TensorSpec& y, const ResultSpec& result,
                 const Cpu& cpu)
      : CellOperator("rotary", {&result, 1}, 3 * x.view.size()),
        kernels_(&KernelsFor(cpu.isa).lines),
        interleaved_(interleaved),
        type_(ArithmeticType(x.dtype)),
        pairs_(cos.shape().back()),
        grid_(x.shape(), std::max(kCellElements, x.shape().back())),
        x_(x, type_, grid_.capacity(), cpu.isa, scratch_layout()),
        cos_(cos, type_, grid_.capacity() / 2, cpu.isa, scratch_layout()),
        sin_(sin, type_, grid_.capacity() / 2, cpu.isa, scratch_layout()),
        y_(y, type_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      const std::byte* const x = x_.Read(run.operands[0].data, cell, scratch);
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      if (2 * pairs_ < cell.size.back()) std::memcpy(y, x, BytesOf(type_, cell.count()));
      if (pairs_ > 0) Rotate(run, cell, x, y, scratch);
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  void Rotate(const Arguments& run, Cell cell, const std::byte* x, std::byte* y,
              std::byte* scratch) const {
    const int64_t row_bytes = BytesOf(type_, cell.size.back());
    cell.size.back() = pairs_;
    const std::byte* const cos = cos_.Read(run.operands[1].data, cell, scratch);
    const std::byte* const sin = sin_.Read(run.operands[2].data, cell, scratch);
    for (int64_t row = 0; row < cell.count() / pairs_; ++row) {
      const int64_t angles = BytesOf(type_, row * pairs_);
      kernels_->rotate(type_, x + row * row_bytes, cos + angles, sin + angles, pairs_, interleaved_,
                       y + row * row_bytes);
    }
  }

  const LineKernels* kernels_;
  bool interleaved_;
  DType type_;
  int64_t pairs_;
  Grid grid_;
  CellIo x_;
  CellIo cos_;
  CellIo sin_;
  CellIo y_;
};

}  // namespace

OperatorOr PlanRotary(absl::Span<const TensorSpec> operands, const RotaryOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  constexpr const char* kNames[] = {"x", "cos", "sin"};
  TW_RETURN_IF_ERROR(CheckOperands(operands, kNames));
  for (size_t i = 0; i < operands.size(); ++i) {
    TW_RETURN_IF_ERROR(CheckHoldsFloats(kNames[i], operands[i]));
    if (operands[i].rank() == 0)
      return Invalid(kNames[i], " is a scalar, but needs at least one axis");
  }
  const TensorSpec& x = operands[0];
  Dims angles = x.shape();
  angles.back() = operands[1].shape().back();
  if (2 * angles.back() > x.shape().back()) {
    return Invalid("cos is ", ToString(operands[1].shape()), ", but x is ", ToString(x.shape()),
                   " and so has at most ", x.shape().back() / 2, " pairs");
  }
  TW_ASSIGN_OR_RETURN(const TensorSpec cos, Broadcast("cos", operands[1], angles));
  TW_ASSIGN_OR_RETURN(const TensorSpec sin, Broadcast("sin", operands[2], angles));
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  const Dims order = OrderEndingIn(result.tensor.view, x.rank() - 1);
  return std::make_unique<RotaryOperator>(options.interleaved, Permuted(x, order),
                                          Permuted(cos, order), Permuted(sin, order),
                                          Permuted(result.tensor, order), result, cpu);
}

constinit const OpDefinition<RotaryOptions> RotaryOptions::kDefinition = {
    .name = {"rotary",
             "Turns each pair (u, v) along the last axis into (u cos - v sin, v cos + u sin). With "
             "n entries in `cos`, the pairs are (i, i + n), or (2i, 2i + 1) if `interleaved`."},
    .fields = [](RotaryOptions& op) -> Fields {
      return {{"x"}, {"cos"}, {"sin"}, {"interleaved", &op.interleaved}};
    },
    .plan = PlanRotary,
    .trace_rows =
        [](const RotaryOptions&, RowTracer& rows) {
          return !rows.IsAxis(-1) && rows.BroadcastAll() && rows.InPlace();
        },
    .preferred_layout = LikeFirstOperand,
};

}  // namespace tilewire
