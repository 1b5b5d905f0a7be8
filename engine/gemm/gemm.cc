// Plans a product: how its right operand is read, its pieces, its block sizes and its scratch.
#include "tilewire/engine/gemm/gemm.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/runtime/scratch.h"

namespace tilewire {
namespace {

// These limits bound a worker's scratch, whatever the size of the product.
constexpr int64_t kMaxPieceRows = 4096;
constexpr int64_t kMaxPieceColumns = 8192;
constexpr int64_t kMaxPackedBytes = int64_t{2} << 20;
constexpr int64_t kMaxPartialSumBytes = int64_t{4} << 20;

constexpr int64_t kShallowDepth = 192;
// This width is whole panels on every instruction set.
constexpr int64_t kWideTileColumns = 64;

// These costs are in multiply-adds for each element.
constexpr double kCostOfPacking = 10;
constexpr double kCostOfStreaming = 2;
// This cost is in elements streamed. A sweep pays it at each depth step of each piece, so its
// pieces should be wide.
constexpr double kCostOfStartingARun = 1024;

int64_t BlockDepth(const GemmKernel& kernel) {
  // Integer sums are exact in any order, and their operands take half the room or less.
  return IsFloat(kernel.left) ? kStrictBlockDepth : 2 * kStrictBlockDepth;
}

}  // namespace

Gemm::Gemm(GemmProblem problem, ResultWriter writer, const Cpu& cpu)
    : problem_(std::move(problem)),
      writer_(std::move(writer)),
      kernels_(&KernelsFor(cpu.isa)),
      rows_(ElementCount(problem_.left->row_axes())),
      columns_(problem_.right.shape()[problem_.right.rank() - 2]),
      depth_(problem_.right.shape().back()),
      block_depth_(std::clamp<int64_t>(depth_, 1, BlockDepth(*problem_.kernel))),
      right_(problem_.right, *problem_.kernel, block_depth_, cpu.isa),
      access_(ChooseRightAccess(cpu)),
      sum_bound_(SumBound(problem_.left_zero_points, problem_.right_zero_points, depth_)),
      wide_(sum_bound_ > INT32_MAX),
      // A form that is mostly spare lanes would cost more to read than to make.
      keep_packed_(problem_.right.resident && 4 * columns_ >= problem_.kernel->tile_columns) {
  problem_.left_zero_points.Flip(LeftFlip(problem_.left_dtype, *problem_.kernel));
  problem_.right_zero_points.Flip(problem_.right.dtype == DType::kUInt8 ? 0x80 : 0);
  ChooseBlocks(cpu);
  LayOutScratch();
}

Gemm::RightAccess Gemm::ChooseRightAccess(const Cpu& cpu) const {
  if (problem_.pack_right_once || !right_.source().readable_in_place()) return RightAccess::kPack;
  const int64_t bytes = columns_ * block_depth_ * SizeOf(problem_.right.dtype);
  const int64_t tiles = CeilDiv(rows_, problem_.kernel->tile_rows);
  if (bytes <= cpu.l1_bytes / 2) return RightAccess::kInPlace;
  // One shallow panel stays in cache for the few tiles that read it.
  if (tiles <= 6 && depth_ <= kShallowDepth) return RightAccess::kInPlace;
  return tiles <= 3 ? RightAccess::kSweep : RightAccess::kPack;
}

void Gemm::ChooseBlocks(const Cpu& cpu) {
  const GemmKernel& kernel = *problem_.kernel;
  const int64_t batches = ElementCount(problem_.batch_shape);
  const int64_t panel_bytes = right_.source().PanelBytes(block_depth_);
  const auto columns_within = [&](int64_t bytes) {
    return std::max<int64_t>(bytes / panel_bytes, 1) * kernel.tile_columns;
  };

  // A block of rows stays in the second-level cache, and leaves room for the panels to pass
  // through.
  const int64_t row_bytes = CeilDiv(block_depth_, kernel.step_depth) *
                            std::max(kernel.left_step_bytes, kernel.notes_step_bytes);
  const int64_t fitting = cpu.l2_bytes * 3 / 8 / row_bytes / kernel.tile_rows;
  // Tiles that are both shallow and few across come in taller blocks, to pay for each block's
  // setup.
  const int64_t light = cpu.l1_bytes * 2 / (row_bytes + 4 * columns_) / kernel.tile_rows;
  block_rows_ =
      kernel.tile_rows * std::clamp<int64_t>(fitting, 1, std::clamp<int64_t>(light, 24, 64));

  const bool packed = keep_packed_ || problem_.pack_right_once;
  const double column_cost =
      packed || access_ != RightAccess::kPack ? kCostOfStreaming : kCostOfPacking;
  const double work = static_cast<double>(batches) * static_cast<double>(depth_ + 8) *
                      (static_cast<double>(rows_) + column_cost) *
                      static_cast<double>(RoundUp(columns_, kernel.tile_columns / 2));
  workers_ = WorkersFor(work, cpu.threads);

  const bool sweeps = access_ == RightAccess::kSweep && !packed;
  const double run_cost = sweeps ? kCostOfStartingARun * column_cost : 0;
  const bool keeps_panels = rows_ > block_rows_ && !problem_.pack_right_once;
  const int64_t sum_bytes = wide_ ? 4 + int64_t{sizeof(WideInt)} : SizeOf(kernel.sums);
  // Tiles of one or two rows span several panels, and so do those that skip zeros.
  const bool may_skip_zeros = keep_packed_ && IsFloat(kernel.left) && kernel.prepare != nullptr;
  const bool has_wide_tiles = rows_ <= 2 || (may_skip_zeros && columns_ >= 4 * kWideTileColumns);
  partition_ = ChoosePartition({
      .row_axes = problem_.left->row_axes(),
      .batches = batches,
      .columns = columns_,
      .row_unit = kernel.tile_rows,
      .column_unit = has_wide_tiles ? kWideTileColumns : kernel.tile_columns,
      .max_rows = std::min(problem_.left->max_task_rows(), kMaxPieceRows),
      .max_columns =
          std::min(keeps_panels ? columns_within(kMaxPackedBytes) : columns_, kMaxPieceColumns),
      .max_area = depth_ > block_depth_ || wide_ ? kMaxPartialSumBytes / sum_bytes : kMaxElements,
      .row_cost = problem_.left->cost() + run_cost / static_cast<double>(rows_),
      .column_cost = column_cost,
      .workers = workers_,
  });
  workers_ = static_cast<int>(std::min<int64_t>(workers_, partition_.count()));

  const int64_t piece_columns = RoundUp(partition_.columns.longest(), kernel.tile_columns);
  panels_stay_cached_ = piece_columns <= columns_within(cpu.l2_bytes / 2);
  block_rows_ = std::min(block_rows_, partition_.rows.longest());
  const int64_t group = sweeps ? cpu.l1_bytes / (rows_ * SizeOf(kernel.sums))
                               : std::min<int64_t>(columns_within(cpu.l2_bytes / 2), 512);
  group_columns_ =
      std::min(RoundUp(std::max<int64_t>(group, 1), 4 * kernel.tile_columns), piece_columns);
}

void Gemm::LayOutScratch() {
  const GemmKernel& kernel = *problem_.kernel;
  const PanelSource& source = right_.source();
  const int64_t rows = partition_.rows.longest();
  const int64_t columns = RoundUp(partition_.columns.longest(), kernel.tile_columns);
  const int64_t packed_columns = problem_.pack_right_once        ? 0
                                 : access_ != RightAccess::kPack ? kernel.tile_columns
                                 : rows > block_rows_            ? columns
                                                                 : group_columns_;
  const int64_t integer = kernel.sums == DType::kInt32 ? sizeof(int32_t) : 0;

  ScratchLayout worker;
  parts_.panel_staging = worker.Add(source.StagingBytes(block_depth_));
  parts_.left = worker.Add(problem_.left->ScratchBytes(
      kernel, {partition_.rows.largest_box(), block_rows_, block_depth_}));
  parts_.notes = worker.Add(
      kNotesRowBytes + CeilDiv(block_depth_, kernel.step_depth) * kernel.notes_step_bytes,
      kernel.prepare == nullptr ? 0 : block_rows_ + 1);
  parts_.panels = worker.Add(source.PanelBytes(block_depth_) + kAlignment,
                             packed_columns / kernel.tile_columns);
  parts_.kernel =
      access_ == RightAccess::kSweep
          ? worker.Add(SizeOf(kernel.sums), (rows + 1) * group_columns_)
          : worker.Add(kernel.expanded_step_bytes, CeilDiv(block_depth_, kernel.step_depth));
  parts_.sums =
      worker.Add(SizeOf(kernel.sums), depth_ > block_depth_ || wide_ ? (rows + 1) * columns : 0);
  parts_.result_staging = worker.Add(writer_.StagingBytes(block_rows_, group_columns_));
  parts_.row_sums = worker.Add(integer, rows);
  parts_.column_sums = worker.Add(integer, columns);
  parts_.packed_sums = worker.Add(integer, columns);
  parts_.corrections = worker.Add(integer, CorrectionEntries(block_rows_, group_columns_));
  parts_.wide_sums = worker.Add(sizeof(WideInt), wide_ ? rows * columns : 0);
  parts_.column_scales = worker.Add(sizeof(float), problem_.right_scales.is_given() ? columns : 0);
  parts_.bytes = worker.bytes();

  ScratchLayout scratch;
  scratch.Add(writer_.shared_bytes());
  zero_points_offset_ =
      scratch.Add(sizeof(int32_t), problem_.left_zero_points.bound_entries() +
                                       problem_.right_zero_points.bound_entries());
  once_offset_ = scratch.Add(problem_.pack_right_once ? right_.bytes() : 0);
  workers_offset_ = scratch.Add(parts_.bytes, workers_);
  scratch_bytes_ = scratch.bytes();
}

int64_t Gemm::RightBatch(int64_t batch) const {
  int64_t index = 0;
  int64_t weight = 1;
  for (auto axis = std::ssize(problem_.batch_shape) - 1; axis >= 0 && batch > 0; --axis) {
    const int64_t length = problem_.right.shape()[axis];
    if (length > 1) index += batch % length * weight;
    weight *= length;
    batch /= problem_.batch_shape[axis];
  }
  return index;
}

}  // namespace tilewire
