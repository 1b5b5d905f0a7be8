#include "tilewire/engine/ops/reduce/reduced_rows.h"

#include <algorithm>

#include "tilewire/engine/ops/common/grid.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

absl::StatusOr<ReducedAxes> ResolveReducedAxes(DimSpan given, int rank) {
  ReducedAxes axes;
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

absl::StatusOr<ReducedRows> ArrangeRows(const TensorSpec& x, const ReducedAxes& axes,
                                        bool keep_axes, DType dtype, const ResultLayout& layout) {
  Dims order = axes.kept;
  order.insert(order.end(), axes.reduced.begin(), axes.reduced.end());
  const TensorSpec sorted = Permuted(x, order);
  const DimSpan kept = DimSpan(sorted.shape()).first(axes.kept.size());

  Dims with_ones = x.shape();
  for (const int64_t axis : axes.reduced) with_ones[axis] = 1;
  TW_ASSIGN_OR_RETURN(const ResultSpec result,
                      LayOut(dtype, keep_axes ? DimSpan(with_ones) : kept, layout));

  Dims rows(kept.begin(), kept.end());
  rows.push_back(1);
  TW_ASSIGN_OR_RETURN(const View y, result.tensor.view.Reshape(rows));
  rows.back() = ElementCount(DimSpan(sorted.shape()).subspan(kept.size()));
  TW_ASSIGN_OR_RETURN(const View x_rows, sorted.view.Reshape(rows));
  ReducedRows arranged = {.result = result};
  arranged.x = {x.dtype, x_rows};
  arranged.y = {dtype, y};
  return arranged;
}

bool TraceReduction(DimSpan axes, bool keep_axes, RowTracer& rows) {
  const Dims kept = ResolveReducedAxes(axes, rows.RankOf(0))->kept;
  if (!keep_axes) return rows.Along(0, static_cast<int>(kept[rows.axis()]));
  return std::ranges::count(kept, rows.axis()) > 0 && rows.InPlace();
}

}  // namespace tilewire
