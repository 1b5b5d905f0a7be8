// Where a product's left operand comes from: a matrix, or the patches of an image.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/pack/matrix.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// Consecutive rows that also form a box in the source's row axes.
struct RowBox {
  int64_t first = 0;
  int64_t count = 0;
  Dims begin;
  Dims size;
};

// The rows that one worker takes at a time.
struct LeftTask {
  const std::byte* storage;
  const GemmKernel* kernel;
  int64_t batch;
  RowBox rows;
  // How many columns each row will meet, which decides whether a copy pays.
  int64_t columns;
  std::byte* scratch;
};

// The most that a source is asked for.
struct LeftLimits {
  Dims box;
  int64_t block_rows;
  int64_t block_depth;
};

class LeftSource {
 public:
  virtual ~LeftSource() = default;

  // The lengths of the axes that a batch's rows run through.
  virtual Dims row_axes() const = 0;
  virtual int64_t max_task_rows() const = 0;
  // What supplying an element costs, in multiply-adds.
  virtual double cost() const = 0;
  // Returns enough scratch for `kernel`, and for any kernel whose left format is no larger.
  virtual int64_t ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const = 0;

  // Prepares a task. It is called once for each task, before any Fetch.
  virtual void Open(const LeftTask& task) const = 0;
  // The block's rows count from the task's first, and its columns are depth. The result lasts until
  // the next Fetch.
  virtual LeftRows Fetch(const LeftTask& task, const Block& block) const = 0;
};

// Returns the mask that turns `dtype` into the kernel's kind of integer when XORed with it. That
// adds 128 to int8, and subtracts it from uint8.
uint8_t LeftFlip(DType dtype, const GemmKernel& kernel);

// A left operand of shape [batch..., rows, depth] in any view. Rows are read in place where their
// type and strides allow.
class MatrixSource final : public LeftSource {
 public:
  MatrixSource(const TensorSpec& spec, int64_t rows, Isa isa) : matrix_(spec, isa), rows_(rows) {}

  Dims row_axes() const override { return {rows_}; }
  int64_t max_task_rows() const override { return rows_; }
  double cost() const override { return matrix_.dense_rows() ? 6 : 12; }
  int64_t ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const override;
  void Open(const LeftTask& task) const override;
  LeftRows Fetch(const LeftTask& task, const Block& block) const override;

 private:
  DType FetchedType(const GemmKernel& kernel) const;

  Matrix matrix_;
  int64_t rows_;
};

}  // namespace tilewire
