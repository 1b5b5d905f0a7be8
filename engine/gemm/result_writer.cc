#include "tilewire/engine/gemm/result_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Room for a bias in either of its types.
int64_t ListBytes(const StageOperand& bias) {
  return RoundUp((bias.spec.view.size() + kListPadding) * int64_t{sizeof(double)}, kAlignment);
}

int64_t ListBytes(const StageLists& lists) {
  return RoundUp(lists.count() * lists.stride() * int64_t{sizeof(int32_t)}, kAlignment);
}

int64_t LargestMagnitude(std::span<const int32_t> values) {
  int32_t low = 0;
  int32_t high = 0;
  for (const int32_t value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return std::max(-int64_t{low}, int64_t{high});
}

bool IsLight(std::span<const KernelStage> stages, DType sums, DType result) {
  const bool stored_lightly =
      result == sums ||
      (sums == DType::kInt32 && (result == DType::kFloat32 || IsByteInteger(result)));
  return stored_lightly && std::ranges::all_of(stages, [](const KernelStage& stage) {
           return stage.kind < StageKind::kActivate;
         });
}

// The type that kernels write. A 16-bit result is rounded from each finished block of float32, so
// that its stages can stay in the kernel's registers.
DType WrittenType(const Pipeline& pipeline) {
  const bool narrows = IsFloat(pipeline.dtype) && SizeOf(pipeline.dtype) == 2;
  return narrows && pipeline.sums != DType::kFloat64 ? DType::kFloat32 : pipeline.dtype;
}

// Such an activation runs on each finished block, while that is in cache. The stages before it can
// then stay in the kernel's registers.
bool EndsInActivation(const Pipeline& pipeline) {
  const DType values = pipeline.sums == DType::kInt32 ? DType::kFloat32 : pipeline.sums;
  return !pipeline.stages.empty() && pipeline.stages.back().kind == StageKind::kActivate &&
         WrittenType(pipeline) == values;
}

bool IsPlain(std::span<const KernelStage> stages, DType sums, DType result) {
  const bool integers = sums == DType::kInt32;
  const auto take = [&](StageKind kind) {
    if (stages.empty() || stages.front().kind != kind) return false;
    stages = stages.subspan(1);
    return true;
  };
  if (!take(StageKind::kAddChecked))
    take(integers ? StageKind::kAddIntegers : StageKind::kAddFloats);
  // The kernels' fast path cannot turn +0 into a bound of -0.
  if (!stages.empty() && stages.front().numbers[0] == std::bit_cast<uint32_t>(-0.0F) && !integers) {
    return false;
  }
  const bool ends = take(integers ? StageKind::kRequantizeFloat : StageKind::kClampFloats);
  return stages.empty() &&
         (integers ? ends && IsByteInteger(result) : sums == result && sums == DType::kFloat32);
}

}  // namespace

absl::Status SumOverflowError() {
  return absl::OutOfRangeError("a sum, with its bias, overflows int32");
}

ResultWriter::ResultWriter(Pipeline pipeline, ResultSpec result, ToMatrix to_matrix,
                           int64_t row_period, Isa isa)
    : pipeline_(std::move(pipeline)),
      result_(std::move(result)),
      matrix_({pipeline_.dtype, to_matrix(result_.tensor.view)}, isa),
      kernels_(&KernelsFor(isa)),
      row_period_(std::max<int64_t>(row_period, 1)) {
  ScratchLayout shared;
  for (const StageOperand& bias : pipeline_.biases) {
    biases_.emplace_back(bias.spec, isa);
    shared.Add(ListBytes(bias), 2);
  }
  for (const auto& [position, lists] : pipeline_.operand_lists) shared.Add(ListBytes(lists));
  shared_bytes_ = shared.bytes();
  for (const StageOperand& tensor : pipeline_.tensors) {
    tensors_.emplace_back(TensorSpec{tensor.spec.dtype, to_matrix(tensor.spec.view)}, isa);
  }
}

int64_t ResultWriter::StagingBytes(int64_t rows, int64_t columns) const {
  int64_t bytes = rows * MaxPaddedStride(columns * SizeOf(pipeline_.dtype));
  if (const DType written = WrittenType(pipeline_); written != pipeline_.dtype) {
    bytes += rows * MaxPaddedStride(columns * SizeOf(written));
  }
  for (size_t i = 0; i < tensors_.size(); ++i) {
    bytes += tensors_[i].FetchBytes(rows, columns, pipeline_.tensors[i].as);
  }
  return bytes;
}

absl::Status ResultWriter::Bind(absl::Span<const Operand> operands, Destination destination,
                                std::byte* shared, int64_t sum_bound, Bound& bound) const {
  bound.writer_ = this;
  bound.operands_ = operands;
  bound.destination_ = destination;
  std::ranges::copy(pipeline_.stages, bound.stages_.begin());

  for (size_t i = 0; i < biases_.size(); ++i) {
    const StageOperand& bias = pipeline_.biases[i];
    const int64_t count = bias.spec.view.size();
    const int64_t size = SizeOf(bias.as);
    std::byte* list = shared;
    shared += 2 * ListBytes(bias);
    const ConstRows given = biases_[i].Fetch(operands[bias.operand].data, {0, 1, 0, count},
                                             bias.spec.dtype, list + ListBytes(bias));
    if (count > 0 && !ConvertRow(*kernels_, bias.spec.dtype, given.data, bias.as, list, count)) {
      return absl::OutOfRangeError("the bias holds a value outside int32");
    }
    std::memset(list + count * size, 0, kListPadding * size);

    KernelStage& stage = bound.stages_[bias.position];
    stage.lists[0] = list;
    if (bias.position == 0 && stage.kind == StageKind::kAddChecked) {
      const std::span values(reinterpret_cast<const int32_t*>(list), count);
      if (sum_bound + LargestMagnitude(values) <= INT32_MAX) stage.kind = StageKind::kAddIntegers;
    }
  }
  for (const auto& [position, lists] : pipeline_.operand_lists) {
    TW_RETURN_IF_ERROR(
        lists.Fill(operands, reinterpret_cast<int32_t*>(shared), bound.stages_[position]));
    shared += ListBytes(lists);
  }
  std::span stages(bound.stages_.data(), pipeline_.stages.size());
  if (EndsInActivation(pipeline_)) stages = stages.first(stages.size() - 1);
  bound.stage_count_ = static_cast<int>(stages.size());
  bound.light_ = IsLight(stages, pipeline_.sums, WrittenType(pipeline_));
  bound.plain_ = IsPlain(stages, pipeline_.sums, WrittenType(pipeline_));
  if (result_.tile_padding && result_.bytes > 0) std::memset(destination.storage, 0, result_.bytes);
  return absl::OkStatus();
}

absl::Status ResultWriter::Bound::Write(const Block& block, int worker, std::byte* staging,
                                        absl::FunctionRef<void(BlockOutput&)> compute) const {
  const Pipeline& pipeline = writer_->pipeline_;
  const Matrix& matrix = writer_->matrix_;
  // Kernels store rows. Any other layout gets each block from the staging, while that is in cache.
  const bool direct = destination_.consumer == nullptr && matrix.IsRowMajor(block);
  MutableRows result{staging, PaddedStride(block.columns * SizeOf(pipeline.dtype))};
  staging += block.rows * result.stride;
  if (direct) {
    result = {destination_.storage + matrix.Offset(block.row, block.column), matrix.row_stride()};
  }
  const DType dtype = WrittenType(pipeline);
  MutableRows written = result;
  if (dtype != pipeline.dtype) {
    written = {staging, PaddedStride(block.columns * SizeOf(dtype))};
    staging += block.rows * written.stride;
  }

  std::array<ConstRows, 2 * kMaxStages> tensors;
  for (size_t i = 0; i < pipeline.tensors.size(); ++i) {
    const StageOperand& tensor = pipeline.tensors[i];
    const Matrix& source = writer_->tensors_[i];
    tensors[i] = source.Fetch(operands_[tensor.operand].data, block, tensor.as, staging);
    staging += source.FetchBytes(block.rows, block.columns, tensor.as);
  }

  bool overflow = false;
  BlockOutput output{.stages = stages_.data(),
                     .stage_count = stage_count_,
                     .light = light_,
                     .plain = plain_,
                     .list_row = block.row % writer_->row_period_,
                     .list_column = block.column,
                     .tensors = tensors.data(),
                     .dtype = dtype,
                     .result = written,
                     .overflow = &overflow};
  compute(output);
  if (overflow) return SumOverflowError();
  if (stage_count_ < std::ssize(pipeline.stages)) {
    writer_->kernels_->activate(pipeline.stages.back(), dtype, written, block.rows, block.columns);
  }
  for (int64_t r = 0; dtype != pipeline.dtype && r < block.rows; ++r) {
    writer_->kernels_->convert(dtype, written.data + r * written.stride, pipeline.dtype,
                               result.data + r * result.stride, block.columns);
  }

  if (destination_.consumer != nullptr) {
    (*destination_.consumer)(worker, block, {result.data, result.stride});
  } else if (!direct) {
    matrix.Write(destination_.storage, block, {result.data, result.stride});
  }
  return absl::OkStatus();
}

}  // namespace tilewire
