#include "tilewire/engine/ops/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "tilewire/engine/ops/cell_io.h"
#include "tilewire/engine/ops/cell_operator.h"
#include "tilewire/engine/ops/row_reader.h"
#include "tilewire/engine/ops/scales.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The integers, the scales and the zero points.
using Results = std::array<ResultSpec, 3>;

struct Parameters {
  float scale;
  int32_t zero_point;
};

// As ONNX's DynamicQuantizeLinear, in float32. A range that is too narrow for any scale gets 1.
Parameters ParametersFor(FloatRange range, DType dtype, bool symmetric) {
  const auto low = static_cast<float>(RangeOf(dtype).min);
  const auto high = static_cast<float>(RangeOf(dtype).max);
  const float middle = (low + high + 1) / 2;
  float scale = symmetric ? std::max(range.high, -range.low) / (high - middle)
                          : (range.high - range.low) / (high - low);
  if (std::isinf(scale)) scale = range.high / (high - low) - range.low / (high - low);
  if (!(scale > 0)) scale = 1;
  const float zero = symmetric ? middle : std::clamp(low - range.low / scale, low, high);
  return {scale, static_cast<int32_t>(std::nearbyint(zero))};
}

// x with one row for each index of `axis`. An empty row holds the 0 that every range does.
absl::StatusOr<TensorSpec> RowsAlong(const TensorSpec& x, int axis) {
  Dims order = OrderEndingIn(x.view, axis);
  std::ranges::rotate(order, order.end() - 1);
  TW_ASSIGN_OR_RETURN(View view, x.view.Permute(order));
  const int64_t length = ElementCount(DimSpan(view.shape()).subspan(1));
  TW_ASSIGN_OR_RETURN(view, view.Reshape({x.shape()[axis], length}));
  if (length == 0) {
    TW_ASSIGN_OR_RETURN(view, view.Pad({{0, 0}, {0, 1}}, {}));
  }
  return TensorSpec{x.dtype, std::move(view)};
}

class QuantizeOperator final : public CellOperator {
 public:
  // Without scales in `given`, they come from the range of x, or of each of `rows`.
  QuantizeOperator(const TensorSpec& x, const std::optional<TensorSpec>& rows, Scales given,
                   bool symmetric, const Results& results, const Cpu& cpu)
      : CellOperator(given.scales.empty() ? "dynamic_quantize" : "quantize", results,
                     x.view.size() * (given.scales.empty() ? 4 : 2)),
        kernels_(&KernelsFor(cpu.isa)),
        given_(std::move(given)),
        symmetric_(symmetric),
        order_(MemoryOrder(results[0].tensor.view)),
        source_(Permuted(x, order_)),
        grid_(source_.shape(), kCellElements, &source_.view),
        x_(source_, DType::kFloat32, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(Permuted(results[0].tensor, order_), dtype(), grid_.capacity(), cpu.isa,
           scratch_layout()),
        scales_(x.shape(), given_.axis, order_, grid_.capacity(), cpu.isa, scratch_layout()) {
    if (rows.has_value()) {
      rows_.emplace(*rows, DType::kFloat32, cpu.isa, scratch_layout());
      ranges_ = scratch_layout().Add(sizeof(FloatRange), rows_->max_rows());
    }
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  DType dtype() const { return info().results[0].tensor.dtype; }

  absl::Status Compute(const Call& call) const override {
    TW_RETURN_IF_ERROR(WriteParameters(call));
    const ElementScales lists = {As<float>(call.results[1]), As<int32_t>(call.results[2])};
    return ForEach(call, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      kernels_->elements.quantize(As<float>(x_.Read(call.operands[0].data, cell, scratch)),
                                  scales_.Read(lists, cell, scratch), dtype(),
                                  y_.Target(call.results[0], cell, scratch), cell.count());
      y_.Commit(call.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  absl::Status WriteParameters(const Call& call) const {
    if (rows_.has_value()) return MeasureRows(call, *rows_);
    if (given_.scales.empty()) return MeasureTensor(call);
    std::ranges::copy(given_.scales, As<float>(call.results[1]));
    std::ranges::copy(given_.zero_points, As<int32_t>(call.results[2]));
    return absl::OkStatus();
  }

  absl::Status MeasureTensor(const Call& call) const {
    std::mutex mutex;
    FloatRange whole;
    TW_RETURN_IF_ERROR(ForEach(call, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      FloatRange range;
      kernels_->reduce.widen_range(As<float>(x_.Read(call.operands[0].data, cell, scratch)),
                                   cell.count(), range);
      const std::scoped_lock lock(mutex);
      whole = {std::min(whole.low, range.low), std::max(whole.high, range.high)};
      return absl::OkStatus();
    }));
    // As a piece, so that it runs in the strict floating-point mode.
    return ForEach(call, 1, [&](int64_t, std::byte*) {
      StoreParameters(call, 0, whole);
      return absl::OkStatus();
    });
  }

  absl::Status MeasureRows(const Call& call, const RowReader& rows) const {
    return ForEach(call, rows.blocks(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Block block(rows, piece, call.operands[0].data, scratch, *call.context);
      auto* const ranges = As<FloatRange>(scratch + ranges_);
      std::fill_n(ranges, block.rows(), FloatRange{});
      TW_RETURN_IF_ERROR(block.Scan([&](const RowReader::Chunk& x) {
        for (int64_t r = 0; r < block.rows(); ++r) {
          kernels_->reduce.widen_range(As<float>(x.row(r)), x.length, ranges[r]);
        }
      }));
      for (int64_t r = 0; r < block.rows(); ++r)
        StoreParameters(call, block.cell().begin[0] + r, ranges[r]);
      return absl::OkStatus();
    });
  }

  void StoreParameters(const Call& call, int64_t index, FloatRange range) const {
    const Parameters parameters = ParametersFor(range, dtype(), symmetric_);
    As<float>(call.results[1])[index] = parameters.scale;
    As<int32_t>(call.results[2])[index] = parameters.zero_point;
  }

  const Kernels* kernels_;
  Scales given_;
  bool symmetric_;
  Dims order_;
  TensorSpec source_;
  Grid grid_;
  CellIo x_;
  CellIo y_;
  ScaleReader scales_;
  std::optional<RowReader> rows_;
  int64_t ranges_ = 0;  // In the scratch.
};

// Has no scales if they are to come from the data.
absl::StatusOr<Scales> GivenScales(const TensorSpec& x, const QuantizeOptions& options) {
  const Quantization& quantization = options.quantization;
  if (!quantization.scales.empty()) {
    if (options.symmetric)
      return Invalid("symmetric is for scales taken from the data, but scales are given");
    return ResolveScales("quantization", quantization, options.dtype, x.shape(),
                         ScaleUse::kQuantize);
  }
  if (!quantization.zero_points.empty())
    return Invalid("quantization has zero_points but no scales");
  Scales none;
  if (quantization.axis.has_value()) {
    TW_ASSIGN_OR_RETURN(none.axis,
                        Annotate(ResolveAxis(*quantization.axis, x.rank()), "quantization"));
  }
  return none;
}

}  // namespace

OperatorOr PlanQuantize(absl::Span<const TensorSpec> operands, const QuantizeOptions& options,
                        const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsFloats("x", x));
  if (!IsByteInteger(options.dtype) && options.dtype != DType::kInt16) {
    return Invalid("dtype is ", Name(options.dtype), " but must be int8, uint8 or int16");
  }
  TW_ASSIGN_OR_RETURN(Scales given, GivenScales(x, options));

  Dims list_shape;
  std::optional<TensorSpec> rows;
  if (given.axis.has_value()) {
    list_shape = {x.shape()[*given.axis]};
    if (given.scales.empty()) {
      TW_ASSIGN_OR_RETURN(rows, RowsAlong(x, *given.axis));
    }
  }
  Results results;
  TW_ASSIGN_OR_RETURN(results[0], LayOut(options.dtype, x.shape(), layout));
  TW_ASSIGN_OR_RETURN(results[1], LayOut(DType::kFloat32, list_shape, {}));
  TW_ASSIGN_OR_RETURN(results[2], LayOut(DType::kInt32, list_shape, {}));
  return std::make_unique<QuantizeOperator>(x, rows, std::move(given), options.symmetric, results,
                                            cpu);
}

}  // namespace tilewire
