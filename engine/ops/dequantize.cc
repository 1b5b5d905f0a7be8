// Integers and block formats to floats.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "tilewire/engine/ops/cell_io.h"
#include "tilewire/engine/ops/cell_operator.h"
#include "tilewire/engine/ops/quantize.h"
#include "tilewire/engine/ops/scales.h"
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
        scales_(x.shape(), given_.axis, order_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Call& call) const override {
    return ForEach(call, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      kernels_->dequantize(source_.dtype, x_.Read(call.operands[0].data, cell, scratch),
                           scales_.Read(given_.elements(), cell, scratch),
                           As<float>(y_.Target(call.results[0], cell, scratch)), cell.count());
      y_.Commit(call.results[0], cell, scratch);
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
        grid_(GridOfBlocks(y.view)),
        y_(y, DType::kFloat32, grid_.capacity() * kBlockValues, cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), y.view.size(), cpu);
  }

 private:
  static Grid GridOfBlocks(const View& y) {
    const View starts = *y.Slice({{}, {.step = kBlockValues}});
    return {starts.shape(), kCellElements / kBlockValues, &starts};
  }

  absl::Status Compute(const Call& call) const override {
    return ForEach(call, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      Cell cell = grid_[piece];
      cell.begin[1] *= kBlockValues;
      cell.size[1] *= kBlockValues;
      auto* const y = As<float>(y_.Target(call.results[0], cell, scratch));
      for (int64_t row = 0; row < cell.size[0]; ++row) {
        const int64_t first = (cell.begin[0] + row) * depth_ + cell.begin[1];
        kernels_->dequantize_blocks(format_, call.operands[0].data + BytesOf(format_, first),
                                    y + row * cell.size[1], cell.size[1]);
      }
      y_.Commit(call.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  const ElementKernels* kernels_;
  DType format_;
  int64_t depth_;
  Grid grid_;
  CellIo y_;
};

}  // namespace

OperatorOr PlanDequantize(absl::Span<const TensorSpec> operands, const DequantizeOptions& options,
                          const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  if (!IsFloat(options.dtype))
    return Invalid("dtype is ", Name(options.dtype), " but must be a float type");
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(options.dtype, x.shape(), layout));

  if (IsBlockFormat(x.dtype)) {
    if (!options.quantization.scales.empty() || !options.quantization.zero_points.empty()) {
      return Invalid("quantization is set, but ", Name(x.dtype), " carries its own scales");
    }
    const TensorSpec y = HasBlocksInRows(x.view) ? result.tensor : Permuted(result.tensor, {1, 0});
    return std::make_unique<DequantizeBlocksOperator>(x.dtype, y, result, cpu);
  }
  if (!IsByteInteger(x.dtype) && x.dtype != DType::kInt16 && x.dtype != DType::kInt32) {
    return Invalid("x is ", Name(x.dtype), " but must be int8, uint8, int16, int32, q8_0 or q4_0");
  }
  TW_ASSIGN_OR_RETURN(Scales given, ResolveScales("quantization", options.quantization, x.dtype,
                                                  x.shape(), ScaleUse::kDequantize));
  return std::make_unique<DequantizeOperator>(x, std::move(given), result, cpu);
}

}  // namespace tilewire
