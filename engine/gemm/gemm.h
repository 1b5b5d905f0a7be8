// The blocked, parallel driver of every product.
//
// The result is cut into pieces, and each is computed by one worker from start to end:
//
//   for each block of the depth            the order of summation; partial sums wait in scratch
//     for each block of rows               stays in the second-level cache
//       for each group of columns          packed on first use, unless it is already
//         the kernel: each panel, each tile
//
// Workers share nothing but the operands, so there are no barriers.
#pragma once

#include <cstdint>
#include <memory>

#include "tilewire/engine/gemm/packed_right.h"
#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/gemm/result_writer.h"
#include "tilewire/engine/gemm/zero_points.h"
#include "tilewire/engine/pack/left_source.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// A product to compute. Every length is positive, except perhaps the depth.
struct GemmProblem {
  const GemmKernel* kernel = nullptr;
  std::unique_ptr<const LeftSource> left;
  // The right operand is [batch..., columns, depth], with as many batch axes as `batch_shape`,
  // which it is broadcast to.
  TensorSpec right;
  Dims batch_shape;
  int left_operand = 0;
  int right_operand = 1;
  // The batches' results lie side by side in the result matrix, rather than one below another.
  bool side_by_side = false;
  // The right operand is small but dear to pack, so it is packed once even if it is not kept.
  bool pack_right_once = false;
  // The zero points, as the caller gave them. They are indexed as the pipeline's lists are.
  ZeroPoints left_zero_points;
  ZeroPoints right_zero_points;
  // For the kernel scaled_int8, one scale or one for each column.
  NumberList right_scales;
  DType left_dtype = DType::kFloat32;
  Math math = Math::kStrict;
};

class Gemm {
 public:
  Gemm(GemmProblem problem, ResultWriter writer, const Cpu& cpu);

  const ResultSpec& result() const { return writer_.result(); }
  int right_operand() const { return problem_.right_operand; }
  int workers() const { return workers_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

  absl::Status Run(absl::Span<const Operand> operands, Destination destination,
                   const Context& context) const;

 private:
  class Task;

  // How a right operand that is not already packed is read.
  enum class RightAccess : uint8_t {
    kPack,     // Each piece packs what it needs.
    kInPlace,  // What is read again stays in cache as it lies.
    kSweep,    // Few rows meet it, so it is read once, in its own order.
  };

  // Offsets in a worker's scratch.
  struct Parts {
    int64_t left, notes, panels, panel_staging, kernel, sums, result_staging;
    int64_t row_sums, column_sums, packed_sums, corrections, wide_sums, column_scales;
    int64_t bytes;
  };

  RightAccess ChooseRightAccess(const Cpu& cpu) const;
  void ChooseBlocks(const Cpu& cpu);
  void LayOutScratch();
  absl::StatusOr<PackedForm> PackRight(const Operand& right, const Context& context,
                                       const WorkerScratch& workers) const;
  int64_t RightBatch(int64_t batch) const;

  GemmProblem problem_;
  ResultWriter writer_;
  const Kernels* kernels_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t block_depth_;
  PackedRight right_;
  RightAccess access_;
  // The bound on integer sums. Beyond int32, they are checked in wide arithmetic.
  int64_t sum_bound_;
  bool wide_;
  bool keep_packed_;

  int workers_ = 1;
  Partition partition_;
  int64_t block_rows_ = 0;
  int64_t group_columns_ = 0;
  bool panels_stay_cached_ = false;

  Parts parts_{};
  int64_t zero_points_offset_ = 0;
  int64_t once_offset_ = 0;
  int64_t workers_offset_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace tilewire
