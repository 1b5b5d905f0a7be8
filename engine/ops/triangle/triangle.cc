#include "tilewire/engine/ops/triangle/triangle.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class TriangleOperator final : public CellOperator {
 public:
  TriangleOperator(const TensorSpec& x, int64_t diagonal, bool upper, const ResultSpec& result,
                   const Cpu& cpu)
      : CellOperator("triangle", {&result, 1}, 0),
        diagonal_(diagonal),
        upper_(upper),
        dtype_(x.dtype),
        grid_(x.shape(), kCellElements, &x.view),
        x_(x, dtype_, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(result.tensor, dtype_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      std::memcpy(y, x_.Read(run.operands[0].data, cell, scratch), BytesOf(dtype_, cell.count()));
      ZeroTheRest(cell, y);
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  void ZeroTheRest(const Cell& cell, std::byte* y) const {
    const size_t row_axis = cell.size.size() - 2;
    const int64_t width = cell.size.back();
    for (int64_t line = 0; line < cell.count() / width; ++line, y += BytesOf(dtype_, width)) {
      const int64_t row = cell.begin[row_axis] + line % cell.size[row_axis];
      const int64_t on_diagonal = row + diagonal_ - cell.begin.back();
      const int64_t first = upper_ ? 0 : std::clamp<int64_t>(on_diagonal + 1, 0, width);
      const int64_t end = upper_ ? std::clamp<int64_t>(on_diagonal, 0, width) : width;
      std::memset(y + BytesOf(dtype_, first), 0, BytesOf(dtype_, end - first));
    }
  }

  int64_t diagonal_;
  bool upper_;
  DType dtype_;
  Grid grid_;
  CellIo x_;
  CellIo y_;
};

}  // namespace

OperatorOr PlanTriangle(absl::Span<const TensorSpec> operands, const TriangleOptions& options,
                        const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsElements("x", x));
  if (x.rank() < 2) return Invalid("x is ", ToString(x.shape()), ", but needs at least two axes");
  TW_ASSIGN_OR_RETURN(const int64_t diagonal, NumberOf("diagonal", options.diagonal));
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  return std::make_unique<TriangleOperator>(x, diagonal, options.upper, result, cpu);
}

constinit const OpDefinition<TriangleOptions> TriangleOptions::kDefinition = {
    .name = {"triangle",
             "Keeps the elements of each matrix whose column - row is at most `diagonal`, or with "
             "`upper` at least that, and zeroes the rest."},
    .fields = [](TriangleOptions& op) -> Fields {
      return {{"x"}, {"diagonal", &op.diagonal}, {"upper", &op.upper}};
    },
    .plan = PlanTriangle,
    .trace_rows = [](const TriangleOptions&,
                     RowTracer& rows) { return rows.axis() < rows.rank() - 2 && rows.InPlace(); },
    .trace_positions =
        [](const TriangleOptions& op, PositionTracer& positions) {
          for (const int axis : {-2, -1}) {
            if (!positions.IsFixed(op.diagonal) || !positions.Holds(0, axis)) continue;
            positions.Reads(0, axis);
            positions.Gives(axis);
          }
        },
};

}  // namespace tilewire
