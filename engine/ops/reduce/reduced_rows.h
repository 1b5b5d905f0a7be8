// Moves the axes that a reduction removes last and makes them one, so that each element of its
// result has a row.
#pragma once

#include "tilewire/engine/ops/common/row_tracer.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// Both lists of axes are in rising order.
struct ReducedAxes {
  Dims kept;
  Dims reduced;
};

// An empty list names every axis.
absl::StatusOr<ReducedAxes> ResolveReducedAxes(DimSpan given, int rank);

struct ReducedRows {
  TensorSpec x;  // [...kept, reduced]
  TensorSpec y;  // [...kept, 1]
  ResultSpec result;
};

// With `keep_axes`, the reduced axes stay in the result, with length 1.
absl::StatusOr<ReducedRows> ArrangeRows(const TensorSpec& x, const ReducedAxes& axes,
                                        bool keep_axes, DType dtype, const ResultLayout& layout);

bool TraceReduction(DimSpan axes, bool keep_axes, RowTracer& rows);

}  // namespace tilewire
