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

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/ops/common/scales.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The integers, the scales and the zero points.
using QuantizeResults = std::array<ResultSpec, 3>;

struct Parameters {
  float scale;
  int32_t zero_point;
};

// Chooses the parameters as ONNX's DynamicQuantizeLinear does, in float32. A range that is too
// narrow for any scale gets 1.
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

// Returns x with one row for each index of `axis`. An empty row holds the 0 that every range does.
absl::StatusOr<TensorSpec> RowsAlong(const TensorSpec& x, int axis) {
  TW_ASSIGN_OR_RETURN(View view, x.view.Permute(OrderStartingWith(x.view, axis)));
  const int64_t length = ElementCount(DimSpan(view.shape()).subspan(1));
  TW_ASSIGN_OR_RETURN(view, view.Reshape({x.shape()[axis], length}));
  if (length == 0) {
    TW_ASSIGN_OR_RETURN(view, view.Pad({{0, 0}, {0, 1}}, {}));
  }
  return TensorSpec{x.dtype, std::move(view)};
}

class QuantizeOperator final : public CellOperator {
 public:
  // Unless they are `given`, the scales come from the range of x, or of each of `rows`.
  QuantizeOperator(const TensorSpec& x, const std::optional<TensorSpec>& rows,
                   std::optional<Scales> given, std::optional<int> axis, bool symmetric,
                   const QuantizeResults& results, const Cpu& cpu)
      : CellOperator(given.has_value() ? "quantize" : "dynamic_quantize", results,
                     x.view.size() * (given.has_value() ? 2 : 4)),
        kernels_(&KernelsFor(cpu.isa)),
        given_(std::move(given)),
        symmetric_(symmetric),
        order_(MemoryOrder(results[0].tensor.view)),
        source_(Permuted(x, order_)),
        grid_(source_.shape(), kCellElements, &source_.view),
        x_(source_, DType::kFloat32, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(Permuted(results[0].tensor, order_), dtype(), grid_.capacity(), cpu.isa,
           scratch_layout()),
        scales_(x.shape(), axis, order_, grid_.capacity(), cpu.isa, scratch_layout()) {
    if (rows.has_value()) {
      rows_.emplace(*rows, DType::kFloat32, cpu.isa, scratch_layout());
      ranges_ = scratch_layout().Add(sizeof(FloatRange), rows_->max_rows());
    }
    Schedule(grid_.cells(), x.view.size(), cpu);
  }

 private:
  DType dtype() const { return info().results[0].tensor.dtype; }

  absl::Status Compute(const Arguments& run) const override {
    TW_RETURN_IF_ERROR(WriteParameters(run));
    const ElementScales lists = {As<float>(run.results[1]), As<int32_t>(run.results[2])};
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      kernels_->elements.quantize(As<float>(x_.Read(run.operands[0].data, cell, scratch)),
                                  scales_.Read(lists, cell, scratch), dtype(),
                                  y_.Target(run.results[0], cell, scratch), cell.count());
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  absl::Status WriteParameters(const Arguments& run) const {
    if (rows_.has_value()) return MeasureRows(run, *rows_);
    if (!given_.has_value()) return MeasureTensor(run);
    return given_->Write(run.operands, As<float>(run.results[1]), As<int32_t>(run.results[2]));
  }

  absl::Status MeasureTensor(const Arguments& run) const {
    std::mutex mutex;
    FloatRange whole;
    TW_RETURN_IF_ERROR(ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      FloatRange range;
      kernels_->reduce.widen_range(As<float>(x_.Read(run.operands[0].data, cell, scratch)),
                                   cell.count(), range);
      const std::scoped_lock lock(mutex);
      whole = {std::min(whole.low, range.low), std::max(whole.high, range.high)};
      return absl::OkStatus();
    }));
    // The parameters are stored in a piece, so that they are computed in the strict floating-point
    // mode.
    return ForEach(run, 1, [&](int64_t, std::byte*) {
      StoreParameters(run, 0, whole);
      return absl::OkStatus();
    });
  }

  absl::Status MeasureRows(const Arguments& run, const RowReader& rows) const {
    return ForEach(run, rows.bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(rows, piece, run.operands[0].data, scratch, *run.context);
      auto* const ranges = As<FloatRange>(scratch + ranges_);
      std::fill_n(ranges, band.rows(), FloatRange{});
      TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
        for (int64_t r = 0; r < band.rows(); ++r) {
          kernels_->reduce.widen_range(As<float>(x.row(r)), x.length, ranges[r]);
        }
      }));
      for (int64_t r = 0; r < band.rows(); ++r)
        StoreParameters(run, band.cell().begin[0] + r, ranges[r]);
      return absl::OkStatus();
    });
  }

  void StoreParameters(const Arguments& run, int64_t index, FloatRange range) const {
    const Parameters parameters = ParametersFor(range, dtype(), symmetric_);
    As<float>(run.results[1])[index] = parameters.scale;
    As<int32_t>(run.results[2])[index] = parameters.zero_point;
  }

  const Kernels* kernels_;
  std::optional<Scales> given_;
  bool symmetric_;
  Dims order_;
  TensorSpec source_;
  Grid grid_;
  CellIo x_;
  CellIo y_;
  ScaleReader scales_;
  std::optional<RowReader> rows_;
  int64_t ranges_ = 0;  // The offset of the rows' ranges in a worker's scratch.
};

// Returns the given scales, or nothing if the scales are to come from the data.
absl::StatusOr<std::optional<Scales>> GivenScales(Specs operands, const QuantizeOptions& options) {
  const Quantization& quantization = options.quantization;
  if (!quantization.has_scales()) {
    if (!quantization.has_zero_points()) return std::nullopt;
    return Invalid("quantization has zero_points but no scales");
  }
  if (options.symmetric) {
    return Invalid("symmetric is for scales taken from the data, but scales are given");
  }
  return Scales::Make("quantization", quantization, operands, options.dtype, ScaleUse::kQuantize);
}

bool TraceRows(const QuantizeOptions& options, RowTracer& rows) {
  const Quantization& q = options.quantization;
  // A range that is taken from the data must be each row's own.
  return rows.InPlace() && (q.has_scales() ? TraceScales(q, rows) : q.axis && rows.IsAxis(*q.axis));
}

std::vector<StageForm> AsStages(const QuantizeOptions& options, Specs operands, int /*operand*/) {
  const Quantization& q = options.quantization;
  if (operands.size() > 1 || operands[0].dtype != DType::kFloat32 || q.scales.size() != 1 ||
      q.zero_points.size() > 1) {
    return {};
  }
  const QuantizeStage quantize{q.scales[0], q.zero_points.empty() ? 0 : q.zero_points[0]};
  return {StageForm{{quantize, CastStage{options.dtype}}}};
}

}  // namespace

OperatorOr PlanQuantize(absl::Span<const TensorSpec> operands, const QuantizeOptions& options,
                        const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckQuantizedOperands(operands, options.quantization));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsFloats("x", x));
  if (!IsInteger(options.dtype) || SizeOf(options.dtype) > 2) {
    return Invalid("dtype is ", Name(options.dtype), " but must be int8, uint8, int16 or uint16");
  }
  TW_ASSIGN_OR_RETURN(std::optional<Scales> given, GivenScales(operands, options));

  std::optional<int> axis = given.has_value() ? given->axis() : options.quantization.axis;
  std::optional<TensorSpec> rows;
  if (axis.has_value() && !given.has_value()) {
    TW_ASSIGN_OR_RETURN(axis, Annotate(ResolveAxis(*axis, x.rank()), "quantization"));
    TW_ASSIGN_OR_RETURN(rows, RowsAlong(x, *axis));
  }
  const Dims list_shape = axis.has_value() ? Dims{x.shape()[*axis]} : Dims();
  QuantizeResults results;
  TW_ASSIGN_OR_RETURN(results[0], LayOut(options.dtype, x.shape(), layout));
  TW_ASSIGN_OR_RETURN(results[1], LayOut(DType::kFloat32, list_shape, {}));
  TW_ASSIGN_OR_RETURN(results[2], LayOut(DType::kInt32, list_shape, {}));
  return std::make_unique<QuantizeOperator>(x, rows, std::move(given), axis, options.symmetric,
                                            results, cpu);
}

constinit const OpDefinition<QuantizeOptions> QuantizeOptions::kDefinition = {
    .name = {"quantize", "Floats to integers, by the given scales or by the data's range."},
    .fields = [](QuantizeOptions& op) -> Fields {
      return {{"x"},
              {"dtype", &op.dtype, kRequired},
              {"quantization", &op.quantization},
              {"symmetric", &op.symmetric}};
    },
    .results = {"result", "scales", "zero_points"},
    .plan = PlanQuantize,
    .trace_rows = TraceRows,
    .preferred_layout = LikeFirstOperand,
    .as_stages = AsStages,
};

}  // namespace tilewire
