// The reduced axes are moved last and made one, so that each element of the result has a row.
#include "tilewire/engine/ops/reduce/reduce.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Both lists of axes are in rising order.
struct Axes {
  Dims kept;
  Dims reduced;
};

absl::StatusOr<Axes> ResolveAxes(DimSpan given, int rank) {
  Axes axes;
  for (const int64_t entry : given) {
    TW_ASSIGN_OR_RETURN(const int axis, Annotate(ResolveAxis(entry, rank), "axes"));
    if (std::ranges::count(axes.reduced, axis) > 0) return Invalid("axes names ", axis, " twice");
    axes.reduced.push_back(axis);
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes.reduced, axis) > 0) continue;
    (given.empty() ? axes.reduced : axes.kept).push_back(axis);
  }
  std::ranges::sort(axes.reduced);
  return axes;
}

class ReduceOperator final : public CellOperator {
 public:
  // `x` is [...kept, reduced] and `y` is [...kept, 1].
  ReduceOperator(ReduceFunction function, const TensorSpec& x, const TensorSpec& y,
                 const ResultSpec& result, const Cpu& cpu)
      : CellOperator("reduce", {&result, 1}, x.view.size()),
        kernels_(&KernelsFor(cpu.isa).reduce),
        function_(function),
        type_(ArithmeticType(x.dtype)),
        x_(x, type_, cpu.isa, scratch_layout()),
        y_(y, type_, x_.max_rows(), cpu.isa, scratch_layout()) {
    Schedule(x_.all_bands(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, x_.all_bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      const Cell cell = band.cell();
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      const auto reduce = [&](const RowReader::Chunk& x) {
        for (int64_t r = 0; r < band.rows(); ++r) {
          kernels_->reduce_row(function_, type_, x.row(r), x.length, x.cell.begin.back() > 0,
                               y + BytesOf(type_, r));
        }
      };
      if (x_.length() == 0) reduce({.cell = cell});
      TW_RETURN_IF_ERROR(band.Scan(reduce));
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  const ReduceKernels* kernels_;
  ReduceFunction function_;
  DType type_;
  RowReader x_;
  CellIo y_;
};

bool TraceRows(const ReduceOptions& options, RowTracer& rows) {
  const Dims kept = ResolveAxes(options.axes, rows.RankOf(0))->kept;
  if (!options.keep_axes) return rows.Along(0, static_cast<int>(kept[rows.axis()]));
  return std::ranges::count(kept, rows.axis()) > 0 && rows.InPlace();
}

}  // namespace

OperatorOr PlanReduce(absl::Span<const TensorSpec> operands, const ReduceOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  if (!IsFloat(x.dtype) && !IsInteger(x.dtype)) {
    return Invalid("x is ", Name(x.dtype), " but must hold floats or integers");
  }
  TW_ASSIGN_OR_RETURN(const Axes axes, ResolveAxes(options.axes, x.rank()));
  Dims order = axes.kept;
  order.insert(order.end(), axes.reduced.begin(), axes.reduced.end());
  const TensorSpec sorted = Permuted(x, order);
  const DimSpan kept = DimSpan(sorted.shape()).first(axes.kept.size());

  Dims with_ones = x.shape();
  for (const int64_t axis : axes.reduced) with_ones[axis] = 1;
  TW_ASSIGN_OR_RETURN(const ResultSpec result,
                      LayOut(x.dtype, options.keep_axes ? DimSpan(with_ones) : kept, layout));

  Dims rows(kept.begin(), kept.end());
  rows.push_back(1);
  TW_ASSIGN_OR_RETURN(const View y, result.tensor.view.Reshape(rows));
  rows.back() = ElementCount(DimSpan(sorted.shape()).subspan(kept.size()));
  TW_ASSIGN_OR_RETURN(const View x_rows, sorted.view.Reshape(rows));
  return std::make_unique<ReduceOperator>(options.function, TensorSpec{x.dtype, x_rows},
                                          TensorSpec{x.dtype, y}, result, cpu);
}

constinit const OpDefinition<ReduceOptions> ReduceOptions::kDefinition = {
    .family = kReduceNames,
    .fields = [](ReduceOptions& op) -> Fields {
      return {{"x"}, {"axes", &op.axes}, {"keep_axes", &op.keep_axes}};
    },
    .plan = PlanReduce,
    .trace_rows = TraceRows,
};

}  // namespace tilewire
