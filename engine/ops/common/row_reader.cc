#include "tilewire/engine/ops/common/row_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

Grid BandsOfRows(const View& view, int64_t chunk, int64_t max_rows) {
  // Rows that lie across memory need more neighbours to use whole cache lines.
  const int64_t budget = RowReader::kChunkLength * (view.strides().back() == 1 ? 1 : 16);
  Dims shape = view.shape();
  shape.back() = 1;
  return {shape, std::clamp<int64_t>(budget / std::max<int64_t>(chunk, 1), 1, max_rows)};
}

}  // namespace

RowReader::RowReader(const TensorSpec& x, DType as, Isa isa, ScratchLayout& scratch,
                     int64_t max_rows)
    : length_(x.shape().back()),
      chunk_(std::min(length_, kChunkLength)),
      element_size_(SizeOf(as)),
      grid_(BandsOfRows(x.view, chunk_, max_rows)),
      io_(x, as, capacity(), isa, scratch) {}

RowReader::Band::Band(const RowReader& reader, int64_t index, const std::byte* storage,
                      std::byte* scratch, const Context& context)
    : reader_(&reader),
      storage_(storage),
      scratch_(scratch),
      context_(&context),
      chunk_{.cell = reader.grid_[index]},
      rows_(chunk_.cell.count()) {}

absl::Status RowReader::Band::Scan(absl::FunctionRef<void(const Chunk&)> visit) {
  for (int64_t first = 0; first < reader_->length_; first += reader_->chunk_) {
    if (!whole()) TW_RETURN_IF_ERROR(context_->CheckCancelled());
    if (!whole() || chunk_.data == nullptr) {
      chunk_.length = std::min(reader_->chunk_, reader_->length_ - first);
      chunk_.row_bytes = chunk_.length * reader_->element_size_;
      chunk_.cell.begin.back() = first;
      chunk_.cell.size.back() = chunk_.length;
      chunk_.data = reader_->io_.Read(storage_, chunk_.cell, scratch_);
    }
    visit(chunk_);
  }
  return absl::OkStatus();
}

const RowKernels& RowKernelsFor(DType dtype, Isa isa) {
  const ReduceKernels& kernels = KernelsFor(isa).reduce;
  return dtype == DType::kFloat64 ? kernels.float64 : kernels.float32;
}

}  // namespace tilewire
