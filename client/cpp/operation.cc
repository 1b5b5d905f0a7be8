// Describes each op that has a call of its own, and guesses the size of its result.
#include "tilewire/client/operation.h"

#include <algorithm>

#include "tilewire/client/internal/describe.h"
#include "tilewire/wire/tensor.h"

namespace tilewire {
namespace {

using internal::Binder;

// Sums are float32 or int32 unless an operand is wider.
int64_t SumBytes(const TensorSpec& a, const TensorSpec& b, int64_t count) {
  const bool wide = a.dtype == DType::kFloat64 || b.dtype == DType::kFloat64;
  return std::min(count, kMaxElements) * (wide ? 8 : 4);
}

int64_t GuessProductBytes(const TensorView& a_view, const TensorView& b_view) {
  const absl::StatusOr<TensorSpec> a = a_view.Spec();
  const absl::StatusOr<TensorSpec> b = b_view.Spec();
  if (!a.ok() || !b.ok() || a->rank() == 0 || b->rank() == 0) return 0;
  Dims rows = a->shape();
  rows.back() = 1;
  Dims columns = b->shape();
  columns[std::max(b->rank() - 2, 0)] = 1;
  const absl::StatusOr<Dims> shape = BroadcastShapes(rows, columns);
  if (!shape.ok()) return 0;
  return SumBytes(*a, *b, CheckShape(*shape).ok() ? ElementCount(*shape) : kMaxElements);
}

// As if the padding were SAME.
int64_t GuessConvBytes(const TensorView& x_view, const TensorView& w_view,
                       const Convolution& conv) {
  const absl::StatusOr<TensorSpec> x = x_view.Spec();
  const absl::StatusOr<TensorSpec> w = w_view.Spec();
  if (!x.ok() || !w.ok() || x->rank() < 3 || w->rank() < 3 || x->view.size() == 0) return 0;
  int64_t positions = x->view.size() / x->shape()[conv.channels_last ? x->rank() - 1 : 1];
  for (size_t axis = 0; axis + 2 < x->shape().size() && !conv.strides.empty(); ++axis) {
    positions /= std::max<int64_t>(conv.strides[axis % conv.strides.size()], 1);
  }
  return SumBytes(*x, *w, SaturatingProduct(positions, w->shape()[0]));
}

// For an op whose result has about as many elements as its operand.
int64_t GuessBytes(const TensorView& view, std::optional<DType> dtype = std::nullopt) {
  const absl::StatusOr<TensorSpec> spec = view.Spec();
  return spec.ok() ? BytesOf(dtype.value_or(spec->dtype), spec->view.size()) : 0;
}

ResultOptions TakeResultOptions(ProductOptions& options) {
  return {std::move(options.out_layout), std::move(options.out), std::move(options.call)};
}

}  // namespace

Operation::Operation(internal::OperationState state)
    : state_(std::make_shared<const internal::OperationState>(std::move(state))) {}

Operation Operation::MatMul(TensorView a, TensorView b, ProductOptions options) {
  return Operation({"matmul", GuessProductBytes(a, b), TakeResultOptions(options),
                    [a = std::move(a), b = std::move(b), options = std::move(options)](
                        Binder& binder, v1::Node& node) {
                      v1::MatMulRequest& matmul = *node.mutable_matmul();
                      TW_RETURN_IF_ERROR(binder.Bind("a", a, matmul.mutable_a()));
                      TW_RETURN_IF_ERROR(binder.Bind("b", b, matmul.mutable_b()));
                      TW_RETURN_IF_ERROR(DescribeZeroPoints(options, binder, matmul));
                      if (options.math) matmul.set_math(wire::ToProto(*options.math));
                      return DescribeStages({&a, &b}, options, binder, matmul.mutable_stages());
                    }});
}

Operation Operation::Conv(TensorView x, TensorView w, Convolution convolution,
                          ProductOptions options) {
  return Operation({"conv", GuessConvBytes(x, w, convolution), TakeResultOptions(options),
                    [x = std::move(x), w = std::move(w), convolution = std::move(convolution),
                     options = std::move(options)](Binder& binder, v1::Node& node) {
                      if (options.a_zero_points.size() > 1) {
                        return Invalid("the image takes one zero point, not ",
                                       options.a_zero_points.size());
                      }
                      v1::ConvRequest& conv = *node.mutable_conv();
                      if (!options.a_zero_points.empty())
                        conv.set_x_zero_point(options.a_zero_points.front());
                      wire::Assign(options.b_zero_points, conv.mutable_w_zero_points());
                      return DescribeConvolution(x, w, convolution, options, binder, conv);
                    }});
}

Operation Operation::Pack(TensorView x, Tiling tiling, Scalar pad_value, ResultOptions options) {
  return Operation(
      {"pack", GuessBytes(x), std::move(options),
       [x = std::move(x), tiling = std::move(tiling), pad_value](Binder& binder, v1::Node& node) {
         v1::PackRequest& pack = *node.mutable_pack();
         *pack.mutable_tiling() = wire::ToProto(tiling);
         *pack.mutable_pad_value() = wire::ToProto(pad_value);
         return binder.Bind("x", x, pack.mutable_x());
       }});
}

Operation Operation::Unpack(TensorView x, Dims shape, Tiling tiling, ResultOptions options) {
  return Operation({"unpack", GuessBytes(x), std::move(options),
                    [x = std::move(x), shape = std::move(shape), tiling = std::move(tiling)](
                        Binder& binder, v1::Node& node) {
                      v1::UnpackRequest& unpack = *node.mutable_unpack();
                      wire::Assign(shape, unpack.mutable_shape());
                      unpack.set_transpose_inner(tiling.transpose_inner);
                      unpack.set_transpose_outer(tiling.transpose_outer);
                      return binder.Bind("x", x, unpack.mutable_x());
                    }});
}

Operation Operation::Materialize(TensorView x, ResultOptions options) {
  return Operation({"materialize", GuessBytes(x), std::move(options),
                    [x = std::move(x)](Binder& binder, v1::Node& node) {
                      return binder.Bind("x", x, node.mutable_materialize()->mutable_x());
                    }});
}

Operation Operation::Quantize(TensorView x, QuantizeTarget target, ResultOptions options) {
  return Operation({"quantize", GuessBytes(x, target.dtype), std::move(options),
                    [x = std::move(x), target = std::move(target)](Binder& binder, v1::Node& node) {
                      v1::QuantizeRequest& quantize = *node.mutable_quantize();
                      quantize.set_dtype(wire::ToProto(target.dtype));
                      quantize.set_symmetric(target.symmetric);
                      TW_RETURN_IF_ERROR(binder.Bind("x", x, quantize.mutable_x()));
                      return DescribeQuantization(target.quantization, binder,
                                                  *quantize.mutable_quantization());
                    }});
}

Operation Operation::Dequantize(TensorView x, Quantization quantization, DType dtype,
                                ResultOptions options) {
  return Operation({"dequantize", GuessBytes(x, dtype), std::move(options),
                    [x = std::move(x), quantization = std::move(quantization), dtype](
                        Binder& binder, v1::Node& node) {
                      v1::DequantizeRequest& dequantize = *node.mutable_dequantize();
                      dequantize.set_dtype(wire::ToProto(dtype));
                      TW_RETURN_IF_ERROR(binder.Bind("x", x, dequantize.mutable_x()));
                      if (quantization == Quantization()) return absl::OkStatus();
                      return DescribeQuantization(quantization, binder,
                                                  *dequantize.mutable_quantization());
                    }});
}

Operation Operation::Requantize(TensorView sums, ProductOptions options) {
  return Operation(
      {"requantize", GuessBytes(sums), TakeResultOptions(options),
       [sums = std::move(sums), options = std::move(options)](Binder& binder, v1::Node& node) {
         v1::RequantizeRequest& requantize = *node.mutable_requantize();
         TW_RETURN_IF_ERROR(internal::RefuseZeroPoints(options));
         TW_RETURN_IF_ERROR(binder.Bind("x", sums, requantize.mutable_x()));
         return DescribeStages({&sums}, options, binder, requantize.mutable_stages());
       }});
}

}  // namespace tilewire
