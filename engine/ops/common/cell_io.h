// Shows the cells of any view to kernels as dense, row-major arrays of the type that they want.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/grid.h"
#include "tilewire/engine/pack/view_copy.h"

namespace tilewire {

// A cell that is dense and of the right type is used in place. Others pass through a worker's
// scratch.
class CellIo {
 public:
  // `as` is the tensor's own type, unless both are floats. Cells have at most `capacity` elements.
  CellIo(const TensorSpec& spec, DType as, int64_t capacity, Isa isa, ScratchLayout& scratch);

  // Returns the cell's elements, which last until the next read with this scratch.
  const std::byte* Read(const std::byte* storage, const Cell& cell, std::byte* scratch) const;
  // Returns the cell as dense rows, one for each index of its first `row_axes` axes. They too lie
  // in the storage where they can.
  ConstRows ReadRows(const std::byte* storage, const Cell& cell, size_t row_axes,
                     std::byte* scratch) const;

  // Where to put the cell's elements, which Commit then stores.
  std::byte* Target(std::byte* storage, const Cell& cell, std::byte* scratch) const;
  void Commit(std::byte* storage, const Cell& cell, std::byte* scratch) const;

 private:
  bool IsDense(const Cell& cell) const;
  int64_t ByteOffsetOf(const Cell& cell) const { return OffsetOf(view_, cell) * SizeOf(stored_); }

  View view_;
  bool strided_;
  DType stored_;
  DType as_;
  const Kernels* kernels_;
  ViewCopier copier_;
  int64_t gathered_;   // The scratch offset of the cell in the stored type.
  int64_t converted_;  // The scratch offset of the cell in type `as_`, if that differs.
};

}  // namespace tilewire
