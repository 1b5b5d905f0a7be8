// Cuts a shape into cells of bounded size, which are the pieces of an op's work.
#pragma once

#include <cstdint>

#include "tilewire/engine/pack/view_copy.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

struct Cell {
  Dims begin;
  Dims size;

  int64_t count() const { return ElementCount(size); }
  Box box() const { return {begin, size, {}}; }
};

class Grid {
 public:
  // Cells have at most `budget` elements, and are whole on the last axes as far as that allows.
  // `across` is a view of the same shape, along whose shortest strides cells are also to be long.
  Grid(DimSpan shape, int64_t budget, const View* across = nullptr);

  int64_t cells() const { return cells_; }
  // The most elements in one cell.
  int64_t capacity() const { return ElementCount(cell_size_); }
  const Dims& cell_size() const { return cell_size_; }

  // Returns the cell at `index`, counting in row-major order.
  Cell operator[](int64_t index) const;

 private:
  Dims shape_;
  Dims cell_size_;
  int64_t cells_ = 1;
};

// A grid over all axes but the first, on which its cells have length 1.
Grid GridOfLines(DimSpan shape, int64_t budget);

// The axes from the longest stride to the shortest, after those that broadcast.
Dims MemoryOrder(const View& view);

// The memory order of the other axes, and then `axis`.
Dims OrderEndingIn(const View& view, int axis);

// `axis`, and then the memory order of the other axes.
Dims OrderStartingWith(const View& view, int axis);

// `order` names each axis once.
TensorSpec Permuted(const TensorSpec& spec, DimSpan order);

// Whether some element stands at several indices of one axis.
bool Broadcasts(const View& view);

// The position of a cell's first element in a strided view.
int64_t OffsetOf(const View& view, const Cell& cell);

}  // namespace tilewire
