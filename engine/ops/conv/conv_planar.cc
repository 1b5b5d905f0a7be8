// Depthwise and small-group convolution of channels-first images, vectorized along their rows.
// A few groups at a time are copied into padded planes in the first-level cache. For a stride of
// 2 the planes are then split into their even and odd columns, so every tap is still a plain load.
#include <algorithm>
#include <utility>

#include "tilewire/engine/ops/conv/depthwise_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Sparser windows would copy mostly pixels that no tap reads.
constexpr int64_t kMaxDilation = 8;
constexpr int64_t kMaxStride = 2;
constexpr int64_t kMinWidth = 6;
// The planes of more inputs would not stay in the cache together.
constexpr int64_t kMaxInputs = 16;

class Planar final : public DepthwiseOperator {
 public:
  Planar(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu);

 private:
  absl::Status Convolve(const Task& task) const override;

  bool split() const { return width_.stride == 2; }
  // Fills the tables of a piece's taps and runs, and returns the number of runs.
  int64_t MakeTables(const RowBox& box, std::byte* scratch) const;
  // The copy of the first channel of a piece's image into its plane.
  PlaneCopy CopyOf(const std::byte* storage, const Partition::Piece& piece, float* planes) const;

  WindowAxis height_;
  WindowAxis width_;
  // These sizes are in floats.
  int64_t pitch_;
  int64_t plane_;
  int64_t half_;  // The distance from the even columns to the odd.
  int64_t band_;  // The number of groups taken at a time.
  int64_t sums_pitch_;
  struct {
    int64_t planes, halves, sums, taps, runs, staging;
  } parts_{};
};

Planar::Planar(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu)
    : DepthwiseOperator(problem, std::move(writer), cpu),
      height_(problem.axes[kHeight]),
      width_(problem.axes[kWidth]) {
  // The budget is in floats, for one input of each group. Several planes must share the cache, but
  // not be mostly border.
  const int64_t budget = cpu.l1_bytes / kFloatBytes / std::clamp<int64_t>(problem.inputs, 2, 8);
  const Partition& partition = Divide({.row_axes = {height_.output, width_.output},
                                       .batches = problem.axes[0].output,
                                       .columns = problem.groups,
                                       .row_unit = 1,
                                       .column_unit = CeilDiv(4, problem.outputs),
                                       .max_rows = budget / (height_.stride * width_.stride),
                                       .max_columns = 1024,
                                       .max_area = kMaxElements,
                                       .row_cost = 1,
                                       .column_cost = 2 * static_cast<double>(width_.output)});
  const Dims box = partition.rows.largest_box();
  const int64_t positions = partition.rows.longest();
  pitch_ = RoundUp(width_.InputsFor(box[1]), 2);
  plane_ = height_.InputsFor(box[0]) * pitch_;
  band_ = std::clamp<int64_t>(budget / plane_, 1, partition.columns.longest());
  if (band_ > 4) band_ = RoundDown(band_, 4);
  const int64_t staged = band_ * problem.inputs * plane_;
  half_ = staged / 2 + kListPadding;
  sums_pitch_ = positions + kernels().conv.planar.lanes;

  ScratchLayout worker;
  parts_.planes = worker.Add(kFloatBytes, staged + kListPadding);
  parts_.halves = worker.Add(kFloatBytes, split() ? 2 * half_ : 0);
  parts_.sums = worker.Add(kFloatBytes, band_ * problem.outputs * sums_pitch_);
  parts_.taps = worker.Add(sizeof(int64_t), problem.depth());
  parts_.runs = worker.Add(sizeof(PlanarRun),
                           box[0] * CeilDiv(box[1], kernels().conv.planar.lanes) + kPlanarTile);
  parts_.staging = worker.Add(this->writer().StagingBytes(band_ * problem.outputs, positions));
  Complete(problem.inputs == 1 ? "depthwise_planar" : "small_groups_planar", worker.bytes());
}

int64_t Planar::MakeTables(const RowBox& box, std::byte* scratch) const {
  auto* taps = reinterpret_cast<int64_t*>(scratch + parts_.taps);
  for (int64_t y = 0; y < height_.kernel; ++y) {
    for (int64_t x = 0; x < width_.kernel; ++x) {
      for (int64_t input = 0; input < problem().inputs; ++input) {
        const int64_t offset = input * plane_ + y * height_.dilation * pitch_ + x * width_.dilation;
        *taps++ = split() ? offset / 2 + offset % 2 * half_ : offset;
      }
    }
  }
  auto* runs = reinterpret_cast<PlanarRun*>(scratch + parts_.runs);
  const int64_t row_step = height_.stride * pitch_ / width_.stride;
  int64_t count = 0;
  for (int64_t y = 0; y < box.size[0]; ++y) {
    for (int64_t x = 0; x < box.size[1]; x += kernels().conv.planar.lanes) {
      runs[count++] = {y * row_step + x, y * box.size[1] + x};
    }
  }
  std::fill_n(runs + count, kPlanarTile, runs[count - 1]);
  return count;
}

PlaneCopy Planar::CopyOf(const std::byte* storage, const Partition::Piece& piece,
                         float* planes) const {
  const View& image = problem().image.view;
  const int64_t size = SizeOf(problem().image.dtype);
  const auto inside = [&](const WindowAxis& axis, int which) {
    const int64_t first = piece.rows.begin[which] * axis.stride - axis.pad.before;
    const int64_t end = first + axis.InputsFor(piece.rows.size[which]);
    return std::pair(first, Interval{std::max<int64_t>(first, 0), std::min(end, axis.input)});
  };
  const auto [top, rows] = inside(height_, 0);
  const auto [left, columns] = inside(width_, 1);
  if (rows.end <= rows.begin || columns.end <= columns.begin)
    return {.in = {storage, 0}, .out = planes};
  const Dims& strides = image.strides();
  const int64_t offset = image.offset() + piece.batch * strides[0] + rows.begin * strides[kHeight] +
                         columns.begin + piece.columns.begin * problem().inputs * strides.back();
  return {.in = {storage + offset * size, strides[kHeight] * size},
          .channel_stride = strides.back() * size,
          .rows = rows.end - rows.begin,
          .columns = columns.end - columns.begin,
          .out = planes + (rows.begin - top) * pitch_ + (columns.begin - left),
          .pitch = pitch_,
          .plane = plane_};
}

absl::Status Planar::Convolve(const Task& task) const {
  const Partition::Piece& piece = task.piece;
  std::byte* const scratch = task.scratch;
  const int64_t inputs = problem().inputs;
  const int64_t outputs = problem().outputs;
  const PlanarKernels& planar = kernels().conv.planar;
  auto* planes = reinterpret_cast<float*>(scratch + parts_.planes);
  auto* halves = reinterpret_cast<float*>(scratch + parts_.halves);
  // Every channel has its padding in the same places, so this lasts for the whole piece.
  std::fill_n(planes, band_ * inputs * plane_ + kListPadding,
              static_cast<float>(problem().image_zero_point[0]));
  PlanarBlock block{.planes = split() ? halves : planes,
                    .group_stride = inputs * plane_ / width_.stride,
                    .outputs = outputs,
                    .runs = reinterpret_cast<const PlanarRun*>(scratch + parts_.runs),
                    .run_count = MakeTables(piece.rows, scratch),
                    .taps = reinterpret_cast<const int64_t*>(scratch + parts_.taps),
                    .tap_count = problem().depth(),
                    .integers = problem().sums == DType::kInt32,
                    .sums = {scratch + parts_.sums, sums_pitch_ * kFloatBytes}};
  PlaneCopy copy = CopyOf(task.image, piece, planes);
  for (int64_t group = piece.columns.begin; group < piece.columns.end; group += band_) {
    const int64_t channel = group * outputs;
    block.groups = std::min(band_, piece.columns.end - group);
    copy.channels = block.groups * inputs;
    block.weights = filters().Weights(task.filters, channel);
    planar.stage(problem().image.dtype, copy);
    copy.in.data += copy.channels * copy.channel_stride;
    if (split()) planar.split(planes, copy.channels * plane_, halves, halves + half_);
    planar.convolve(block);
    const Block result{piece.batch * problem().groups * outputs + channel, block.groups * outputs,
                       piece.rows.first, piece.rows.count};
    TW_RETURN_IF_ERROR(
        task.writer.Write(result, task.worker, scratch + parts_.staging, [&](BlockOutput& output) {
          output.corrections[0].rows = filters().Corrections(task.filters, channel);
          kernels().finish(problem().sums, {block.sums.data, block.sums.stride},
                           {0, result.rows, 0, result.columns}, output);
        }));
  }
  return absl::OkStatus();
}

}  // namespace

bool SuitsPlanar(const ConvProblem& problem) {
  const auto dense = [](const WindowAxis& axis) {
    return axis.stride <= kMaxStride && axis.dilation <= kMaxDilation;
  };
  const WindowAxis& depth = problem.axes[1];
  const TensorSpec& image = problem.image;
  return SuitsChannelwise(problem) && problem.inputs <= kMaxInputs &&
         (image.dtype == DType::kFloat32 || IsByteInteger(image.dtype)) &&
         image.view.is_strided() && image.view.strides()[kWidth] == 1 && depth.input == 1 &&
         depth.pad == Padding{} && dense(problem.axes[kHeight]) && dense(problem.axes[kWidth]) &&
         problem.axes[kWidth].output >= kMinWidth;
}

std::unique_ptr<const Operator> PlanPlanar(const ConvProblem& problem, ResultWriter writer,
                                           const Cpu& cpu) {
  return std::make_unique<Planar>(problem, std::move(writer), cpu);
}

}  // namespace tilewire
