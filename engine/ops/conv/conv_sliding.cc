// The usual depthwise layer, on a channels-last image that is read where it lies. A block is some
// whole rows of the output, with a table of the pixels under them.
#include <algorithm>
#include <cstring>
#include <utility>

#include "tilewire/engine/ops/conv/depthwise_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// These limits bound a worker's scratch.
constexpr int64_t kMostRowElements = int64_t{1} << 18;
constexpr int64_t kMostWidth = 1024;
constexpr int64_t kMostTableRows = 64;
constexpr int64_t kBlockElements = int64_t{1} << 14;

// A window of one tap, whose positions are the pixels of the padded image.
ImageWindow::Axes PaddedPixels(ImageWindow::Axes axes) {
  for (const int a : {kHeight, kWidth}) {
    axes[a] = {
        .input = axes[a].input, .output = axes[a].InputsFor(axes[a].output), .pad = axes[a].pad};
  }
  return axes;
}

SlidingKernel KernelFor(const ConvProblem& problem, Isa isa) {
  const WindowAxis& across = problem.axes[kWidth];
  return KernelsFor(isa).conv.sliding(problem.image.dtype, across.kernel, across.stride);
}

class Sliding final : public DepthwiseOperator {
 public:
  Sliding(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu)
      : DepthwiseOperator(problem, std::move(writer), cpu),
        pixels_(problem.image, PaddedPixels(problem.axes), problem.pad_byte(), cpu.isa),
        kernel_(KernelFor(problem, cpu.isa)),
        down_(problem.axes[kHeight]),
        width_(problem.axes[kWidth].output),
        pitch_(problem.axes[kWidth].InputsFor(width_)),
        block_rows_(std::clamp<int64_t>(kBlockElements / (width_ * problem.groups), 1,
                                        (kMostTableRows - down_.reach()) / down_.stride + 1)) {
    // A piece lies within one image, and has all the channels.
    Divide({.row_axes = {down_.output},
            .batches = problem.axes[0].output,
            .columns = 1,
            .row_unit = 1,
            .column_unit = 1,
            .max_rows = 16 * block_rows_,
            .max_columns = 1,
            .max_area = kMaxElements,
            .row_cost = 0,
            .column_cost = 0.25});
    ScratchLayout worker;
    worker.Add(sizeof(float), problem.groups);  // One pixel of padding.
    table_offset_ = worker.Add(sizeof(std::byte*), down_.InputsFor(block_rows_) * pitch_);
    staging_offset_ = worker.Add(this->writer().StagingBytes(block_rows_ * width_, problem.groups));
    Complete("depthwise", worker.bytes());
  }

 private:
  absl::Status Convolve(const Task& task) const override {
    const TensorSpec& image = problem().image;
    const int64_t channels = problem().groups;
    std::memset(task.scratch, problem().pad_byte(), BytesOf(image.dtype, channels));
    auto* const table = reinterpret_cast<const std::byte**>(task.scratch + table_offset_);
    const int64_t end = task.piece.rows.first + task.piece.rows.count;
    for (int64_t y = task.piece.rows.first; y < end; y += block_rows_) {
      const int64_t rows = std::min(block_rows_, end - y);
      const int64_t top = task.piece.batch * down_.InputsFor(down_.output) + y * down_.stride;
      pixels_.PointInto(task.image + BytesOf(image.dtype, image.view.offset()),
                        image.view.strides(), top * pitch_, down_.InputsFor(rows) * pitch_,
                        task.scratch, table);
      const Block block{(task.piece.batch * down_.output + y) * width_, rows * width_, 0, channels};
      const auto compute = [&](BlockOutput& output) {
        output.corrections[0].columns = filters().Corrections(task.filters, 0);
        kernel_({table, pitch_, rows, width_, down_.kernel, down_.stride, down_.dilation,
                 filters().Weights(task.filters, 0), channels, &output});
      };
      TW_RETURN_IF_ERROR(
          task.writer.Write(block, task.worker, task.scratch + staging_offset_, compute));
    }
    return absl::OkStatus();
  }

  ImageWindow pixels_;
  SlidingKernel kernel_;
  WindowAxis down_;
  int64_t width_;
  int64_t pitch_;
  int64_t block_rows_;
  int64_t table_offset_;
  int64_t staging_offset_;
};

}  // namespace

bool SuitsSliding(const ConvProblem& problem, Isa isa) {
  const auto& [batch, depth, down, across] = problem.axes;
  const bool is_flat =
      depth.input == 1 && depth.output == 1 && depth.kernel == 1 && depth.pad == Padding{};
  return SuitsChannelwise(problem) && problem.inputs == 1 && problem.outputs == 1 &&
         problem.channels_adjacent() && problem.groups >= KernelsFor(isa).conv.planar.lanes &&
         is_flat && across.dilation == 1 && KernelFor(problem, isa) != nullptr &&
         across.output >= kSlidingPositions && across.output * problem.groups <= kMostRowElements &&
         across.output <= kMostWidth && down.reach() + down.stride <= kMostTableRows;
}

std::unique_ptr<const Operator> PlanSliding(const ConvProblem& problem, ResultWriter writer,
                                            const Cpu& cpu) {
  return std::make_unique<Sliding>(problem, std::move(writer), cpu);
}

}  // namespace tilewire
