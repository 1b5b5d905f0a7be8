// 3 x 3 depthwise convolution of channels-first images, which are read where they lie.
//
// The kernel reads a little beyond each row and masks that off. So only the planes at the two ends
// of the image's storage are copied, to where there is a margin around them.
#include <algorithm>
#include <cstring>
#include <utility>

#include "tilewire/engine/ops/conv/depthwise_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The offsets that `count` elements, `stride` apart, cover from zero.
Interval Cover(int64_t count, int64_t stride) {
  const int64_t last = (count - 1) * stride;
  return {std::min<int64_t>(last, 0), std::max<int64_t>(last, 0)};
}

class Planar3x3 final : public DepthwiseOperator {
 public:
  Planar3x3(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu);

 private:
  absl::Status Convolve(const Task& task) const override;

  // Returns a block with everything set but the channels, the weights and the result.
  Planar3x3Block BlockOf(const Task& task) const;
  bool HasMargins(const Planar3x3Block& block, const std::byte* storage) const;
  ConstRows CopyPlane(const Planar3x3Block& block, std::byte* scratch) const;
  absl::Status Write(Planar3x3Block block, int64_t channel, const Task& task) const;

  int64_t element_bytes_;
  Interval stored_;  // The bytes of the storage that are known to exist.
  int64_t band_;     // The number of channels taken at a time.
  struct {
    int64_t plane, sums, staging;
  } parts_{};
};

Planar3x3::Planar3x3(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu)
    : DepthwiseOperator(problem, std::move(writer), cpu),
      element_bytes_(SizeOf(problem.image.dtype)) {
  const View& image = problem.image.view;
  stored_ = {image.offset() * element_bytes_, (image.offset() + 1) * element_bytes_};
  for (int axis = 0; axis < image.rank(); ++axis) {
    const Interval covered = Cover(image.shape()[axis], image.strides()[axis] * element_bytes_);
    stored_ = {stored_.begin + covered.begin, stored_.end + covered.end};
  }

  // Strips pass over a plane one after another, so it should stay in the first-level cache.
  const int64_t stride = problem.axes[kWidth].stride;
  const int64_t budget = cpu.l1_bytes / 2 / kFloatBytes;
  const Partition& partition =
      Divide({.row_axes = {problem.axes[kHeight].output, problem.axes[kWidth].output},
              .batches = problem.axes[0].output,
              .columns = problem.groups,
              .row_unit = 1,
              .column_unit = 4,
              .max_rows = budget / (stride * stride),
              .max_columns = 1024,
              .max_area = kMaxElements,
              .row_cost = 1,
              .column_cost = 2 * static_cast<double>(problem.axes[kWidth].output)});
  const Dims box = partition.rows.largest_box();
  const int64_t positions = partition.rows.longest();
  band_ = std::clamp<int64_t>(budget / positions, 1, partition.columns.longest());

  ScratchLayout worker;
  parts_.plane =
      worker.Add((box[0] * stride + 2) * (box[1] * stride + 2) * element_bytes_ + 2 * kPlaneMargin);
  parts_.sums = worker.Add(kFloatBytes, band_ * positions);
  parts_.staging = worker.Add(this->writer().StagingBytes(band_, positions));
  Complete("depthwise_planar", worker.bytes());
}

Planar3x3Block Planar3x3::BlockOf(const Task& task) const {
  const RowBox& box = task.piece.rows;
  const WindowAxis& down = problem().axes[kHeight];
  const WindowAxis& across = problem().axes[kWidth];
  const int64_t top = box.begin[0] * down.stride - down.pad.before;
  const int64_t bottom = top + (box.size[0] - 1) * down.stride + 3;
  const int64_t left = box.begin[1] * across.stride - across.pad.before;
  const int64_t right = left + (box.size[1] - 1) * across.stride + 3;
  const int64_t row = std::max<int64_t>(top, 0);
  const int64_t column = std::max<int64_t>(left, 0);

  const View& image = problem().image.view;
  const Dims& strides = image.strides();
  const int64_t offset = image.offset() + task.piece.batch * strides[0] + row * strides[kHeight] +
                         column + task.piece.columns.begin * strides.back();
  return {.dtype = problem().image.dtype,
          .image = {task.image + offset * element_bytes_, strides[kHeight] * element_bytes_},
          .channel_stride = strides.back() * element_bytes_,
          .rows = std::min(bottom, down.input) - row,
          .columns = std::min(right, across.input) - column,
          .top = row - top,
          .bottom = std::max<int64_t>(bottom - down.input, 0),
          .left = column - left,
          .pad = static_cast<float>(problem().image_zero_point[0]),
          .stride = across.stride,
          .height = box.size[0],
          .width = box.size[1]};
}

bool Planar3x3::HasMargins(const Planar3x3Block& block, const std::byte* storage) const {
  const int64_t first = block.image.data - storage;
  const Interval rows = Cover(block.rows, block.image.stride);
  const Interval channels = Cover(block.channels, block.channel_stride);
  return first + rows.begin + channels.begin - kPlaneMargin >= stored_.begin &&
         first + rows.end + channels.end + block.columns * element_bytes_ + kPlaneMargin <=
             stored_.end;
}

ConstRows Planar3x3::CopyPlane(const Planar3x3Block& block, std::byte* scratch) const {
  const MutableRows copy{scratch + parts_.plane + kPlaneMargin, block.columns * element_bytes_};
  for (int64_t y = 0; y < block.rows; ++y) {
    std::memcpy(copy.data + y * copy.stride, block.image.data + y * block.image.stride,
                copy.stride);
  }
  return {copy.data, copy.stride};
}

absl::Status Planar3x3::Write(Planar3x3Block block, int64_t channel, const Task& task) const {
  const RowBox& box = task.piece.rows;
  const Block result{task.piece.batch * problem().groups + channel, block.channels, box.first,
                     box.count};
  block.weights = filters().Weights(task.filters, channel);
  return task.writer.Write(
      result, task.worker, task.scratch + parts_.staging, [&](BlockOutput& output) {
        output.corrections[0].rows = filters().Corrections(task.filters, channel);
        const MutableRows sums{task.scratch + parts_.sums, box.count * kFloatBytes};
        // The kernel cannot check a bias for overflow, which is the one plain stage that is heavy.
        const bool finishes = output.plain && output.light;
        block.output = finishes ? &output : nullptr;
        block.result = finishes ? output.result : sums;
        kernels().conv.planar_3x3(block);
        if (finishes) return;
        kernels().finish(problem().sums, {sums.data, sums.stride},
                         {0, result.rows, 0, result.columns}, output);
      });
}

absl::Status Planar3x3::Convolve(const Task& task) const {
  const Planar3x3Block first = BlockOf(task);
  const auto [begin, end] = task.piece.columns;
  for (int64_t channel = begin; channel < end;) {
    Planar3x3Block block = first;
    block.image.data += (channel - begin) * first.channel_stride;
    block.channels = std::min(band_, end - channel);
    while (!HasMargins(block, task.image)) {
      if (block.channels == 1) {
        block.image = CopyPlane(block, task.scratch);
        break;
      }
      block.channels /= 2;
    }
    TW_RETURN_IF_ERROR(Write(block, channel, task));
    channel += block.channels;
  }
  return absl::OkStatus();
}

}  // namespace

bool SuitsPlanar3x3(const ConvProblem& problem) {
  const auto suits = [&](const WindowAxis& axis) {
    const auto slight = [](int64_t pad) { return pad == 0 || pad == 1; };
    return axis.kernel == 3 && axis.dilation == 1 && axis.stride == problem.axes[kWidth].stride &&
           slight(axis.pad.before) && slight(axis.pad.after);
  };
  return problem.inputs == 1 && problem.outputs == 1 && suits(problem.axes[kHeight]) &&
         suits(problem.axes[kWidth]);
}

std::unique_ptr<const Operator> PlanPlanar3x3(const ConvProblem& problem, ResultWriter writer,
                                              const Cpu& cpu) {
  return std::make_unique<Planar3x3>(problem, std::move(writer), cpu);
}

}  // namespace tilewire
