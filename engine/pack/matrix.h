// Presents any view as a matrix: its last axis is the columns, and all the others together are the
// rows.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/pack/view_copy.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// A stride for rows of `bytes` in scratch, such that neighbouring rows fall in different cache
// sets.
int64_t PaddedStride(int64_t bytes);
// Returns an upper bound on the PaddedStride of rows of up to `bytes`.
int64_t MaxPaddedStride(int64_t bytes);

// Extends Kernels::convert by a slow path to every real type. Returns false if an integer does not
// fit.
bool ConvertRow(const Kernels& kernels, DType from, const std::byte* in, DType to, std::byte* out,
                int64_t count);

class Matrix {
 public:
  // The spec has at least one axis, and is no block format.
  Matrix(const TensorSpec& spec, Isa isa);

  DType dtype() const { return spec_.dtype; }

  // Whether the elements of each row, or else of each column, are adjacent in the storage.
  bool dense_rows() const { return dense_rows_; }
  bool dense_columns() const { return dense_columns_; }
  // Whether the block's rows are evenly spaced, so that Offset, row_stride and column_stride, all
  // in bytes, locate its elements.
  bool IsRegular(const Block& block) const;
  int64_t Offset(int64_t row, int64_t column) const;
  int64_t row_stride() const { return spec_.view.strides()[spec_.rank() - 2] * SizeOf(dtype()); }
  int64_t column_stride() const { return spec_.view.strides().back() * SizeOf(dtype()); }

  bool IsRowMajor(const Block& block) const { return dense_rows_ && IsRegular(block); }

  void Read(const std::byte* storage, const Block& block, MutableRows out) const;
  void Write(std::byte* storage, const Block& block, ConstRows in) const;

  // Returns the block as rows of `as`: in the storage if it lies that way there, and otherwise in
  // `staging`.
  ConstRows Fetch(const std::byte* storage, const Block& block, DType as, std::byte* staging) const;
  int64_t FetchBytes(int64_t rows, int64_t columns, DType as) const;

 private:
  // Calls copy(box, rows before it, strides) for each stretch of the innermost row axis.
  template <typename F>
  void ForEachRun(const Block& block, int64_t stride, F copy) const;

  // The spec has at least two axes, and its row axes are merged where their strides allow.
  TensorSpec spec_;
  ViewCopier copier_;
  const Kernels* kernels_;
  int64_t run_;  // The length of the innermost row axis.
  bool dense_rows_;
  bool dense_columns_;
};

}  // namespace tilewire
