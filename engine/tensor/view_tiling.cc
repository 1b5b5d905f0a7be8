// Expresses tiled storage as view steps.
#include <algorithm>
#include <cstdint>
#include <numeric>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {
namespace {

absl::Status CheckTileCounts(DimSpan counts, DimSpan matrix, const Tiling& tiling) {
  if (counts.size() != 2) {
    return Invalid("outer_shape is ", ToString(counts), " but needs two lengths");
  }
  if (counts[0] < CeilDiv(matrix[0], tiling.rows) ||
      counts[1] < CeilDiv(matrix[1], tiling.columns)) {
    return Invalid(ToString(counts), " tiles of ", ToString({tiling.rows, tiling.columns}),
                   " do not cover ", ToString(matrix));
  }
  return absl::OkStatus();
}

// The permutation that takes stored tiles to [..., tile row, row, tile column, column].
Dims SplitOrder(int batch, const Tiling& tiling) {
  const int outer = tiling.transpose_outer ? 1 : 0;
  const int inner = tiling.transpose_inner ? 1 : 0;
  Dims axes(batch);
  std::iota(axes.begin(), axes.end(), 0);
  axes.insert(axes.end(), {batch + outer, batch + 2 + inner, batch + 1 - outer, batch + 3 - inner});
  return axes;
}

// Returns [..., R, C] with the spare positions, from a shape in SplitOrder.
Dims CoveredShape(DimSpan split) {
  const DimSpan last = split.last(4);
  Dims covered(split.begin(), last.begin());
  covered.insert(covered.end(), {last[0] * last[1], last[2] * last[3]});
  return covered;
}

}  // namespace

absl::StatusOr<Dims> TiledShape(DimSpan shape, const Tiling& tiling) {
  TW_RETURN_IF_ERROR(CheckShape(shape));
  if (shape.size() < 2) return Invalid("tiling needs two axes, but the shape is ", ToString(shape));
  Dims tile = {tiling.rows, tiling.columns};
  if (std::ranges::min(tile) < 1 || std::ranges::max(tile) > kMaxElements) {
    return Invalid("tile is ", ToString(tile), " but its lengths must be from 1 to 2^48");
  }
  const DimSpan matrix = shape.last(2);
  Dims counts = tiling.outer_shape;
  if (counts.empty()) counts = {CeilDiv(matrix[0], tile[0]), CeilDiv(matrix[1], tile[1])};
  TW_RETURN_IF_ERROR(CheckTileCounts(counts, matrix, tiling));

  if (tiling.transpose_outer) std::ranges::reverse(counts);
  if (tiling.transpose_inner) std::ranges::reverse(tile);
  Dims stored(shape.begin(), shape.end() - 2);
  stored.insert(stored.end(), {counts[0], counts[1], tile[0], tile[1]});
  TW_RETURN_IF_ERROR(Annotate(CheckShape(stored), "tiling"));
  return stored;
}

absl::StatusOr<View> View::Tiled(DimSpan shape, const Tiling& tiling) {
  TW_ASSIGN_OR_RETURN(const Dims stored, TiledShape(shape, tiling));
  return View(stored).Untile(shape, tiling);
}

absl::StatusOr<View> View::Tile(const Tiling& tiling, const Scalar& pad_value) const {
  TW_ASSIGN_OR_RETURN(const Dims stored, TiledShape(shape(), tiling));
  const Dims order = SplitOrder(rank() - 2, tiling);
  Dims split;
  Dims inverse(order.size());
  for (const int64_t axis : order) {
    inverse[axis] = std::ssize(split);
    split.push_back(stored[axis]);
  }
  const Dims covered = CoveredShape(split);
  absl::InlinedVector<Padding, 6> pads;
  for (int axis = 0; axis < rank(); ++axis) pads.push_back({0, covered[axis] - shape()[axis]});

  TW_ASSIGN_OR_RETURN(View view, Pad(pads, pad_value));
  TW_ASSIGN_OR_RETURN(view, view.Reshape(split));
  return view.Permute(inverse);
}

absl::StatusOr<View> View::Untile(DimSpan shape, const Tiling& tiling) const {
  TW_ASSIGN_OR_RETURN(const Dims stored, TiledShape(shape, tiling));
  if (stored != this->shape()) {
    return Invalid("the tiles are ", ToString(this->shape()), ", not ", ToString(stored));
  }
  absl::InlinedVector<Range, 6> ranges;
  for (const int64_t length : shape) ranges.push_back({.stop = length});

  TW_ASSIGN_OR_RETURN(View view, Permute(SplitOrder(rank() - 4, tiling)));
  TW_ASSIGN_OR_RETURN(view, view.Reshape(CoveredShape(view.shape())));
  return view.Slice(ranges);
}

}  // namespace tilewire
