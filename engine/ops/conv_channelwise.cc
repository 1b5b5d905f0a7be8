// Depthwise and small-group convolution, vectorized across the output channels.
//
// Each piece copies its window as float32. Unless a group is one channel in and one out, the window
// is then rearranged so that each of a group's inputs lies under every output that reads it, which
// makes them so many more taps of a depthwise filter. 8-bit operands go through floats too: their
// sums stay below 2^24, where floats are exact.
#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "tilewire/engine/gemm/packed_right.h"
#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/ops/conv_problem.h"
#include "tilewire/engine/ops/gemm_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// 256 * 255 * 255 is below 2^24, and 256 is within one strict block.
constexpr int64_t kMaxDepth = 256;
constexpr int64_t kFloat = sizeof(float);
// Two of the widest vectors.
constexpr int64_t kChannelUnit = 32;
constexpr int64_t kBlockPositions = 240;

class Channelwise final : public Operator {
 public:
  Channelwise(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu);

  const OperatorInfo& info() const override { return info_; }
  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override;

 private:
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

  void PackFilters(const std::byte* storage, std::byte* packed, std::byte* staging) const;
  Staged Stage(const std::byte* storage, const Partition::Piece& piece, std::byte* scratch) const;
  absl::Status Convolve(const Partition::Piece& piece, const Staged& staged,
                        const std::byte* filters, const ResultWriter::Bound& writer, int worker,
                        std::byte* scratch) const;

  ConvProblem problem_;
  ResultWriter writer_;
  ImageWindow window_;
  Matrix filters_;
  const Kernels* kernels_;
  int64_t channels_;
  // The packed filters are a row of floats for each step of the depth, then a row of corrections.
  int64_t filter_stride_;
  std::string key_;
  Partition partition_;
  struct {
    int64_t window, inputs, raw, sources, positions, taps, staging, bytes;
  } parts_{};
  int64_t filters_offset_;
  int64_t workers_offset_;
  OperatorInfo info_;
};

Channelwise::Channelwise(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu)
    : problem_(problem),
      writer_(std::move(writer)),
      window_(problem.image, problem.axes, problem.pad_byte(), cpu.isa),
      filters_({problem.filters.dtype, *problem.filters.view.Reshape({-1, problem.depth()})},
               cpu.isa),
      kernels_(&KernelsFor(cpu.isa)),
      channels_(problem.groups * problem.outputs),
      filter_stride_(PaddedStride((channels_ + kListPadding) * kFloat)) {
  if (problem.filters.resident) {
    key_ = absl::StrCat("channelwise/", problem.image_zero_point.Fingerprint(), "/",
                        problem.filter_zero_points.Fingerprint(), "/",
                        problem.filters.view.Fingerprint());
  }
  // Reading whole pixels suits channels that are adjacent, and reading long rows those that are
  // not.
  const int64_t widest = (problem.channels_adjacent() && !rearranged() ? 8 : 1) * kChannelUnit;
  const int64_t pixel_bytes = std::min(widest, channels_) * problem.inputs * kFloat;
  const double work = static_cast<double>(problem.positions()) * static_cast<double>(channels_) *
                      static_cast<double>(2 * problem.depth() + 16);
  const int workers = WorkersFor(work, cpu.threads);
  partition_ = ChoosePartition({.row_axes = window_.output_shape(),
                                .batches = 1,
                                .columns = channels_,
                                .row_unit = 1,
                                .column_unit = kChannelUnit,
                                .max_rows = window_.PositionsWithin(cpu.l2_bytes / 3 / pixel_bytes),
                                .max_columns = widest,
                                .max_area = kMaxElements,
                                .row_cost = 8,
                                .column_cost = 8,
                                .workers = workers});

  const int64_t pixels = window_.LayOutBox(partition_.rows.largest_box()).pixels;
  const int64_t width = RoundUp(partition_.columns.longest(), kChannelUnit);
  ScratchLayout worker;
  parts_.window = worker.Add(kFloat, pixels * width * problem.inputs + kListPadding);
  parts_.inputs = worker.Add(kFloat, rearranged() ? pixels * InputsOf(width) + kListPadding : 0);
  parts_.raw = worker.Add(SizeOf(window_.dtype()),
                          window_.dtype() == DType::kFloat32 ? 0 : pixels * InputsOf(width));
  parts_.sources = worker.Add(sizeof(int32_t), width * problem.inputs);
  parts_.positions = worker.Add(sizeof(int64_t), kBlockPositions);
  parts_.taps = worker.Add(sizeof(int64_t), problem.depth());
  parts_.staging =
      worker.Add(std::max(writer_.StagingBytes(kBlockPositions, width),
                          filters_.FetchBytes(kChannelUnit, problem.depth(), DType::kFloat32)));
  parts_.bytes = worker.bytes();

  const auto threads = static_cast<int>(std::min<int64_t>(workers, partition_.count()));
  ScratchLayout scratch;
  scratch.Add(writer_.shared_bytes());
  filters_offset_ = scratch.Add(filter_stride_, problem.depth() + 1);
  workers_offset_ = scratch.Add(parts_.bytes, threads);
  info_ = {.algorithm = problem.inputs == 1 ? "depthwise" : "small_groups",
           .results = {writer_.result()},
           .scratch_bytes = scratch.bytes(),
           .operations = ProductOperations(writer_.result(), problem.depth()),
           .threads = threads};
}

void Channelwise::PackFilters(const std::byte* storage, std::byte* packed,
                              std::byte* staging) const {
  const int64_t depth = problem_.depth();
  std::memset(packed, 0, (depth + 1) * filter_stride_);
  for (int64_t first = 0; first < channels_; first += kChannelUnit) {
    const int64_t count = std::min(kChannelUnit, channels_ - first);
    const ConstRows rows =
        filters_.Fetch(storage, {first, count, 0, depth}, DType::kFloat32, staging);
    kernels_->transpose(kFloat, rows.data, rows.stride, packed + first * kFloat, filter_stride_,
                        count, depth);
  }
  if (!integers()) return;
  auto* corrections = reinterpret_cast<int32_t*>(packed + depth * filter_stride_);
  for (int64_t k = 0; k < depth; ++k) {
    auto* weights = reinterpret_cast<float*>(packed + k * filter_stride_);
    for (int64_t c = 0; c < channels_; ++c) {
      weights[c] -= static_cast<float>(problem_.filter_zero_points[c]);
      corrections[c] -=
          static_cast<int32_t>(problem_.image_zero_point[0]) * static_cast<int32_t>(weights[c]);
    }
  }
}

Channelwise::Staged Channelwise::Stage(const std::byte* storage, const Partition::Piece& piece,
                                       std::byte* scratch) const {
  const auto [begin, end] = piece.columns;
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

absl::Status Channelwise::Convolve(const Partition::Piece& piece, const Staged& staged,
                                   const std::byte* filters, const ResultWriter::Bound& writer,
                                   int worker, std::byte* scratch) const {
  const ImageWindow::Layout layout = window_.LayOutBox(piece.rows.size);
  auto* positions = reinterpret_cast<int64_t*>(scratch + parts_.positions);
  auto* taps = reinterpret_cast<int64_t*>(scratch + parts_.taps);
  for (int64_t k = 0; k < problem_.depth(); ++k) {
    taps[k] = window_.TapOffset(layout, k / problem_.inputs) * staged.pixel_bytes +
              k % problem_.inputs * staged.input_bytes;
  }
  const int64_t first = piece.columns.begin;
  const int64_t count = piece.columns.end - first;
  const std::byte* weights = filters + first * kFloat;
  const EvenSplit blocks(piece.rows.count, 1, kBlockPositions, 6);
  for (int64_t b = 0; b < blocks.count(); ++b) {
    const int64_t begin = blocks[b].begin;
    const int64_t rows = blocks[b].end - begin;
    ImageWindow::PositionOffsets(layout, piece.rows.size, begin, rows, staged.pixel_bytes,
                                 positions);
    TW_RETURN_IF_ERROR(writer.Write({piece.rows.first + begin, rows, first, count}, worker,
                                    scratch + parts_.staging, [&](BlockOutput& output) {
                                      if (!problem_.image_zero_point.zero()) {
                                        output.corrections[0].columns =
                                            reinterpret_cast<const int32_t*>(
                                                weights + problem_.depth() * filter_stride_);
                                      }
                                      kernels_->conv.channelwise({scratch + parts_.window,
                                                                  positions,
                                                                  rows,
                                                                  taps,
                                                                  problem_.depth(),
                                                                  {weights, filter_stride_},
                                                                  count,
                                                                  integers(),
                                                                  &output});
                                    }));
  }
  return absl::OkStatus();
}

absl::Status Channelwise::Run(absl::Span<const Operand> operands,
                              absl::Span<std::byte* const> results, const Context& context) const {
  std::byte* scratch = context.scratch.data();
  const WorkerScratch workers{scratch + workers_offset_, parts_.bytes, info_.threads};
  ResultWriter::Bound writer;
  TW_RETURN_IF_ERROR(writer_.Bind(operands, {.storage = results[0]}, scratch, 1 << 24, writer));
  const auto pack = [&](std::byte* to) {
    PackFilters(operands[1].data, to, workers[0] + parts_.staging);
    return absl::OkStatus();
  };
  TW_ASSIGN_OR_RETURN(const PackedForm filters,
                      ObtainForm(operands[1], key_, (problem_.depth() + 1) * filter_stride_,
                                 scratch + filters_offset_, pack));
  return ParallelFor(
      context, partition_.count(), info_.threads, problem_.math, [&](int64_t index, int worker) {
        const Partition::Piece piece = partition_[index];
        const Staged staged = Stage(operands[0].data, piece, workers[worker]);
        return Convolve(piece, staged, filters.data, writer, worker, workers[worker]);
      });
}

}  // namespace

bool SuitsChannelwise(const ConvProblem& problem) {
  const bool narrow = problem.outputs <= 4 || (problem.inputs == 1 && problem.outputs < 16);
  return problem.groups > 1 && narrow && problem.inputs > 0 && problem.depth() <= kMaxDepth &&
         problem.sums != DType::kFloat64;
}

std::unique_ptr<const Operator> PlanChannelwise(const ConvProblem& problem, ResultWriter writer,
                                                const Cpu& cpu) {
  return std::make_unique<Channelwise>(problem, std::move(writer), cpu);
}

}  // namespace tilewire
