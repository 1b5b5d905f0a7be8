// A tensor's description without its data, and the layouts that a result may be given.
#pragma once

#include <cstdint>
#include <variant>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {

// All that planning needs to know of a tensor.
struct TensorSpec {
  DType dtype = DType::kFloat32;
  View view;
  // The elements stay the same from run to run, so packed forms of them are worth keeping.
  bool resident = false;

  const Dims& shape() const { return view.shape(); }
  int rank() const { return view.rank(); }
};

// Refuses a padding value that the dtype cannot hold, and a block format that is anything but a
// row-major [N, K] with K in whole blocks, or the transpose of one.
absl::Status CheckSpec(const TensorSpec& spec);

// Whether a view of a block format is the row-major [N, K], and not its transpose.
bool HasBlocksInRows(const View& view);

// The bytes that the tensor's storage must hold.
int64_t StorageBytes(const TensorSpec& spec);

struct RowMajorLayout {};
// A dense layout, with the axes listed from the outermost in memory to the innermost.
struct OrderedLayout {
  Dims axes;
};
// No two elements may share a position. Gaps are left untouched.
struct StridedLayout {
  Dims strides;
  int64_t offset = 0;
};
using ResultLayout = std::variant<RowMajorLayout, OrderedLayout, StridedLayout, Tiling>;

// A result in its layout.
struct ResultSpec {
  TensorSpec tensor;
  // The size of its storage, which for a tiling includes the spare positions.
  int64_t bytes = 0;
  // The storage has spare positions, and whoever writes the result must zero them.
  bool tile_padding = false;
};

// Checks `shape` and `layout`, and lays the result out.
absl::StatusOr<ResultSpec> LayOut(DType dtype, DimSpan shape, const ResultLayout& layout);

}  // namespace tilewire
