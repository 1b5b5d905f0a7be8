// The oracle's products and convolutions: each gathers two vectors and takes their dot product.
#include <algorithm>
#include <cmath>
#include <utility>

#include "tilewire/tests/engine/oracle/oracle.h"

namespace tilewire::test {
namespace {

using Vector = std::vector<double>;

template <typename Real>
double StrictDot(const Vector& a, const Vector& b) {
  Real total = 0;
  for (int64_t start = 0; start < std::ssize(a); start += kStrictBlockDepth) {
    Real chain = 0;
    for (int64_t k = start; k < std::min(start + kStrictBlockDepth, std::ssize(a)); ++k) {
      chain = std::fma(static_cast<Real>(a[k]), static_cast<Real>(b[k]), chain);
    }
    total = start == 0 ? chain : total + chain;
  }
  return total;
}

double IntegerDot(const Vector& a, const Vector& b) {
  __int128 total = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    total += static_cast<__int128>(static_cast<int64_t>(a[k])) * static_cast<int64_t>(b[k]);
  }
  return static_cast<double>(total);
}

double Dot(const Vector& a, const Vector& b, DType accumulator) {
  if (accumulator == DType::kInt32) return IntegerDot(a, b);
  return accumulator == DType::kFloat64 ? StrictDot<double>(a, b) : StrictDot<float>(a, b);
}

// Sums without a shape or values yet, with the types that operands of types `a` and `b` give.
Sums TypedSums(DType a, DType b, Precision precision) {
  if (!IsFloat(a)) return {.accumulator = DType::kInt32, .dtype = DType::kInt32};
  if (a == DType::kFloat64 || b == DType::kFloat64 || precision == Precision::kDouble) {
    return {.accumulator = DType::kFloat64, .dtype = DType::kFloat64};
  }
  return {.dtype = a == b || IsBlockFormat(b) ? a : DType::kFloat32};
}

Sums Multiply(const Array& a, const Array& b, const MatMulOptions& options, Sums sums) {
  sums.shape = ProductShape(a.shape, b.shape);
  Dims a_shape = a.shape;
  Dims b_shape = b.shape;
  if (a_shape.size() == 1) a_shape.insert(a_shape.begin(), 1);
  if (b_shape.size() == 1) b_shape.push_back(1);
  const Dims shape = ProductShape(a_shape, b_shape);
  const Vector a_values = a.Values();
  const Vector b_values = b.Values();
  Vector row(a_shape.back());
  Vector column(row.size());
  Dims index(shape.size());
  for (int64_t left = ElementCount(shape); left > 0; --left, Advance(index, shape)) {
    Dims row_start = index;
    Dims column_start = index;
    const int64_t m = std::exchange(column_start.end()[-2], 0);
    const int64_t n = std::exchange(row_start.back(), 0);
    const int64_t a_start = BroadcastPosition(a_shape, row_start);
    const int64_t b_start = BroadcastPosition(b_shape, column_start);
    for (int64_t k = 0; k < std::ssize(row); ++k) {
      row[k] = a_values[a_start + k] - EntryAt(options.a_zero_points, m);
      column[k] = b_values[b_start + k * shape.back()] - EntryAt(options.b_zero_points, n);
    }
    sums.values.push_back(Dot(row, column, sums.accumulator));
  }
  return sums;
}

// One spatial axis of a convolution.
struct Slide {
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t output;
};

Slide SlideAlong(size_t axis, int64_t input, int64_t kernel, const Window& window) {
  const auto setting = [axis]<typename T>(const auto& list, T otherwise) -> T {
    return list.empty() ? otherwise : list[list.size() == 1 ? 0 : axis];
  };
  const int64_t stride = setting(window.strides, int64_t{1});
  const int64_t dilation = setting(window.dilations, int64_t{1});
  const int64_t reach = (kernel - 1) * dilation + 1;
  if (window.auto_pad == AutoPad::kNone) {
    const Padding pad = setting(window.pads, Padding{});
    return {stride, dilation, pad.before, (input + pad.before + pad.after - reach) / stride + 1};
  }
  const int64_t output = (input + stride - 1) / stride;
  const int64_t total = std::max<int64_t>(0, (output - 1) * stride + reach - input);
  return {stride, dilation, (total + (window.auto_pad == AutoPad::kSameLower ? 1 : 0)) / 2, output};
}

class Convolver {
 public:
  Convolver(const Array& x, const Array& w, const ConvOptions& options)
      : options_(options),
        x_shape_(x.shape),
        x_strides_(RowMajorStrides(x.shape)),
        x_values_(x.Values()),
        w_values_(w.Values()),
        kernel_(w.shape.begin() + 2, w.shape.end()),
        taps_(ElementCount(kernel_)),
        group_inputs_(w.shape[1]),
        group_outputs_(w.shape[0] / options.groups),
        first_spatial_(options.channels_last ? 1 : 2),
        channel_axis_(options.channels_last ? x.shape.size() - 1 : 1) {}

  // The element at `index` of the result.
  double Sum(DimSpan index, DType accumulator) {
    const int64_t output = index[channel_axis_];
    const int64_t first_input = output / group_outputs_ * group_inputs_;
    patch_.clear();
    filter_.clear();
    Dims tap(kernel_.size());
    for (int64_t t = 0; t < taps_; ++t, Advance(tap, kernel_)) {
      const std::optional<int64_t> pixel = Pixel(index, tap);
      for (int64_t c = 0; c < group_inputs_; ++c) {
        const int64_t channel = (first_input + c) * x_strides_[channel_axis_];
        patch_.push_back(pixel ? x_values_[*pixel + channel] - options_.x_zero_point : 0);
        filter_.push_back(w_values_[(output * group_inputs_ + c) * taps_ + t] -
                          EntryAt(options_.w_zero_points, output));
      }
    }
    return Dot(patch_, filter_, accumulator);
  }

 private:
  // The position in x of channel 0 under `tap`, unless that is padding.
  std::optional<int64_t> Pixel(DimSpan index, DimSpan tap) const {
    int64_t position = index[0] * x_strides_[0];
    for (size_t i = 0; i < kernel_.size(); ++i) {
      const size_t axis = first_spatial_ + i;
      const Slide slide = SlideAlong(i, x_shape_[axis], kernel_[i], options_.window);
      const int64_t at = index[axis] * slide.stride + tap[i] * slide.dilation - slide.before;
      if (at < 0 || at >= x_shape_[axis]) return std::nullopt;
      position += at * x_strides_[axis];
    }
    return position;
  }

  const ConvOptions& options_;
  Dims x_shape_;
  Dims x_strides_;
  Vector x_values_;
  Vector w_values_;
  Dims kernel_;
  int64_t taps_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  size_t first_spatial_;
  size_t channel_axis_;
  Vector patch_;
  Vector filter_;
};

Sums Convolve(const Array& x, const Array& w, const ConvOptions& options, Sums sums) {
  sums.shape = ConvolutionShape(x.shape, w.shape, options);
  sums.axis = options.channels_last ? -1 : 1;
  Convolver convolver(x, w, options);
  Dims index(sums.shape.size());
  for (int64_t left = ElementCount(sums.shape); left > 0; --left, Advance(index, sums.shape)) {
    sums.values.push_back(convolver.Sum(index, sums.accumulator));
  }
  return sums;
}

Sums SumsOf(const Problem& problem, const std::vector<Array>& operands, Precision precision) {
  const Array& first = operands[0];
  if (std::holds_alternative<MapOptions>(problem.options)) {
    const DType accumulator = TypedSums(first.dtype, first.dtype, precision).accumulator;
    return {first.shape, first.Values(), accumulator, first.dtype};
  }
  const Sums typed = TypedSums(first.dtype, problem.operands[1].spec.dtype, precision);
  if (const auto* conv = std::get_if<ConvOptions>(&problem.options)) {
    return Convolve(first, operands[1], *conv, typed);
  }
  return Multiply(first, operands[1], std::get<MatMulOptions>(problem.options), typed);
}

}  // namespace

Dims ProductShape(DimSpan a, DimSpan b) {
  Dims shape;
  for (size_t from_end = std::max(a.size(), b.size()); from_end > 2; --from_end) {
    const int64_t a_length = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const int64_t b_length = from_end <= b.size() ? b[b.size() - from_end] : 1;
    shape.push_back(a_length == 1 ? b_length : a_length);
  }
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

Dims ConvolutionShape(DimSpan x, DimSpan w, const ConvOptions& options) {
  Dims shape = {x[0]};
  for (size_t i = 0; i + 2 < w.size(); ++i) {
    const int64_t input = x[i + (options.channels_last ? 1 : 2)];
    shape.push_back(SlideAlong(i, input, w[i + 2], options.window).output);
  }
  shape.insert(options.channels_last ? shape.end() : shape.begin() + 1, w[0]);
  return shape;
}

int64_t BroadcastPosition(DimSpan shape, DimSpan index) {
  index.remove_prefix(index.size() - shape.size());
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
  }
  return position;
}

const std::vector<Stage>& StagesOf(const Problem& problem) {
  return *std::visit([](const auto& options) { return &options.stages; }, problem.options);
}

absl::StatusOr<Array> Oracle(const Problem& problem, Precision precision) {
  std::vector<Array> operands;
  for (const Stored& operand : problem.operands) operands.push_back(Load(operand));
  return ApplyStages(SumsOf(problem, operands, precision), StagesOf(problem), operands);
}

}  // namespace tilewire::test
