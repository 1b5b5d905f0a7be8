// 3 x 3 convolution by Winograd's F(m x m, 3 x 3): on floats for fast math, and exactly on
// integers.
//
// The output is cut into tiles of m x m. Once transformed, a tile and a filter have (m + 2)^2
// points that multiply one by one, so there is a product [tiles, inputs] x [inputs, outputs] for
// each point. A piece transforms its tiles straight into those products' left rows, and their sums
// straight into the output pipeline, so nothing the size of the image is ever stored.
//
// The transforms of integers are exact only for outputs within a certain range. Unless the weights
// prove that all are, the inputs are taken in parts so small that none can leave it.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "tilewire/engine/gemm/packed_right.h"
#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/ops/common/gemm_operator.h"
#include "tilewire/engine/ops/conv/conv_problem.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Output channels that are finished together: whole panels on every instruction set.
constexpr int64_t kGroupColumns = 64;
constexpr int64_t kMinPieceTiles = 28;
constexpr int64_t kMaxPieceTiles = 96;

// These costs are in multiply-adds, for each element at each point.
constexpr double kCostOfTransforming = 8;
constexpr double kCostOfStreaming = 3;
// With fewer tiles than this, reading the filters takes longer than multiplying by them.
constexpr double kTilesThatHideMemory = 10;

// The inputs in such a part, and the most in all.
constexpr int64_t kSafeInputs = RoundDown(kIntegerWinogradRange / (9 * 128 * 255), 16);
constexpr int64_t kMostIntegerInputs = 4 * kSafeInputs;

int64_t PointsOf(int64_t tile) { return (tile + 2) * (tile + 2); }

// The window of a tile is that of a kernel of m + 2 with a stride of m.
ImageWindow::Axes TileAxes(ImageWindow::Axes axes, int64_t tile) {
  for (const int a : {kHeight, kWidth}) {
    axes[a].output = CeilDiv(axes[a].output, tile);
    axes[a].kernel = tile + 2;
    axes[a].stride = tile;
  }
  return axes;
}

double EstimatedWork(const ConvProblem& problem, int64_t tile) {
  const ImageWindow::Axes axes = TileAxes(problem.axes, tile);
  const auto tiles =
      static_cast<double>(axes[0].output * axes[1].output * axes[2].output * axes[3].output);
  const auto weights = static_cast<double>(problem.inputs * problem.outputs);
  const auto channels = static_cast<double>(problem.inputs + problem.outputs);
  const double preparing = problem.filters.resident ? kCostOfStreaming : 2 * kCostOfTransforming;
  return static_cast<double>(PointsOf(tile)) *
         (weights * (std::max(tiles, kTilesThatHideMemory) + preparing) +
          tiles * channels * kCostOfTransforming);
}

// The furthest from 0 that an output of a panel of integer filters can lie, for inputs in `range`.
double ReachOf(absl::Span<const float> panel, int64_t width, IntegerRange range) {
  std::vector<double> lows(width);
  std::vector<double> highs(width);
  for (size_t i = 0; i < panel.size(); ++i) {
    const auto [low, high] = std::minmax(
        {panel[i] * static_cast<double>(range.min), panel[i] * static_cast<double>(range.max)});
    lows[i % width] += low;
    highs[i % width] += high;
  }
  return std::max(-std::ranges::min(lows), std::ranges::max(highs));
}

class Winograd final : public ProductOperator {
 public:
  Winograd(const ConvProblem& problem, int tile, ResultWriter writer, const Cpu& cpu);

 private:
  absl::Status Compute(absl::Span<const Operand> operands, Destination destination,
                       const Context& context) const override;

  bool integers() const { return gemm_->sums == DType::kInt32; }

  // The transformed filters are [group of columns][point][panel][input], in the order of reading.
  // A byte after them says whether the inputs must be taken in parts.
  int64_t point_bytes() const { return group_columns_ / gemm_->tile_columns * panel_bytes_; }
  int64_t group_bytes() const { return points_ * point_bytes(); }
  int64_t filter_bytes() const {
    return SaturatingProduct(CeilDiv(outputs_, group_columns_), group_bytes());
  }
  int64_t BytesOfInputs(int64_t count) const {
    return CeilDiv(count, gemm_->step_depth) * gemm_->left_step_bytes;
  }

  void LayOutScratch(const ConvProblem& problem, int threads);
  // Returns whether the inputs of the panel's filters can be taken all at once.
  bool TransformFilters(const std::byte* storage, int64_t panel, std::byte* out,
                        std::byte* scratch) const;
  void TransformTiles(const std::byte* storage, const RowBox& tiles, std::byte* scratch) const;
  void Multiply(const std::byte* filters, const std::byte* next_filters, int64_t tiles,
                int64_t columns, int64_t parts, std::byte* scratch) const;
  void TransformSums(const std::byte* sums, int64_t columns, int64_t parts,
                     MutableRows pixels) const;
  absl::Status Finish(const RowBox& tiles, Interval columns, int64_t parts,
                      const ResultWriter::Bound& writer, int worker, std::byte* scratch) const;

  int64_t tile_;
  int64_t points_;
  int64_t inputs_;
  int64_t outputs_;
  ImageWindow::Axes axes_;
  ResultWriter writer_;
  ImageWindow window_;
  const Kernels* kernels_;
  const GemmKernel* gemm_;
  const WinogradKernels* transforms_;
  PanelSource filters_;
  int64_t zero_point_;
  int64_t sum_bound_;
  std::string key_;
  int64_t group_columns_;
  int64_t panel_bytes_;
  Partition partition_;

  // Strides in a worker's scratch.
  int64_t row_stride_;
  int64_t rows_point_stride_;
  int64_t sums_stride_;
  int64_t sums_point_stride_;
  struct {
    int64_t window, raw, rows, sums, pixels, offsets, staging, bytes;
  } parts_{};
  int64_t filters_offset_;
  int64_t workers_offset_;
};

Winograd::Winograd(const ConvProblem& problem, int tile, ResultWriter writer, const Cpu& cpu)
    : tile_(tile),
      points_(PointsOf(tile)),
      inputs_(problem.inputs),
      outputs_(problem.outputs),
      axes_(problem.axes),
      writer_(std::move(writer)),
      window_(problem.image, TileAxes(problem.axes, tile), problem.pad_byte(), cpu.isa),
      kernels_(&KernelsFor(cpu.isa)),
      gemm_(problem.sums == DType::kInt32 ? &kernels_->gemm.int16 : &kernels_->gemm.float32),
      transforms_(&kernels_->conv.winograd[tile / 2 - 1]),
      filters_({problem.filters.dtype, *problem.filters.view.Reshape({outputs_, problem.depth()})},
               kernels_->gemm.float32, cpu.isa),
      zero_point_(problem.image_zero_point[0]),
      sum_bound_(SumBound(problem.image_zero_point, problem.filter_zero_points, problem.depth())),
      group_columns_(std::min(kGroupColumns, RoundUp(outputs_, gemm_->tile_columns))),
      panel_bytes_(CeilDiv(inputs_, gemm_->step_depth) * gemm_->panel_step_bytes),
      row_stride_(PaddedStride(BytesOfInputs(inputs_))) {
  if (problem.filters.resident) {
    key_ = absl::StrCat("winograd/", tile, "/", gemm_->tile_columns, "/",
                        integers() ? zero_point_ - RangeOf(window_.dtype()).min : -1, "/",
                        problem.filters.view.Fingerprint());
  }
  const int workers = WorkersFor(EstimatedWork(problem, tile), cpu.threads);
  partition_ = ChoosePartition({.row_axes = window_.output_shape(),
                                .batches = 1,
                                .columns = outputs_,
                                .row_unit = gemm_->tile_rows,
                                .column_unit = group_columns_,
                                .max_rows = std::clamp(cpu.l2_bytes / 2 / (points_ * row_stride_),
                                                       kMinPieceTiles, kMaxPieceTiles),
                                .max_columns = outputs_,
                                .max_area = kMaxElements,
                                .row_cost = kCostOfTransforming,
                                .column_cost = kCostOfStreaming,
                                .workers = workers});
  LayOutScratch(problem, static_cast<int>(std::min<int64_t>(workers, partition_.count())));
}

void Winograd::LayOutScratch(const ConvProblem& problem, int threads) {
  const int64_t tiles = partition_.rows.longest();
  const Dims box = partition_.rows.largest_box();
  const int64_t elements = window_.LayOutBox(box).pixels * inputs_;
  rows_point_stride_ = PaddedStride(tiles * row_stride_);
  sums_stride_ = tiles * gemm_->panel_step_bytes;
  sums_point_stride_ = PaddedStride(group_columns_ / gemm_->tile_columns * sums_stride_);
  ScratchLayout worker;
  parts_.window = worker.Add(kFloatBytes, elements + kListPadding);
  const bool converts = !integers() && window_.dtype() != DType::kFloat32;
  parts_.raw = worker.Add(SizeOf(window_.dtype()), converts ? elements : 0);
  parts_.rows = worker.Add(rows_point_stride_, points_);
  parts_.sums =
      worker.Add(sums_point_stride_, points_ * (integers() ? CeilDiv(inputs_, kSafeInputs) : 1));
  parts_.pixels = worker.Add(group_columns_ * kFloatBytes, box[kWidth] * tile_ * tile_);
  parts_.offsets = worker.Add(sizeof(int64_t), tiles);
  parts_.staging = worker.Add(writer_.StagingBytes(box[kWidth] * tile_, group_columns_));
  // Transforming the filters comes first, and has the same scratch to itself.
  parts_.bytes = std::max(worker.bytes(), filters_.PanelBytes(problem.depth()) +
                                              filters_.StagingBytes(problem.depth()));

  ScratchLayout scratch;
  scratch.Add(writer_.shared_bytes());
  filters_offset_ = scratch.Add(filter_bytes() + 1);
  workers_offset_ = scratch.Add(parts_.bytes, threads);
  constexpr std::array kNames = {"winograd_f2", "winograd_f4", "winograd_f6"};
  Describe(integers() ? "winograd_exact" : kNames[tile_ / 2 - 1], writer_.result(), problem.depth(),
           scratch.bytes(), threads);
}

bool Winograd::TransformFilters(const std::byte* storage, int64_t panel, std::byte* out,
                                std::byte* scratch) const {
  const int64_t width = gemm_->tile_columns;
  const int64_t first = panel * width;
  filters_.Pack(storage, {first, std::min(width, outputs_ - first), 0, 9 * inputs_}, scratch,
                nullptr, scratch + filters_.PanelBytes(9 * inputs_));
  (integers() ? kernels_->conv.integer_winograd.filter : transforms_->filter)(
      scratch, inputs_,
      out + first / group_columns_ * group_bytes() + first % group_columns_ / width * panel_bytes_,
      point_bytes());
  if (!integers() || inputs_ <= kSafeInputs) return true;
  const auto [low, high] = RangeOf(window_.dtype());
  return ReachOf(
             {reinterpret_cast<const float*>(scratch), static_cast<size_t>(9 * inputs_ * width)},
             width, {low - zero_point_, high - zero_point_}) < kIntegerWinogradRange;
}

void Winograd::TransformTiles(const std::byte* storage, const RowBox& tiles,
                              std::byte* scratch) const {
  std::byte* window = scratch + parts_.window;
  const DType as = integers() ? window_.dtype() : DType::kFloat32;
  window_.ReadAs(storage, tiles, {0, inputs_}, as, window, scratch + parts_.raw);
  const ImageWindow::Layout layout = window_.LayOutBox(tiles.size);
  const int64_t pixel_bytes = BytesOf(as, inputs_);
  auto* offsets = reinterpret_cast<int64_t*>(scratch + parts_.offsets);
  ImageWindow::PositionOffsets(layout, tiles.size, 0, tiles.count, pixel_bytes, offsets);
  const uint8_t flip = as == DType::kInt8 ? 0x80 : 0;
  for (int64_t t = 0; t < tiles.count; ++t) {
    const ConstRows image = {window + offsets[t], layout.tap_step[kHeight] * pixel_bytes};
    std::byte* const row = scratch + parts_.rows + t * row_stride_;
    if (integers()) {
      kernels_->conv.integer_winograd.input(image, pixel_bytes, inputs_, flip, zero_point_ + flip,
                                            row, rows_point_stride_);
    } else {
      transforms_->input(image, pixel_bytes, inputs_, row, rows_point_stride_);
    }
    // From here on the table locates the transformed rows.
    offsets[t] = t * row_stride_;
  }
}

void Winograd::Multiply(const std::byte* filters, const std::byte* next_filters, int64_t tiles,
                        int64_t columns, int64_t parts, std::byte* scratch) const {
  const auto* offsets = reinterpret_cast<const int64_t*>(scratch + parts_.offsets);
  for (int64_t point = 0; point < points_; ++point, filters += point_bytes()) {
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t first = part * kSafeInputs;
      const Segment depth{BytesOfInputs(first),
                          BytesOfInputs(part + 1 < parts ? first + kSafeInputs : inputs_)};
      gemm_->multiply(
          {.left = {scratch + parts_.rows + point * rows_point_stride_, offsets, tiles, &depth, 1},
           .right = {filters + first / gemm_->step_depth * gemm_->panel_step_bytes, columns,
                     gemm_->panel_step_bytes, panel_bytes_},
           .sums_stride = sums_stride_,
           .sums = scratch + parts_.sums + (part * points_ + point) * sums_point_stride_,
           .next_panel = point + 1 < points_ ? filters + point_bytes() : next_filters});
    }
  }
}

// Takes one tile back to pixels.
void Winograd::TransformSums(const std::byte* sums, int64_t columns, int64_t parts,
                             MutableRows pixels) const {
  const int64_t pixel_bytes = group_columns_ * kFloatBytes;
  if (!integers()) {
    return transforms_->output({sums, sums_stride_}, sums_point_stride_, columns, pixels,
                               pixel_bytes);
  }
  for (int64_t part = 0; part < parts; ++part, sums += points_ * sums_point_stride_) {
    kernels_->conv.integer_winograd.output({sums, sums_stride_}, sums_point_stride_, columns,
                                           part > 0, pixels, pixel_bytes);
  }
}

// Takes a row of tiles at a time back to m rows of pixels, and those through the pipeline.
absl::Status Winograd::Finish(const RowBox& tiles, Interval columns, int64_t parts,
                              const ResultWriter::Bound& writer, int worker,
                              std::byte* scratch) const {
  const int64_t count = columns.end - columns.begin;
  const int64_t across = tiles.size[kWidth];
  const int64_t pixel_bytes = group_columns_ * kFloatBytes;
  const MutableRows pixels{scratch + parts_.pixels, across * tile_ * pixel_bytes};
  const int64_t height = axes_[kHeight].output;
  const int64_t width = axes_[kWidth].output;
  const int64_t x = tiles.begin[kWidth] * tile_;
  const int64_t tile_rows = CeilDiv(height, tile_);
  for (int64_t first = 0; first < tiles.count; first += across) {
    for (int64_t t = 0; t < across; ++t) {
      TransformSums(scratch + parts_.sums + (first + t) * gemm_->panel_step_bytes, count, parts,
                    {pixels.data + t * tile_ * pixel_bytes, pixels.stride});
    }
    const int64_t tile_row = (tiles.first + first) / CeilDiv(width, tile_);
    const int64_t y = tile_row % tile_rows * tile_;
    for (int64_t i = 0; i < std::min(tile_, height - y); ++i) {
      const Block block{(tile_row / tile_rows * height + y + i) * width + x,
                        std::min(across * tile_, width - x), columns.begin, count};
      TW_RETURN_IF_ERROR(
          writer.Write(block, worker, scratch + parts_.staging, [&](BlockOutput& output) {
            kernels_->finish(gemm_->sums, {pixels.data + i * pixels.stride, pixel_bytes},
                             {0, block.rows, 0, count}, output);
          }));
    }
  }
  return absl::OkStatus();
}

absl::Status Winograd::Compute(absl::Span<const Operand> operands, Destination destination,
                               const Context& context) const {
  std::byte* scratch = context.scratch.data();
  const WorkerScratch workers{scratch + workers_offset_, parts_.bytes, info().threads};
  ResultWriter::Bound writer;
  TW_RETURN_IF_ERROR(writer_.Bind(operands, destination, scratch, sum_bound_, writer));
  const auto transform = [&](std::byte* out) {
    std::atomic<bool> needs_parts = false;
    const auto transform_panel = [&](int64_t panel, int worker) {
      if (!TransformFilters(operands[1].data, panel, out, workers[worker])) needs_parts = true;
      return absl::OkStatus();
    };
    const absl::Status status = ParallelFor(context, CeilDiv(outputs_, gemm_->tile_columns),
                                            workers.workers, Math::kFast, transform_panel);
    out[filter_bytes()] = needs_parts ? std::byte{1} : std::byte{0};
    return status;
  };
  TW_ASSIGN_OR_RETURN(const PackedForm filters, ObtainForm(operands[1], key_, filter_bytes() + 1,
                                                           scratch + filters_offset_, transform));
  const int64_t parts =
      filters.data[filter_bytes()] == std::byte{0} ? 1 : CeilDiv(inputs_, kSafeInputs);

  return ParallelFor(
      context, partition_.count(), workers.workers, Math::kFast, [&](int64_t index, int worker) {
        const Partition::Piece piece = partition_[index];
        const auto group_at = [&](int64_t column) {
          return filters.data + column / group_columns_ * group_bytes();
        };
        TransformTiles(operands[0].data, piece.rows, workers[worker]);
        for (int64_t begin = piece.columns.begin; begin < piece.columns.end;
             begin += group_columns_) {
          TW_RETURN_IF_ERROR(context.CheckCancelled());
          const int64_t end = std::min(begin + group_columns_, piece.columns.end);
          Multiply(group_at(begin), group_at(end < outputs_ ? end : 0), piece.rows.count,
                   end - begin, parts, workers[worker]);
          TW_RETURN_IF_ERROR(
              Finish(piece.rows, {begin, end}, parts, writer, worker, workers[worker]));
        }
        return absl::OkStatus();
      });
}

}  // namespace

int ChooseWinogradTile(const ConvProblem& problem, Isa isa) {
  const auto dense_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (problem.groups != 1 || problem.taps() != 9 || !dense_three(problem.axes[kHeight]) ||
      !dense_three(problem.axes[kWidth]) || problem.inputs == 0) {
    return 0;
  }
  double least = static_cast<double>(problem.positions()) *
                 static_cast<double>(problem.outputs * problem.depth());
  if (problem.sums == DType::kInt32) {
    const GemmKernels& gemm = KernelsFor(isa).gemm;
    // Unless it is widened anyway, a plain product takes twice as many bytes to an instruction.
    if (gemm.int8.expanded_step_bytes == 0) least /= 2;
    const bool applies = gemm.int16.multiply != nullptr && problem.filters.resident &&
                         problem.filters.dtype == DType::kInt8 &&
                         problem.filter_zero_points.zero() && problem.inputs <= kMostIntegerInputs;
    // The filters take eight times the memory, so this has to win clearly.
    return applies && EstimatedWork(problem, 4) < 0.8 * least ? 4 : 0;
  }
  if (problem.math != Math::kFast || problem.sums != DType::kFloat32) return 0;
  int best = 0;
  for (const int tile : {2, 4, 6}) {
    // A larger tile loses more precision, so it has to win clearly.
    if (const double work = EstimatedWork(problem, tile); work < 0.95 * least) {
      best = tile;
      least = work;
    }
  }
  return best;
}

std::unique_ptr<const Operator> PlanWinograd(const ConvProblem& problem, int tile,
                                             ResultWriter writer, const Cpu& cpu) {
  return std::make_unique<Winograd>(problem, tile, std::move(writer), cpu);
}

}  // namespace tilewire
