// Depthwise and small-group convolution, vectorized across the output channels.
//
// A plain depthwise image with adjacent channels is read where it lies. For any other, each piece
// copies its window as float32. Unless a group is one channel in and one out, the window is then
// rearranged so that each of a group's inputs lies under every output that reads it, which makes
// them so many more taps of a depthwise filter.
#include <algorithm>
#include <cstring>

#include <utility>

#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/ops/channel_filters.h"
#include "tilewire/engine/ops/gemm_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr int64_t kFloat = sizeof(float);
// Two of the widest vectors.
constexpr int64_t kChannelUnit = 32;
// The addresses that a block of positions needs, one for each tap of each, and the most positions.
constexpr int64_t kTableEntries = 1024;
constexpr int64_t kMinBlockPositions = 12;

class Channelwise final : public ProductOperator {
 public:
  Channelwise(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu);

 private:
  absl::Status Compute(absl::Span<const Operand> operands, Destination destination,
                       const Context& context) const override;

  // A piece's window as the kernel reads it.
  struct Staged {
    int64_t pixel_bytes;
    int64_t input_bytes;  // Between a group's inputs within a pixel.
  };

  bool rearranged() const { return problem_.inputs > 1 || problem_.outputs > 1; }
  bool integers() const { return problem_.sums == DType::kInt32; }
  // The most input channels that `count` neighbouring outputs read.
  int64_t InputsOf(int64_t count) const {
    return rearranged() ? (CeilDiv(count, problem_.outputs) + 1) * problem_.inputs : count;
  }

  Staged Stage(const std::byte* storage, const Partition::Piece& piece, std::byte* scratch) const;
  // Fills the table with the address of each tap of some of a piece's positions.
  const std::byte* const* Locate(const std::byte* storage, const Partition::Piece& piece,
                                 const Staged& staged, Interval positions,
                                 std::byte* scratch) const;
  absl::Status Convolve(const std::byte* storage, const Partition::Piece& piece,
                        const PackedForm& filters, const ResultWriter::Bound& writer, int worker,
                        std::byte* scratch) const;

  ConvProblem problem_;
  ResultWriter writer_;
  ImageWindow window_;
  ChannelFilters filters_;
  const Kernels* kernels_;
  int64_t channels_;
  bool in_place_;
  int64_t block_positions_;
  Partition partition_;
  struct {
    int64_t window, inputs, raw, sources, offsets, table, staging, bytes;
  } parts_{};
  int64_t filters_offset_;
  int64_t workers_offset_;
};

Channelwise::Channelwise(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu)
    : problem_(problem),
      writer_(std::move(writer)),
      window_(problem.image, problem.axes, problem.pad_byte(), cpu.isa),
      filters_(problem, cpu.isa),
      kernels_(&KernelsFor(cpu.isa)),
      channels_(problem.groups * problem.outputs),
      in_place_(!rearranged() && (problem.image.dtype == DType::kFloat32 || integers()) &&
                problem.channels_adjacent() && channels_ % kernels_->conv.channel_unit == 0),
      block_positions_(std::max(kTableEntries / problem.taps(), kMinBlockPositions)) {
  // Reading whole pixels suits channels that are adjacent, and reading long rows those that are
  // not.
  const int64_t widest = (in_place_                                      ? 32
                          : problem.channels_adjacent() && !rearranged() ? 8
                                                                         : 1) *
                         kChannelUnit;
  const int64_t pixel_bytes = std::min(widest, channels_) * problem.inputs * kFloat;
  const double work = static_cast<double>(problem.positions()) * static_cast<double>(channels_) *
                      static_cast<double>(2 * problem.depth() + 16);
  const int workers = WorkersFor(work, cpu.threads);
  partition_ = ChoosePartition(
      {.row_axes = window_.output_shape(),
       .batches = 1,
       .columns = channels_,
       .row_unit = 1,
       .column_unit = kChannelUnit,
       .max_rows = in_place_ ? 16 * block_positions_
                             : window_.PositionsWithin(cpu.l2_bytes / 3 / pixel_bytes),
       .max_columns = widest,
       .max_area = kMaxElements,
       .row_cost = 8,
       .column_cost = 8,
       .workers = workers});

  // In place, the window is one pixel of padding.
  const int64_t pixels = in_place_ ? 1 : window_.LayOutBox(partition_.rows.largest_box()).pixels;
  const int64_t width = RoundUp(partition_.columns.longest(), kChannelUnit);
  ScratchLayout worker;
  parts_.window = worker.Add(kFloat, pixels * width * problem.inputs + kListPadding);
  parts_.inputs = worker.Add(kFloat, rearranged() ? pixels * InputsOf(width) + kListPadding : 0);
  parts_.raw = worker.Add(SizeOf(window_.dtype()),
                          window_.dtype() == DType::kFloat32 ? 0 : pixels * InputsOf(width));
  parts_.sources = worker.Add(sizeof(int32_t), width * problem.inputs);
  parts_.offsets = worker.Add(sizeof(int64_t), block_positions_);
  parts_.table = worker.Add(sizeof(std::byte*), block_positions_ * problem.taps());
  parts_.staging = worker.Add(writer_.StagingBytes(block_positions_, width));
  parts_.bytes = worker.bytes();

  const auto threads = static_cast<int>(std::min<int64_t>(workers, partition_.count()));
  ScratchLayout scratch;
  scratch.Add(writer_.shared_bytes());
  filters_offset_ = scratch.Add(filters_.scratch_bytes());
  workers_offset_ = scratch.Add(parts_.bytes, threads);
  Describe(problem.inputs == 1 ? "depthwise" : "small_groups", writer_.result(), problem.depth(),
           scratch.bytes(), threads);
}

Channelwise::Staged Channelwise::Stage(const std::byte* storage, const Partition::Piece& piece,
                                       std::byte* scratch) const {
  const auto [begin, end] = piece.columns;
  if (in_place_) {
    std::memset(scratch + parts_.window, problem_.pad_byte(),
                (end - begin) * SizeOf(window_.dtype()));
    return {};
  }
  const int64_t first_group = begin / problem_.outputs;
  const int64_t count = (CeilDiv(end, problem_.outputs) - first_group) * problem_.inputs;
  window_.ReadAs(storage, piece.rows, {first_group * problem_.inputs, count, count},
                 DType::kFloat32, scratch + (rearranged() ? parts_.inputs : parts_.window),
                 scratch + parts_.raw);
  if (!rearranged()) return {count * kFloat, 0};

  const int64_t width = RoundUp(end - begin, kChannelUnit);
  auto* sources = reinterpret_cast<int32_t*>(scratch + parts_.sources);
  for (int64_t c = 0; c < width; ++c) {
    const int64_t group = std::min(begin + c, end - 1) / problem_.outputs - first_group;
    for (int64_t input = 0; input < problem_.inputs; ++input) {
      sources[input * width + c] = static_cast<int32_t>(group * problem_.inputs + input);
    }
  }
  const Staged staged{width * problem_.inputs * kFloat, width * kFloat};
  kernels_->conv.gather_channels(
      {scratch + parts_.inputs, count * kFloat}, window_.LayOutBox(piece.rows.size).pixels, sources,
      width * problem_.inputs, {scratch + parts_.window, staged.pixel_bytes});
  return staged;
}

const std::byte* const* Channelwise::Locate(const std::byte* storage, const Partition::Piece& piece,
                                            const Staged& staged, Interval positions,
                                            std::byte* scratch) const {
  auto* table = reinterpret_cast<const std::byte**>(scratch + parts_.table);
  const std::byte* window = scratch + parts_.window;
  const int64_t count = positions.end - positions.begin;
  if (in_place_) {
    const View& image = problem_.image.view;
    window_.PointInto(storage + (image.offset() + piece.columns.begin) * SizeOf(window_.dtype()),
                      image.strides(), piece.rows.first + positions.begin, count, window, table);
    return table;
  }
  const ImageWindow::Layout layout = window_.LayOutBox(piece.rows.size);
  auto* offsets = reinterpret_cast<int64_t*>(scratch + parts_.offsets);
  ImageWindow::PositionOffsets(layout, piece.rows.size, positions.begin, count, staged.pixel_bytes,
                               offsets);
  for (int64_t t = 0; t < problem_.taps(); ++t) {
    const std::byte* tap = window + window_.TapOffset(layout, t) * staged.pixel_bytes;
#pragma GCC unroll 4
    for (int64_t p = 0; p < count; ++p) table[t * count + p] = tap + offsets[p];
  }
  return table;
}

absl::Status Channelwise::Convolve(const std::byte* storage, const Partition::Piece& piece,
                                   const PackedForm& filters, const ResultWriter::Bound& writer,
                                   int worker, std::byte* scratch) const {
  const Staged staged = Stage(storage, piece, scratch);
  const int64_t first = piece.columns.begin;
  const int64_t count = piece.columns.end - first;

  const EvenSplit blocks(piece.rows.count, 1, block_positions_, kernels_->gemm.float32.tile_rows);
  for (int64_t b = 0; b < blocks.count(); ++b) {
    const Block block{piece.rows.first + blocks[b].begin, blocks[b].end - blocks[b].begin, first,
                      count};
    const std::byte* const* pixels = Locate(storage, piece, staged, blocks[b], scratch);
    TW_RETURN_IF_ERROR(
        writer.Write(block, worker, scratch + parts_.staging, [&](BlockOutput& output) {
          output.corrections[0].columns = filters_.Corrections(filters, first);
          kernels_->conv.channelwise({pixels, in_place_ ? window_.dtype() : DType::kFloat32,
                                      block.rows, problem_.taps(), problem_.inputs,
                                      staged.input_bytes, filters_.Weights(filters, first), count,
                                      integers(), &output});
        }));
  }
  return absl::OkStatus();
}

absl::Status Channelwise::Compute(absl::Span<const Operand> operands, Destination destination,
                                  const Context& context) const {
  std::byte* scratch = context.scratch.data();
  const WorkerScratch workers{scratch + workers_offset_, parts_.bytes, info().threads};
  ResultWriter::Bound writer;
  TW_RETURN_IF_ERROR(writer_.Bind(operands, destination, scratch, kChannelSumBound, writer));
  TW_ASSIGN_OR_RETURN(const PackedForm filters,
                      filters_.Obtain(operands[1], scratch + filters_offset_));
  return ParallelFor(context, partition_.count(), info().threads, problem_.math,
                     [&](int64_t index, int worker) {
                       return Convolve(operands[0].data, partition_[index], filters, writer, worker,
                                       workers[worker]);
                     });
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
