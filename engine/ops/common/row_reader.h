// Reads the rows along a tensor's last axis, in bands of rows and chunks of bounded length.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/grid.h"
#include "tilewire/engine/runtime/context.h"

namespace tilewire {

class RowReader {
 public:
  // Sums restart at each chunk, so this length is part of what the results' bits are.
  static constexpr int64_t kChunkLength = 4096;

  // `as` is the type to read, as in CellIo. A band has at most `max_rows` rows.
  RowReader(const TensorSpec& x, DType as, Isa isa, ScratchLayout& scratch,
            int64_t max_rows = kChunkLength);

  int64_t length() const { return length_; }
  int64_t bands() const { return length_ == 0 ? 0 : grid_.cells(); }
  // The number of bands, even where the rows are empty.
  int64_t all_bands() const { return grid_.cells(); }
  // The most rows in a band, and the most elements in one chunk of it.
  int64_t max_rows() const { return grid_.capacity(); }
  int64_t capacity() const { return max_rows() * chunk_; }

  // The same stretch of each row of a band, dense.
  struct Chunk {
    Cell cell;
    int64_t length = 0;
    int64_t row_bytes = 0;
    const std::byte* data = nullptr;

    const std::byte* row(int64_t index) const { return data + index * row_bytes; }
  };

  // One band, on one worker.
  class Band {
   public:
    Band(const RowReader& reader, int64_t index, const std::byte* storage, std::byte* scratch,
         const Context& context);

    int64_t rows() const { return rows_; }
    // Where the band lies on all axes but the last.
    const Cell& cell() const { return chunk_.cell; }
    // Whether the rows are one chunk long, which is then read only once.
    bool whole() const { return reader_->length_ == reader_->chunk_; }

    // Visits the chunks in order, until the run is cancelled.
    absl::Status Scan(absl::FunctionRef<void(const Chunk&)> visit);

   private:
    const RowReader* reader_;
    const std::byte* storage_;
    std::byte* scratch_;
    const Context* context_;
    Chunk chunk_;
    int64_t rows_;
  };

 private:
  int64_t length_;
  int64_t chunk_;
  int64_t element_size_;
  Grid grid_;
  CellIo io_;
};

// The row kernels for float32 or float64.
const RowKernels& RowKernelsFor(DType dtype, Isa isa);

}  // namespace tilewire
