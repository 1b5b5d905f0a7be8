// Converts integers and block formats to floats.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/scales.h"
#include "tilewire/engine/ops/quantize.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class DequantizeOperator final : public CellOperator {
 public:
  DequantizeOperator(const TensorSpec& x, Scales given, const ResultSpec& result, const Cpu& cpu)
      : CellOperator("dequantize", {&result, 1}, 2 * x.view.size()),
        kernels_(&KernelsFor(cpu.isa).elements),
        given_(std::move(given)),
        order_(MemoryOrder(result.tensor.view)),
        source_(Permuted(x, order_)),
        grid_(source_.shape(), kCellElements, &source_.view),
        x_(source_, x.dtype, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(Permuted(result.tensor, order_), DType::kFloat32, grid_.capacity(), cpu.isa,
           scratch_layout()),
        scales_(x.shape(), given_.axis(), order_, grid_.capacity(), cpu.isa, scratch_layout()),
        scale_list_(shared_layout().Add(sizeof(float), given_.count())),
        zero_point_list_(shared_layout().Add(sizeof(int32_t), given_.count())) {
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    auto* const scales = As<float>(run.context->scratch.data() + scale_list_);
    auto* const zero_points = As<int32_t>(run.context->scratch.data() + zero_point_list_);
    TW_RETURN_IF_ERROR(given_.Write(run.operands, scales, zero_points));
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      kernels_->dequantize(source_.dtype, x_.Read(run.operands[0].data, cell, scratch),
                           scales_.Read({scales, zero_points}, cell, scratch),
                           As<float>(y_.Target(run.results[0], cell, scratch)), cell.count());
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  const ElementKernels* kernels_;
  Scales given_;
  Dims order_;
  TensorSpec source_;
  Grid grid_;
  CellIo x_;
  CellIo y_;
  ScaleReader scales_;
  int64_t scale_list_;  // The offsets of the two lists in the shared scratch.
  int64_t zero_point_list_;
};

class DequantizeBlocksOperator final : public CellOperator {
 public:
  // `y` is the result as [N, K].
  DequantizeBlocksOperator(DType format, const TensorSpec& y, const ResultSpec& result,
                           const Cpu& cpu)
      : CellOperator("dequantize_blocks", {&result, 1}, y.view.size()),
        kernels_(&KernelsFor(cpu.isa).elements),
        format_(format),
        depth_(y.shape()[1]),
        grid_(GridOfBlocks(y.view, BlockValues(format))),
        y_(y, DType::kFloat32, grid_.capacity() * BlockValues(format), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), y.view.size(), cpu);
  }

 private:
  static Grid GridOfBlocks(const View& y, int64_t block) {
    const View starts = *y.Slice({{}, {.step = block}});
    return {starts.shape(), kCellElements / block, &starts};
  }

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      Cell cell = grid_[piece];
      cell.begin[1] *= BlockValues(format_);
      cell.size[1] *= BlockValues(format_);
      auto* const y = As<float>(y_.Target(run.results[0], cell, scratch));
      for (int64_t row = 0; row < cell.size[0]; ++row) {
        const int64_t first = (cell.begin[0] + row) * depth_ + cell.begin[1];
        kernels_->dequantize_blocks(format_, run.operands[0].data + BytesOf(format_, first),
                                    y + row * cell.size[1], cell.size[1]);
      }
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  const ElementKernels* kernels_;
  DType format_;
  int64_t depth_;
  Grid grid_;
  CellIo y_;
};

bool OnlyScales(const DequantizeOptions& options) {
  const Quantization& q = options.quantization;
  return options.dtype == DType::kFloat32 && !q.zero_points_operand &&
         std::ranges::all_of(q.zero_points, [](int32_t zero) { return zero == 0; });
}

std::optional<Quantization> AsScaling(const DequantizeOptions& options, Specs operands) {
  if (operands[0].dtype != DType::kInt8 || !OnlyScales(options)) return std::nullopt;
  return options.quantization;
}

std::vector<StageForm> AsStages(const DequantizeOptions& options, Specs operands, int operand) {
  const Quantization& q = options.quantization;
  if (operand != 0 || !OnlyScales(options)) return {};
  Stage stage = DequantizeStage{.scales = q.scales, .scales_operand = q.scales_operand};
  if (std::optional<int>* axis = AxisOf(stage)) *axis = q.axis.value_or(-1);
  return {StageForm{{std::move(stage)}, {operands.begin(), operands.end()}}};
}

}  // namespace

OperatorOr PlanDequantize(absl::Span<const TensorSpec> operands, const DequantizeOptions& options,
                          const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckQuantizedOperands(operands, options.quantization));
  const TensorSpec& x = operands[0];
  if (!IsFloat(options.dtype))
    return Invalid("dtype is ", Name(options.dtype), " but must be a float type");
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(options.dtype, x.shape(), layout));

  if (IsBlockFormat(x.dtype)) {
    if (options.quantization.has_scales() || options.quantization.has_zero_points()) {
      return Invalid("quantization is set, but ", Name(x.dtype), " carries its own scales");
    }
    const TensorSpec y = HasBlocksInRows(x.view) ? result.tensor : Permuted(result.tensor, {1, 0});
    return std::make_unique<DequantizeBlocksOperator>(x.dtype, y, result, cpu);
  }
  if ((!IsInteger(x.dtype) || SizeOf(x.dtype) > 2) && x.dtype != DType::kInt32) {
    return Invalid("x is ", Name(x.dtype),
                   " but must be int8, uint8, int16, uint16, int32 or a block format");
  }
  TW_ASSIGN_OR_RETURN(Scales given, Scales::Make("quantization", options.quantization, operands,
                                                 x.dtype, ScaleUse::kDequantize));
  return std::make_unique<DequantizeOperator>(x, std::move(given), result, cpu);
}

constinit const OpDefinition<DequantizeOptions> DequantizeOptions::kDefinition = {
    .name = {"dequantize", "Integers or a block format to floats."},
    .fields = [](DequantizeOptions& op) -> Fields {
      return {{"x"}, {"quantization", &op.quantization}, {"dtype", &op.dtype}};
    },
    .plan = PlanDequantize,
    .trace_rows =
        [](const DequantizeOptions& op, RowTracer& rows) {
          return rows.InPlace() && TraceScales(op.quantization, rows);
        },
    .preferred_layout = LikeFirstOperand,
    .as_stages = AsStages,
    .as_scaling = AsScaling,
};

}  // namespace tilewire
