#include "tilewire/engine/ops/pool.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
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
// Pooling reduces a view of x as [...taps, ...outputs] over its taps, which are taken in row-major
// order. Outputs follow the order of x's memory, so vectors run along whichever axis is innermost.
namespace {

// How many taps times outputs are gathered at a time.
constexpr int64_t kGatheredElements = 16384;
// The fewest outputs in a cell, however many taps each has.
constexpr int64_t kMinOutputs = 64;

constexpr const char* kReductionNames[] = {"max", "average"};

struct AverageScales {
  OneScale x;
  OneScale result;
};

struct PoolGeometry {
  Dims kernel;
  // The window of each axis of the outputs, in their order. The batch and the channels have windows
  // of 1.
  absl::InlinedVector<WindowAxis, 5> axes;
  TensorSpec windows;
  TensorSpec outputs;
};

// The taps of an output's window that an average divides by.
int64_t CountedTaps(const WindowAxis& axis, int64_t output, bool count_padding) {
  const int64_t first = output * axis.stride - axis.pad.before;
  const int64_t begin = count_padding ? -axis.pad.before : 0;
  const int64_t end = axis.input + (count_padding ? axis.pad.after : 0);
  if (first >= begin && first + axis.reach() <= end) return axis.kernel;
  const auto taps_before = [&](int64_t position) {
    return std::clamp<int64_t>(CeilDiv(position - first, axis.dilation), 0, axis.kernel);
  };
  return taps_before(end) - taps_before(begin);
}

class PoolOperator final : public CellOperator {
 public:
  PoolOperator(const PoolGeometry& geometry, const PoolOptions& options,
               std::optional<AverageScales> scales, const ResultSpec& result, const Cpu& cpu)
      : CellOperator(options.reduction == Reduction::kMax ? "max_pool" : "average_pool",
                     {&result, 1}, geometry.windows.view.size()),
        kernels_(&KernelsFor(cpu.isa)),
        row_kernels_(&RowKernelsFor(result.tensor.dtype, cpu.isa)),
        reduction_(options.reduction),
        count_padding_(options.count_padding),
        scales_(std::move(scales)),
        axes_(geometry.axes),
        type_(ArithmeticType(result.tensor.dtype)),
        outputs_(geometry.outputs.shape(),
                 std::max(kGatheredElements / ElementCount(geometry.kernel), kMinOutputs)),
        taps_(geometry.kernel, kGatheredElements / outputs_.capacity()),
        x_(geometry.windows, type_, taps_.capacity() * outputs_.capacity(), cpu.isa,
           scratch_layout()),
        y_(geometry.outputs, type_, outputs_.capacity(), cpu.isa, scratch_layout()) {
    if (reduction_ == Reduction::kAverage) {
      sums_ = scratch_layout().Add(sizeof(double), outputs_.capacity());
      divisors_ = scratch_layout().Add(sizeof(double), outputs_.capacity());
    }
    if (scales_.has_value()) {
      floats_ = scratch_layout().Add(sizeof(float), taps_.capacity() * outputs_.capacity());
    }
    Schedule(outputs_.cells(), info().operations, cpu);
  }

 private:
  // Gets `taps` rows with one element for each output, and whether they are the first.
  using TapVisitor = absl::FunctionRef<void(ConstRows x, int64_t taps, bool first)>;

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, outputs_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = outputs_[piece];
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      TW_RETURN_IF_ERROR(reduction_ == Reduction::kMax ? TakeMaxima(run, cell, y, scratch)
                                                       : TakeAverages(run, cell, y, scratch));
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  absl::Status ScanTaps(const Arguments& run, const Cell& cell, std::byte* scratch,
                        TapVisitor visit) const {
    for (int64_t i = 0; i < taps_.cells(); ++i) {
      if (i > 0) TW_RETURN_IF_ERROR(run.context->CheckCancelled());
      Cell windows = taps_[i];
      const int64_t taps = windows.count();
      windows.begin.insert(windows.begin.end(), cell.begin.begin(), cell.begin.end());
      windows.size.insert(windows.size.end(), cell.size.begin(), cell.size.end());
      // Scales are applied to all the taps at once, which must then be adjacent.
      const ConstRows x = scales_.has_value()
                              ? ConstRows{x_.Read(run.operands[0].data, windows, scratch)}
                              : x_.ReadRows(run.operands[0].data, windows,
                                            windows.size.size() - cell.size.size(), scratch);
      visit(x, taps, i == 0);
    }
    return absl::OkStatus();
  }

  absl::Status TakeMaxima(const Arguments& run, const Cell& cell, std::byte* y,
                          std::byte* scratch) const {
    return ScanTaps(run, cell, scratch, [&](ConstRows x, int64_t taps, bool first) {
      kernels_->reduce.max_of_rows(type_, x, taps, cell.count(), !first, y);
    });
  }

  absl::Status TakeAverages(const Arguments& run, const Cell& cell, std::byte* y,
                            std::byte* scratch) const {
    const int64_t count = cell.count();
    auto* const sums = As<double>(scratch + sums_);
    auto* const divisors = As<double>(scratch + divisors_);
    std::byte* const floats = scratch + floats_;
    std::fill_n(sums, count, 0);
    TW_RETURN_IF_ERROR(ScanTaps(run, cell, scratch, [&](ConstRows x, int64_t taps, bool) {
      if (scales_.has_value()) {
        kernels_->elements.dequantize(type_, x.data, scales_->x.elements(), As<float>(floats),
                                      taps * count);
        x = {floats, count * int64_t{sizeof(float)}};
      }
      row_kernels_->add_rows(x, taps, count, sums);
    }));
    WriteDivisors(cell, divisors);
    row_kernels_->average(sums, divisors, count, scales_.has_value() ? floats : y);
    if (scales_.has_value()) {
      kernels_->elements.quantize(As<float>(floats), scales_->result.elements(), type_, y, count);
    }
    return absl::OkStatus();
  }

  // The outer product of each axis's counts. A window with no counted tap has the average 0.
  void WriteDivisors(const Cell& cell, double* divisors) const {
    const auto factor = [&](size_t axis, int64_t i) {
      const int64_t taps = CountedTaps(axes_[axis], cell.begin[axis] + i, count_padding_);
      return static_cast<double>(std::max<int64_t>(taps, 1));
    };
    divisors[0] = 1;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (cell.size[axis] == 1) divisors[0] *= factor(axis, 0);
    }
    int64_t inner = 1;
    for (size_t axis = axes_.size(); axis-- > 0; inner *= cell.size[axis]) {
      if (cell.size[axis] == 1) continue;
      double previous = 0;
      for (int64_t i = cell.size[axis]; i-- > 0;) {
        const double taps = factor(axis, i);
        double* const slice = divisors + i * inner;
        if (inner > 1 && taps == previous) {
          std::copy_n(slice + inner, inner, slice);
        } else {
          std::transform(divisors, divisors + inner, slice, [&](double d) { return d * taps; });
        }
        previous = taps;
      }
    }
  }

  const Kernels* kernels_;
  const RowKernels* row_kernels_;
  Reduction reduction_;
  bool count_padding_;
  std::optional<AverageScales> scales_;
  absl::InlinedVector<WindowAxis, 5> axes_;
  DType type_;
  Grid outputs_;
  Grid taps_;
  CellIo x_;
  CellIo y_;
  // The offsets of these arrays in a worker's scratch.
  int64_t divisors_ = 0;
  int64_t sums_ = 0;
  int64_t floats_ = 0;
};

absl::StatusOr<std::optional<AverageScales>> ResolveAverageScales(DType dtype,
                                                                  const PoolOptions& options) {
  if (options.reduction != Reduction::kAverage || !IsByteInteger(dtype)) {
    if (!options.x_quantization && !options.result_quantization) return std::nullopt;
    return Invalid(
        "x_quantization and result_quantization are only for an average of int8 or uint8");
  }
  const Quantization x = options.x_quantization.value_or(Quantization{.scales = {1}});
  AverageScales scales;
  TW_ASSIGN_OR_RETURN(scales.x, ResolveOneScale("x_quantization", x, dtype,
                                                options.result_quantization ? ScaleUse::kDequantize
                                                                            : ScaleUse::kQuantize));
  TW_ASSIGN_OR_RETURN(
      scales.result, ResolveOneScale("result_quantization", options.result_quantization.value_or(x),
                                     dtype, ScaleUse::kQuantize));
  return scales;
}

// What leaves a window's sum or maximum as it is.
Scalar NeutralValue(DType dtype, Reduction reduction, const std::optional<AverageScales>& scales) {
  if (scales.has_value()) return int64_t{scales->x.zero_point};
  if (reduction == Reduction::kAverage) return 0.0;
  if (IsFloat(dtype)) return -std::numeric_limits<double>::infinity();
  return RangeOf(dtype).min;
}

// A window for each axis of x.
absl::StatusOr<absl::InlinedVector<WindowAxis, 5>> ResolveAxes(const Dims& shape,
                                                               const PoolOptions& options) {
  if (shape.size() < 3 || shape.size() > 5) {
    return Invalid("x is ", ToString(shape),
                   " but needs a batch, channels, and 1 to 3 spatial axes");
  }
  const int first = options.channels_last ? 1 : 2;
  const DimSpan image = DimSpan(shape).subspan(first, shape.size() - 2);
  Dims kernel = options.kernel;
  if (kernel.empty()) kernel.assign(image.begin(), image.end());
  if (kernel.size() == 1) kernel = Dims(image.size(), kernel[0]);
  TW_ASSIGN_OR_RETURN(const WindowAxes spatial,
                      ResolveWindow(options.window, image, kernel, options.ceil_mode));

  absl::InlinedVector<WindowAxis, 5> axes;
  for (const int64_t length : shape) axes.push_back({.input = length, .output = length});
  std::ranges::copy(spatial, axes.begin() + first);
  return axes;
}

absl::StatusOr<PoolGeometry> ResolveGeometry(const TensorSpec& x, absl::Span<const WindowAxis> axes,
                                             const Scalar& neutral, const ResultSpec& result) {
  const Dims order = MemoryOrder(x.view);
  PoolGeometry geometry;
  geometry.windows = geometry.outputs = Permuted(result.tensor, order);
  if (result.tensor.view.size() == 0) return geometry;

  absl::InlinedVector<Padding, 5> pads;
  for (const int64_t index : order) {
    const WindowAxis& axis = geometry.axes.emplace_back(axes[index]);
    const int64_t end = (axis.output - 1) * axis.stride + axis.reach() - axis.pad.before;
    pads.push_back({axis.pad.before, std::max<int64_t>(end - axis.input, 0)});
  }
  TW_ASSIGN_OR_RETURN(const View padded, Permuted(x, order).view.Pad(pads, neutral));
  const Dims positions = RowMajorStrides(padded.shape());

  Dims strides;
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    if (axes[index].kernel == 1) continue;
    geometry.kernel.push_back(axes[index].kernel);
    strides.push_back(axes[index].dilation *
                      positions[std::ranges::find(order, index) - order.begin()]);
  }
  Dims shape = geometry.kernel;
  for (size_t i = 0; i < order.size(); ++i) {
    const WindowAxis& axis = geometry.axes[i];
    shape.push_back(axis.output);
    strides.push_back(axis.output > 1 ? axis.stride * positions[i] : 0);
  }
  TW_ASSIGN_OR_RETURN(geometry.windows.view, padded.Restride(shape, strides));
  return geometry;
}

}  // namespace

OperatorOr PlanPool(absl::Span<const TensorSpec> operands, const PoolOptions& options,
                    const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  if (!IsFloat(x.dtype) && !IsByteInteger(x.dtype)) {
    return Invalid("x is ", Name(x.dtype), " but must hold floats, int8 or uint8");
  }
  TW_ASSIGN_OR_RETURN(std::optional<AverageScales> scales, ResolveAverageScales(x.dtype, options));
  TW_ASSIGN_OR_RETURN(const auto axes, ResolveAxes(x.shape(), options));
  Dims shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.output);
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, shape, layout));

  const Scalar neutral = NeutralValue(x.dtype, options.reduction, scales);
  TW_ASSIGN_OR_RETURN(const PoolGeometry geometry,
                      Annotate(ResolveGeometry(x, axes, neutral, result), "the windows"));
  return std::make_unique<PoolOperator>(geometry, options, std::move(scales), result, cpu);
}

constinit const OpDefinition<PoolOptions> PoolOptions::kDefinition = {
    .name = {"pool",
             "The largest element or the mean of each window, or of the whole image if "
             "`kernel` is empty."},
    .fields = [](PoolOptions& op) -> Fields {
      return {{"x"},
              {"reduction", Choice(op.reduction, kReductionNames), kRequired},
              {"kernel", &op.kernel},
              {"window", &op.window},
              {"ceil_mode", &op.ceil_mode},
              {"count_padding", &op.count_padding},
              {"channels_last", &op.channels_last},
              {"x_quantization", &op.x_quantization},
              {"result_quantization", &op.result_quantization}};
    },
    .plan = PlanPool,
    .trace_rows = [](const PoolOptions&,
                     RowTracer& rows) { return rows.axis() == 0 && rows.InPlace(); },
    .preferred_layout = LikeFirstOperand,
};

}  // namespace tilewire
