// Depthwise and small-group convolution, vectorized across the output channels.
//
// A plain depthwise image with adjacent channels is read where it lies. For any other, each piece
// copies its window as float32. Unless a group is one channel in and one out, the window is then
// rearranged so that each of a group's inputs lies under every output that reads it, which makes
// them so many more taps of a depthwise filter.
#include <algorithm>
#include <cstring>
#include <utility>

#include "tilewire/engine/ops/conv/depthwise_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Two of the widest vectors.
constexpr int64_t kChannelUnit = 32;
// A block's table has an address for each tap of each position. A block may have as many positions
// as fill kTableEntries, or kMinBlockPositions if that is more.
constexpr int64_t kTableEntries = 1024;
constexpr int64_t kMinBlockPositions = 12;

class Channelwise final : public DepthwiseOperator {
 public:
  Channelwise(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu);

 private:
  absl::Status Convolve(const Task& task) const override;

  // A piece's window as the kernel reads it.
  struct Staged {
    int64_t pixel_bytes;
    int64_t input_bytes;  // The distance between a group's inputs within a pixel.
  };

  bool rearranged() const { return problem().inputs > 1 || problem().outputs > 1; }
  bool integers() const { return problem().sums == DType::kInt32; }
  // The most input channels that `count` neighbouring outputs read.
  int64_t InputsOf(int64_t count) const {
    return rearranged() ? (CeilDiv(count, problem().outputs) + 1) * problem().inputs : count;
  }

  Staged Stage(const std::byte* storage, const Partition::Piece& piece, std::byte* scratch) const;
  // Fills the table with the address of each tap of some of a piece's positions.
  const std::byte* const* Locate(const std::byte* storage, const Partition::Piece& piece,
                                 const Staged& staged, Interval positions,
                                 std::byte* scratch) const;
  // Returns the part of an image read in place that the next block of as many positions is first to
  // read.
  ByteRange Upcoming(const Task& task, Interval positions) const;

  ImageWindow window_;
  int64_t channels_;
  bool in_place_;
  // The image is read in place, in the order of its storage, from beyond the caches.
  bool streams_;
  int64_t block_positions_;
  struct {
    int64_t window, inputs, raw, sources, offsets, table, staging;
  } parts_{};
};

Channelwise::Channelwise(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu)
    : DepthwiseOperator(problem, std::move(writer), cpu),
      window_(problem.image, problem.axes, problem.pad_byte(), cpu.isa),
      channels_(problem.groups * problem.outputs),
      in_place_(!rearranged() && (problem.image.dtype == DType::kFloat32 || integers()) &&
                problem.channels_adjacent() && channels_ % kernels().conv.channel_unit == 0),
      streams_(in_place_ && problem.image.view.kind() == ViewKind::kContiguous &&
               BytesOf(problem.image.dtype, problem.image.view.size()) > 16 * cpu.l2_bytes),
      block_positions_(std::max(kTableEntries / problem.taps(), kMinBlockPositions)) {
  // Reading whole pixels suits channels that are adjacent, and reading long rows those that are
  // not.
  const int64_t widest = (in_place_                                      ? 32
                          : problem.channels_adjacent() && !rearranged() ? 8
                                                                         : 1) *
                         kChannelUnit;
  const int64_t pixel_bytes = std::min(widest, channels_) * problem.inputs * kFloatBytes;
  const Partition& partition =
      Divide({.row_axes = window_.output_shape(),
              .batches = 1,
              .columns = channels_,
              .row_unit = 1,
              .column_unit = kChannelUnit,
              .max_rows = in_place_ ? 16 * block_positions_
                                    : window_.PositionsWithin(cpu.l2_bytes / 3 / pixel_bytes),
              .max_columns = widest,
              .max_area = kMaxElements,
              .row_cost = 8,
              .column_cost = 8});

  // When the image is read in place, the window is one pixel of padding.
  const int64_t pixels = in_place_ ? 1 : window_.LayOutBox(partition.rows.largest_box()).pixels;
  const int64_t width = RoundUp(partition.columns.longest(), kChannelUnit);
  ScratchLayout worker;
  parts_.window = worker.Add(kFloatBytes, pixels * width * problem.inputs + kListPadding);
  parts_.inputs =
      worker.Add(kFloatBytes, rearranged() ? pixels * InputsOf(width) + kListPadding : 0);
  parts_.raw = worker.Add(SizeOf(window_.dtype()),
                          window_.dtype() == DType::kFloat32 ? 0 : pixels * InputsOf(width));
  parts_.sources = worker.Add(sizeof(int32_t), width * problem.inputs);
  parts_.offsets = worker.Add(sizeof(int64_t), block_positions_);
  parts_.table = worker.Add(sizeof(std::byte*), block_positions_ * problem.taps());
  parts_.staging = worker.Add(this->writer().StagingBytes(block_positions_, width));
  Complete(problem.inputs == 1 ? "depthwise" : "small_groups", worker.bytes());
}

Channelwise::Staged Channelwise::Stage(const std::byte* storage, const Partition::Piece& piece,
                                       std::byte* scratch) const {
  const auto [begin, end] = piece.columns;
  if (in_place_) {
    std::memset(scratch + parts_.window, problem().pad_byte(),
                (end - begin) * SizeOf(window_.dtype()));
    return {};
  }
  const int64_t first_group = begin / problem().outputs;
  const int64_t count = (CeilDiv(end, problem().outputs) - first_group) * problem().inputs;
  window_.ReadAs(storage, piece.rows, {first_group * problem().inputs, count}, DType::kFloat32,
                 scratch + (rearranged() ? parts_.inputs : parts_.window), scratch + parts_.raw);
  if (!rearranged()) return {count * kFloatBytes, 0};

  const int64_t width = RoundUp(end - begin, kChannelUnit);
  auto* sources = reinterpret_cast<int32_t*>(scratch + parts_.sources);
  for (int64_t c = 0; c < width; ++c) {
    const int64_t group = std::min(begin + c, end - 1) / problem().outputs - first_group;
    for (int64_t input = 0; input < problem().inputs; ++input) {
      sources[input * width + c] = static_cast<int32_t>(group * problem().inputs + input);
    }
  }
  const Staged staged{width * problem().inputs * kFloatBytes, width * kFloatBytes};
  kernels().conv.gather_channels(
      {scratch + parts_.inputs, count * kFloatBytes}, window_.LayOutBox(piece.rows.size).pixels,
      sources, width * problem().inputs, {scratch + parts_.window, staged.pixel_bytes});
  return staged;
}

const std::byte* const* Channelwise::Locate(const std::byte* storage, const Partition::Piece& piece,
                                            const Staged& staged, Interval positions,
                                            std::byte* scratch) const {
  auto* table = reinterpret_cast<const std::byte**>(scratch + parts_.table);
  const std::byte* window = scratch + parts_.window;
  const int64_t count = positions.end - positions.begin;
  if (in_place_) {
    const View& image = problem().image.view;
    window_.PointInto(storage + (image.offset() + piece.columns.begin) * SizeOf(window_.dtype()),
                      image.strides(), piece.rows.first + positions.begin, count, window, table);
    return table;
  }
  const ImageWindow::Layout layout = window_.LayOutBox(piece.rows.size);
  auto* offsets = reinterpret_cast<int64_t*>(scratch + parts_.offsets);
  ImageWindow::PositionOffsets(layout, piece.rows.size, positions.begin, count, staged.pixel_bytes,
                               offsets);
  for (int64_t t = 0; t < problem().taps(); ++t) {
    const std::byte* tap = window + window_.TapOffset(layout, t) * staged.pixel_bytes;
#pragma GCC unroll 4
    for (int64_t p = 0; p < count; ++p) table[t * count + p] = tap + offsets[p];
  }
  return table;
}

ByteRange Channelwise::Upcoming(const Task& task, Interval positions) const {
  const View& image = problem().image.view;
  const Interval channels = task.piece.columns;
  if (!streams_ || channels.end - channels.begin < channels_) return {};
  const auto reached = [&](int64_t position) {
    return window_.PixelsReadBy(std::min(task.piece.rows.first + position, problem().positions())) *
           channels_ * SizeOf(window_.dtype());
  };
  const int64_t begin = reached(positions.end);
  return {task.image + image.offset() * SizeOf(window_.dtype()) + begin,
          reached(2 * positions.end - positions.begin) - begin};
}

absl::Status Channelwise::Convolve(const Task& task) const {
  const Partition::Piece& piece = task.piece;
  std::byte* const scratch = task.scratch;
  const Staged staged = Stage(task.image, piece, scratch);
  const int64_t first = piece.columns.begin;
  const int64_t count = piece.columns.end - first;

  const EvenSplit blocks(piece.rows.count, 1, block_positions_, kernels().gemm.float32.tile_rows);
  for (int64_t b = 0; b < blocks.count(); ++b) {
    const Block block{piece.rows.first + blocks[b].begin, blocks[b].end - blocks[b].begin, first,
                      count};
    const std::byte* const* pixels = Locate(task.image, piece, staged, blocks[b], scratch);
    TW_RETURN_IF_ERROR(
        task.writer.Write(block, task.worker, scratch + parts_.staging, [&](BlockOutput& output) {
          output.corrections[0].columns = filters().Corrections(task.filters, first);
          kernels().conv.channelwise({pixels, in_place_ ? window_.dtype() : DType::kFloat32,
                                      block.rows, problem().taps(), problem().inputs,
                                      staged.input_bytes, filters().Weights(task.filters, first),
                                      count, integers(), &output, Upcoming(task, blocks[b])});
        }));
  }
  return absl::OkStatus();
}

}  // namespace

bool SuitsChannelwise(const ConvProblem& problem) {
  const bool narrow = problem.outputs <= 4 || (problem.inputs == 1 && problem.outputs < 16);
  return problem.groups > 1 && narrow && problem.inputs > 0 &&
         problem.depth() <= kMaxChannelDepth && problem.sums != DType::kFloat64;
}

std::unique_ptr<const Operator> PlanChannelwise(const ConvProblem& problem, ResultWriter writer,
                                                const Cpu& cpu) {
  return std::make_unique<Channelwise>(problem, std::move(writer), cpu);
}

}  // namespace tilewire
