#include "tilewire/engine/pack/left_source.h"

#include <cstring>

#include "tilewire/engine/runtime/buffer.h"

namespace tilewire {
namespace {

int64_t PackedRowBytes(const GemmKernel& kernel, int64_t depth) {
  return CeilDiv(depth, kernel.step_depth) * kernel.left_step_bytes;
}

// The table comes first in the scratch, before the row offsets, which stay valid while the stride
// stays the same.
struct Table {
  Segment segment;
  int64_t stride;
  int64_t rows;
};

int64_t TableBytes(int64_t rows) {
  return RoundUp(static_cast<int64_t>(sizeof(Table) + rows * sizeof(int64_t)), kAlignment);
}

// Rows a multiple of this apart crowd into a few cache sets, and would not stay there from one
// panel to the next.
constexpr int64_t kCrowdingStride = 4096;

bool Crowds(int64_t stride, const LeftTask& task) {
  return stride != 0 && stride % kCrowdingStride == 0 &&
         task.columns > 4 * task.kernel->tile_columns && task.rows.count > task.kernel->tile_rows;
}

// Returns the rows in the kernel's left format, spaced apart in the caches.
ConstRows PackRows(const GemmKernel& kernel, DType dtype, ConstRows rows, const Block& block,
                   bool gapless, std::byte* out) {
  const int64_t row_bytes = PackedRowBytes(kernel, block.columns);
  const int64_t stride = PaddedStride(row_bytes);
  const uint8_t flip = LeftFlip(dtype, kernel);
  const bool whole_steps = block.columns % kernel.step_depth == 0;
  if (kernel.pack_left == nullptr) {
    for (int64_t r = 0; r < block.rows; ++r) {
      std::memcpy(out + r * stride, rows.data + r * rows.stride, row_bytes);
    }
  } else if (whole_steps && dtype == kernel.left && rows.stride % kCrowdingStride != 0) {
    return rows;
  } else if (whole_steps && gapless && stride - row_bytes < kAlignment) {
    kernel.pack_left(rows.data, block.rows * block.columns, flip, out);
    return {out, row_bytes};
  } else {
    for (int64_t r = 0; r < block.rows; ++r) {
      kernel.pack_left(rows.data + r * rows.stride, block.columns, flip, out + r * stride);
    }
  }
  return {out, stride};
}

}  // namespace

uint8_t LeftFlip(DType dtype, const GemmKernel& kernel) {
  return IsByteInteger(dtype) && (dtype == DType::kInt8) != (kernel.left == DType::kInt8) ? 0x80
                                                                                          : 0;
}

DType MatrixSource::FetchedType(const GemmKernel& kernel) const {
  if (IsFloat(kernel.left)) return kernel.left;
  return IsFloat(kernel.sums) ? kernel.sums : matrix_.dtype();
}

int64_t MatrixSource::ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const {
  const int64_t rows = limits.block_rows;
  return TableBytes(rows) + rows * MaxPaddedStride(PackedRowBytes(kernel, limits.block_depth)) +
         matrix_.FetchBytes(rows, limits.block_depth, FetchedType(kernel));
}

void MatrixSource::Open(const LeftTask& task) const { new (task.scratch) Table{}; }

LeftRows MatrixSource::Fetch(const LeftTask& task, const Block& block) const {
  const GemmKernel& kernel = *task.kernel;
  const DType dtype = FetchedType(kernel);
  const int64_t row_bytes = PackedRowBytes(kernel, block.columns);
  std::byte* packed = task.scratch + TableBytes(block.rows);
  const Block wanted{task.batch * rows_ + task.rows.first + block.row, block.rows, block.column,
                     block.columns};
  ConstRows rows =
      matrix_.Fetch(task.storage, wanted, dtype, packed + block.rows * PaddedStride(row_bytes));

  const bool gapless = rows.stride == block.columns * SizeOf(dtype);
  ByteRange next{};
  if (gapless && matrix_.dense_rows() && matrix_.dtype() == dtype) {
    const int64_t remaining = task.rows.count - block.row - block.rows;
    next = {rows.data + block.rows * rows.stride, std::min(remaining, block.rows) * rows.stride};
  }
  if (kernel.pack_left != nullptr || Crowds(rows.stride, task)) {
    rows = PackRows(kernel, dtype, rows, block, gapless, packed);
  }

  auto* table = reinterpret_cast<Table*>(task.scratch);
  auto* offsets = reinterpret_cast<int64_t*>(table + 1);
  for (int64_t r = table->stride == rows.stride ? table->rows : 0; r < block.rows; ++r) {
    offsets[r] = r * rows.stride;
  }
  *table = {{0, row_bytes}, rows.stride, block.rows};
  return {rows.data, offsets, block.rows, &table->segment, 1, next};
}

}  // namespace tilewire
