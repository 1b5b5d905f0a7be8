#include "tilewire/engine/pack/left_source.h"

#include <cstring>

#include "tilewire/engine/runtime/buffer.h"

namespace tilewire {
namespace {

int64_t PackedRowBytes(const GemmKernel& kernel, int64_t depth) {
  return CeilDiv(depth, kernel.step_depth) * kernel.left_step_bytes;
}

// The segment and the row offsets, which come first in the scratch.
int64_t TableBytes(int64_t rows) {
  return RoundUp(static_cast<int64_t>(sizeof(Segment) + rows * sizeof(int64_t)), kAlignment);
}

// Rows a multiple of the page size apart crowd into a few cache sets, and would not stay there
// from one panel to the next.
bool Crowds(int64_t stride, const LeftTask& task) {
  return stride != 0 && stride % 4096 == 0 && task.columns > 4 * task.kernel->tile_columns &&
         task.rows.count > task.kernel->tile_rows;
}

}  // namespace

uint8_t LeftFlip(DType dtype, const GemmKernel& kernel) {
  return IsByteInteger(dtype) && (dtype == DType::kInt8) != (kernel.left == DType::kInt8) ? 0x80
                                                                                          : 0;
}

DType MatrixSource::FetchedType(const GemmKernel& kernel) const {
  return IsFloat(kernel.sums) ? kernel.sums : matrix_.dtype();
}

int64_t MatrixSource::ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const {
  const int64_t rows = limits.block_rows;
  return TableBytes(rows) + rows * MaxPaddedStride(PackedRowBytes(kernel, limits.block_depth)) +
         matrix_.FetchBytes(rows, limits.block_depth, FetchedType(kernel));
}

LeftRows MatrixSource::Fetch(const LeftTask& task, const Block& block) const {
  const GemmKernel& kernel = *task.kernel;
  const int64_t row_bytes = PackedRowBytes(kernel, block.columns);
  const MutableRows packed{task.scratch + TableBytes(block.rows), PaddedStride(row_bytes)};
  const Block wanted{task.batch * rows_ + task.rows.first + block.row, block.rows, block.column,
                     block.columns};
  ConstRows rows = matrix_.Fetch(task.storage, wanted, FetchedType(kernel),
                                 packed.data + block.rows * packed.stride);

  if (kernel.pack_left != nullptr || Crowds(rows.stride, task)) {
    const uint8_t flip = LeftFlip(matrix_.dtype(), kernel);
    for (int64_t r = 0; r < block.rows; ++r) {
      const std::byte* from = rows.data + r * rows.stride;
      std::byte* to = packed.data + r * packed.stride;
      if (kernel.pack_left != nullptr) {
        kernel.pack_left(from, block.columns, flip, to);
      } else {
        std::memcpy(to, from, row_bytes);
      }
    }
    rows = {packed.data, packed.stride};
  }

  auto* segment = new (task.scratch) Segment{0, row_bytes};
  auto* offsets = reinterpret_cast<int64_t*>(segment + 1);
  for (int64_t r = 0; r < block.rows; ++r) offsets[r] = r * rows.stride;
  return {rows.data, offsets, block.rows, segment, 1};
}

}  // namespace tilewire
