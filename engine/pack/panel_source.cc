#include "tilewire/engine/pack/panel_source.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "tilewire/engine/runtime/buffer.h"

namespace tilewire {
namespace {

// What is converted at a time when rows of depth are packed.
constexpr int64_t kBandDepth = 8;
constexpr int64_t kBandColumns = 256;
// What is unpacked at a time.
constexpr int64_t kUnpackedBytes = 16 << 10;

}  // namespace

PanelSource::PanelSource(const TensorSpec& spec, const GemmKernel& kernel, Isa isa)
    : kernels_(&KernelsFor(isa)),
      kernel_(&kernel),
      flip_(spec.dtype == DType::kUInt8 ? 0x80 : 0),
      resident_(spec.resident),
      reversible_(resident_ && IsFloat(spec.dtype) && spec.dtype == kernel.right &&
                  kernel.step_depth == 1 && spec.view.IsRearrangement()) {
  if (IsBlockFormat(spec.dtype)) {
    block_offset_ = BytesOf(spec.dtype, spec.view.offset());
    block_row_bytes_ = BytesOf(spec.dtype, spec.shape().back());
  } else {
    matrix_.emplace(spec, isa);
  }
}

int64_t PanelSource::PanelBytes(int64_t depth) const {
  return PaddedStride(CeilDiv(depth, kernel_->step_depth) * kernel_->panel_step_bytes);
}

int64_t PanelSource::StagingBytes(int64_t depth) const {
  if (!matrix_) return 0;
  const DType as = IsFloat(kernel_->right) ? kernel_->right : matrix_->dtype();
  return std::max(matrix_->FetchBytes(kernel_->tile_columns, depth, as),
                  as == matrix_->dtype() ? 0 : kBandDepth * kBandColumns * SizeOf(as));
}

bool PanelSource::Pack(const std::byte* storage, const Block& block, std::byte* panels,
                       int32_t* sums, std::byte* staging) const {
  const int64_t width = kernel_->tile_columns;
  const int64_t stride = PanelBytes(block.columns);
  if (!matrix_) {
    const std::byte* first = storage + block_offset_ + block.row * block_row_bytes_ +
                             BytesOf(kernel_->right, block.column);
    kernels_->gemm.pack_blocks(kernel_->right, {first, block_row_bytes_}, block.rows,
                               block.columns / kernel_->step_depth, {panels, stride});
  } else if (matrix_->dense_columns() && matrix_->IsRegular(block) && kernel_->step_depth != 2) {
    PackAcross(storage, block, {panels, stride}, staging);
  } else {
    for (int64_t done = 0; done < block.rows; done += width) {
      const Block part{block.row + done, std::min(width, block.rows - done), block.column,
                       block.columns};
      PackTransposing(storage, part, panels + done / width * stride, staging);
    }
  }

  const bool integers = kernel_->sums == DType::kInt32;
  if (!integers && (!resident_ || kernel_->prepare == nullptr)) return false;
  const int64_t depth = RoundUp(block.columns, kernel_->step_depth);
  bool tame = true;
  for (int64_t done = 0; done < block.rows; done += width, panels += stride) {
    tame &= integers ? kernels_->gemm.finish_quads(panels, depth, flip_, sums + done)
                     : kernels_->gemm.is_finite_panel(panels, depth);
  }
  return tame;
}

// Packs from storage that runs across the panels, as that of a row-major b does.
void PanelSource::PackAcross(const std::byte* storage, const Block& block, MutableRows panels,
                             std::byte* staging) const {
  const GemmKernels& gemm = kernels_->gemm;
  const DType from = matrix_->dtype();
  const DType to = kernel_->right;
  const int64_t depth = block.columns;
  const int64_t step_bytes = kernel_->panel_step_bytes;
  const ConstRows in{storage + matrix_->Offset(block.row, block.column), matrix_->column_stride()};
  if (kernel_->sums == DType::kInt32) {
    return gemm.pack_quads(in, depth, RoundUp(depth, kernel_->step_depth), block.rows, flip_,
                           panels);
  }
  if (from == to) return gemm.pack_floats(in, depth, block.rows * SizeOf(to), step_bytes, panels);

  const int64_t band_stride = kBandColumns * SizeOf(to);
  for (int64_t k = 0; k < depth; k += kBandDepth) {
    const int64_t band = std::min(kBandDepth, depth - k);
    for (int64_t first = 0; first < block.rows; first += kBandColumns) {
      const int64_t count = std::min(kBandColumns, block.rows - first);
      for (int64_t i = 0; i < band; ++i) {
        kernels_->convert(from, in.data + (k + i) * in.stride + first * SizeOf(from), to,
                          staging + i * band_stride, count);
      }
      std::byte* out = panels.data + first / kernel_->tile_columns * panels.stride + k * step_bytes;
      gemm.pack_floats({staging, band_stride}, band, count * SizeOf(to), step_bytes,
                       {out, panels.stride});
    }
  }
}

// Packs one panel from rows that run along the depth. A word is what a column has in one row of a
// panel.
void PanelSource::PackTransposing(const std::byte* storage, const Block& block, std::byte* panel,
                                  std::byte* staging) const {
  const DType as = IsFloat(kernel_->right) ? kernel_->right : matrix_->dtype();
  const int64_t word = kernel_->step_depth > 1 ? 4 : SizeOf(as);
  const int64_t row_bytes = kernel_->tile_columns * word;
  const int64_t words = block.columns * SizeOf(as) / word;
  const int64_t panel_bytes =
      CeilDiv(block.columns, kernel_->step_depth) * kernel_->panel_step_bytes;
  const int64_t covered = block.rows == kernel_->tile_columns ? words * row_bytes : 0;
  std::memset(panel + covered, flip_, panel_bytes - covered);

  const ConstRows in = matrix_->Fetch(storage, block, as, staging);
  kernels_->transpose(word, in.data, in.stride, panel, row_bytes, block.rows, words);
  const int64_t left_over = block.columns * SizeOf(as) % word;
  for (int64_t r = 0; left_over > 0 && r < block.rows; ++r) {
    std::memcpy(panel + words * row_bytes + r * word, in.data + r * in.stride + words * word,
                left_over);
  }
}

void PanelSource::Unpack(const std::byte* panels, const Block& block, std::byte* storage) const {
  std::array<std::byte, kUnpackedBytes> lines;
  const int64_t width = kernel_->tile_columns;
  const int64_t size = SizeOf(kernel_->right);
  const int64_t stride = kUnpackedBytes / width;
  for (int64_t done = 0; done < block.rows; done += width, panels += PanelBytes(block.columns)) {
    for (int64_t k = 0; k < block.columns; k += stride / size) {
      const Block part{block.row + done, std::min(width, block.rows - done), block.column + k,
                       std::min(stride / size, block.columns - k)};
      kernels_->transpose(size, panels + k * kernel_->panel_step_bytes, kernel_->panel_step_bytes,
                          lines.data(), stride, part.columns, part.rows);
      matrix_.value().Write(storage, part, {lines.data(), stride});
    }
  }
}

// Columns that are adjacent belong to one axis of the view, so a batch's are always evenly spaced.
bool PanelSource::readable_in_place() const {
  return matrix_ && matrix_->dense_columns() && kernel_->sweep != nullptr &&
         matrix_->dtype() == kernel_->right;
}

Panels PanelSource::InPlace(const std::byte* storage, const Block& block) const {
  return {storage + matrix_->Offset(block.row, block.column), block.rows, matrix_->column_stride(),
          kernel_->panel_step_bytes};
}

}  // namespace tilewire
