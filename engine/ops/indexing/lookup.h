// Finds the elements of x that indices pick, for the gathers and the scatters alike.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/ops/common/cell_io.h"

namespace tilewire {

// How each axis of the picked elements relates to x and to the indices.
struct Picking {
  static constexpr int kNone = -1;

  struct Axis {
    int64_t length;
    int of_x = kNone;
    int of_indices = kNone;
  };

  // These three check the shapes of x and of the indices.
  static absl::StatusOr<Picking> Slices(DimSpan x, DimSpan indices, int axis);
  static absl::StatusOr<Picking> Elements(DimSpan x, DimSpan indices, int axis);
  static absl::StatusOr<Picking> Tuples(DimSpan x, DimSpan indices, int batch_axes);

  Dims shape() const;

  std::vector<Axis> axes;
  // Each tuple of the indices holds this many, for as many axes of x from `first_indexed` on.
  int first_indexed = 0;
  int tuple_size = 1;
};

// Checks x and the indices, which are the first two operands.
absl::Status CheckIndexing(absl::Span<const TensorSpec> operands);

// A lookup first turns each tuple into an offset in x, and then walks cells of the picked elements.
class Lookup {
 public:
  // `count` elements of a cell from number `first` on, which lie `stride` apart from x[offset] on.
  // With `offsets`, each has one more offset of its own.
  struct Run {
    int64_t OffsetOf(int64_t i) const {
      return offset + i * stride + (offsets == nullptr ? 0 : offsets[i]);
    }

    int64_t first;
    int64_t count;
    int64_t offset;
    int64_t stride;
    const int64_t* offsets;
  };

  // `x` is strided.
  Lookup(const Picking& picking, const View& x, const TensorSpec& indices, Isa isa,
         ScratchLayout& shared, ScratchLayout& scratch);

  // Resolves some of the tuples, into the shared scratch.
  int64_t tuple_pieces() const { return grid_.cells(); }
  absl::Status Resolve(int64_t piece, const std::byte* indices, std::byte* shared,
                       std::byte* scratch) const;

  // Visits the cell in row-major order, once every tuple has been resolved.
  void ForEachRun(const Cell& cell, const std::byte* shared,
                  absl::FunctionRef<void(const Run&)> visit) const;

 private:
  template <typename Index>
  absl::Status ResolveAs(const Index* indices, int64_t count, int64_t* offsets) const;

  View x_;
  int first_indexed_;
  int tuple_size_;
  DType index_type_;
  Dims index_strides_;  // The row-major strides of the indices.
  // For each axis of the picked elements, how far a step moves in x and among the tuples.
  Dims x_strides_;
  Dims tuple_strides_;
  Grid grid_;
  CellIo indices_;
  int64_t offsets_;  // Where the tuples' offsets lie in the shared scratch.
};

}  // namespace tilewire
