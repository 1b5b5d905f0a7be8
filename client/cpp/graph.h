// Builds a graph of ops that a server runs in one call.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilewire/client/graph_options.h"
#include "tilewire/client/operation.h"
#include "tilewire/client/options.h"
#include "tilewire/client/tensor_view.h"

namespace tilewire {

// In the shape of an input: a length that may differ from call to call.
inline constexpr int64_t kAnyLength = -1;

using NamedTensors = std::vector<std::pair<std::string, TensorView>>;

// An operand for which a number may stand, as a float32 scalar.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::convertible_to<TensorView> T>
  Term(T operand) : view(std::move(operand)) {}
  Term(double number) : view(Tensor(std::vector{static_cast<float>(number)}, {})) {}
  // NOLINTEND(google-explicit-constructor)

  TensorView view;
};

// Operands are the graph's own values, resident tensors, or tensors in memory, which are copied at
// once and become the graph's constants. All of them take view steps.
//
// A mistake made while building surfaces in Client::Load. A builder is for one thread at a time.
class GraphBuilder {
 public:
  struct Quantized {
    TensorView values;
    TensorView scales;       // float32.
    TensorView zero_points;  // int32.
  };
  struct Ranked {
    TensorView values;
    TensorView indices;  // int64.
  };
  // How a scatter joins an update to what is there.
  enum class Combine : uint8_t { kReplace, kAdd, kMultiply, kMaximum, kMinimum };

  // `math` is for the nodes that choose none.
  explicit GraphBuilder(Math math = Math::kStrict);

  TensorView Input(const std::string& name, DType dtype, DimSpan shape);
  // With names for the open axes: {"batch", "length", 768}. Axes of one name must be equally long.
  TensorView Input(const std::string& name, DType dtype, std::initializer_list<Length> shape);

  // Names the next node in errors, plans and profiles: graph.Named("stem").Conv(x, w).
  GraphBuilder& Named(std::string name);

  // Any op that also has a call of its own. Its options for the result and the call stay unset.
  TensorView Apply(const Operation& operation);

  TensorView MatMul(TensorView a, TensorView b, ProductOptions options = {}) {
    return Apply(Operation::MatMul(std::move(a), std::move(b), std::move(options)));
  }
  TensorView Conv(TensorView x, TensorView w, Convolution convolution = {},
                  ProductOptions options = {}) {
    return Apply(
        Operation::Conv(std::move(x), std::move(w), std::move(convolution), std::move(options)));
  }
  Quantized Quantize(TensorView x, QuantizeTarget target = {});
  TensorView Dequantize(TensorView x, Quantization quantization = {},
                        DType dtype = DType::kFloat32) {
    return Apply(Operation::Dequantize(std::move(x), std::move(quantization), dtype));
  }

  // w is [channels, output channels / groups, ...kernel], and the pads crop the result.
  TensorView ConvTranspose(const TensorView& x, const TensorView& w,
                           const Convolution& convolution = {}, const ProductOptions& options = {},
                           DimSpan output_padding = {});

  // With NumPy's broadcasting.
  TensorView Add(const TensorView& a, const TensorView& b,
                 const std::optional<ElementQuantization>& quantization = {});
  TensorView Subtract(const TensorView& a, const TensorView& b,
                      const std::optional<ElementQuantization>& quantization = {});
  TensorView Multiply(const TensorView& a, const TensorView& b,
                      const std::optional<ElementQuantization>& quantization = {});
  TensorView Divide(const TensorView& a, const TensorView& b,
                    const std::optional<ElementQuantization>& quantization = {});

  // The options' output pipeline on its own.
  TensorView Map(const TensorView& x, const ProductOptions& options);
  TensorView Activate(const TensorView& x, Activation function) {
    return Map(x, {.activation = function});
  }

  TensorView MaxPool(const TensorView& x, const Pooling& pooling = {});
  TensorView AveragePool(const TensorView& x, const Pooling& pooling = {});
  TensorView Concat(const std::vector<TensorView>& parts, int axis = 0);
  TensorView Softmax(const TensorView& x, int axis = -1);
  // Over the axes from `axis` on.
  TensorView LayerNorm(const TensorView& x, const std::optional<TensorView>& scale = {},
                       const std::optional<TensorView>& bias = {}, int axis = -1,
                       std::optional<double> epsilon = {});
  // Sorted, with ties to the lower index and NaN last.
  Ranked TopK(const TensorView& x, int64_t k, int axis = -1, bool smallest = false);

  // These apply a function to each float. Round takes ties to even.
  TensorView Floor(const TensorView& x) { return Unary("floor", x); }
  TensorView Ceil(const TensorView& x) { return Unary("ceil", x); }
  TensorView Round(const TensorView& x) { return Unary("round", x); }
  TensorView Sqrt(const TensorView& x) { return Unary("sqrt", x); }
  TensorView Exp(const TensorView& x) { return Unary("exp", x); }
  TensorView Expm1(const TensorView& x) { return Unary("expm1", x); }
  TensorView Log(const TensorView& x) { return Unary("log", x); }
  TensorView Log1p(const TensorView& x) { return Unary("log1p", x); }
  TensorView Softplus(const TensorView& x) { return Unary("softplus", x); }
  TensorView Erf(const TensorView& x) { return Unary("erf", x); }
  TensorView Sin(const TensorView& x) { return Unary("sin", x); }
  TensorView Cos(const TensorView& x) { return Unary("cos", x); }
  TensorView Tan(const TensorView& x) { return Unary("tan", x); }
  TensorView Asin(const TensorView& x) { return Unary("asin", x); }
  TensorView Acos(const TensorView& x) { return Unary("acos", x); }
  TensorView Atan(const TensorView& x) { return Unary("atan", x); }
  TensorView Sinh(const TensorView& x) { return Unary("sinh", x); }
  TensorView Cosh(const TensorView& x) { return Unary("cosh", x); }
  TensorView Asinh(const TensorView& x) { return Unary("asinh", x); }
  TensorView Acosh(const TensorView& x) { return Unary("acosh", x); }
  TensorView Atanh(const TensorView& x) { return Unary("atanh", x); }
  // These also take integers.
  TensorView Abs(const TensorView& x) { return Unary("abs", x); }
  TensorView Negative(const TensorView& x) { return Unary("negative", x); }
  TensorView Sign(const TensorView& x) { return Unary("sign", x); }
  // Any type as any other. Integers wrap, floats truncate and saturate, and bool is x != 0.
  TensorView Astype(const TensorView& x, DType dtype);

  // These broadcast two operands of one type. Prelu is a * b where a is below 0, and a elsewhere.
  TensorView Maximum(const Term& a, const Term& b) { return Pairwise("maximum", a, b); }
  TensorView Minimum(const Term& a, const Term& b) { return Pairwise("minimum", a, b); }
  TensorView Power(const Term& a, const Term& b) { return Pairwise("power", a, b); }
  TensorView Prelu(const Term& a, const Term& b) { return Pairwise("prelu", a, b); }
  // Remainder has the sign of b, and Fmod that of a. An integer divisor of 0 fails the run.
  TensorView TruncateDivide(const Term& a, const Term& b) {
    return Pairwise("truncate_divide", a, b);
  }
  TensorView Remainder(const Term& a, const Term& b) { return Pairwise("remainder", a, b); }
  TensorView Fmod(const Term& a, const Term& b) { return Pairwise("fmod", a, b); }
  // These give bools.
  TensorView Equal(const Term& a, const Term& b) { return Pairwise("equal", a, b); }
  TensorView NotEqual(const Term& a, const Term& b) { return Pairwise("not_equal", a, b); }
  TensorView Less(const Term& a, const Term& b) { return Pairwise("less", a, b); }
  TensorView LessEqual(const Term& a, const Term& b) { return Pairwise("less_equal", a, b); }
  TensorView Greater(const Term& a, const Term& b) { return Pairwise("greater", a, b); }
  TensorView GreaterEqual(const Term& a, const Term& b) { return Pairwise("greater_equal", a, b); }
  // These take integers. On bools, the first three are the logical ops.
  TensorView BitwiseAnd(const Term& a, const Term& b) { return Pairwise("bitwise_and", a, b); }
  TensorView BitwiseOr(const Term& a, const Term& b) { return Pairwise("bitwise_or", a, b); }
  TensorView BitwiseXor(const Term& a, const Term& b) { return Pairwise("bitwise_xor", a, b); }
  TensorView ShiftLeft(const Term& a, const Term& b) { return Pairwise("shift_left", a, b); }
  TensorView ShiftRight(const Term& a, const Term& b) { return Pairwise("shift_right", a, b); }
  TensorView LogicalNot(const TensorView& x);
  TensorView Where(const TensorView& condition, const Term& a, const Term& b);

  // As in ONNX. A negative index counts from the end, and one out of range fails the run.
  TensorView Gather(const TensorView& x, const TensorView& indices, int axis = 0);
  TensorView GatherElements(const TensorView& x, const TensorView& indices, int axis = 0);
  TensorView GatherNd(const TensorView& x, const TensorView& indices, int batch_axes = 0);
  TensorView ScatterNd(const TensorView& x, const TensorView& indices, const TensorView& updates,
                       Combine combine = Combine::kReplace);
  TensorView ScatterElements(const TensorView& x, const TensorView& indices,
                             const TensorView& updates, int axis = 0,
                             Combine combine = Combine::kReplace);
  // The lower or upper triangle of the last two axes. A positive diagonal lies above the main one.
  TensorView Tril(const TensorView& x, const Length& diagonal = 0);
  TensorView Triu(const TensorView& x, const Length& diagonal = 0);

  // These reduce `axes`, or all if that is empty. With `keep_axes` they stay, with length 1.
  TensorView ReduceMax(const TensorView& x, DimSpan axes = {}, bool keep_axes = false);
  TensorView ReduceMin(const TensorView& x, DimSpan axes = {}, bool keep_axes = false);
  TensorView ReduceSum(const TensorView& x, DimSpan axes = {}, bool keep_axes = false);
  TensorView ReduceMean(const TensorView& x, DimSpan axes = {}, bool keep_axes = false);
  TensorView ReduceProd(const TensorView& x, DimSpan axes = {}, bool keep_axes = false);
  // The int64 index of the first extreme element, or of the last. NaN is the extreme.
  TensorView Argmax(const TensorView& x, int axis, bool keep_axes = false, bool last = false);
  TensorView Argmin(const TensorView& x, int axis, bool keep_axes = false, bool last = false);
  // `exclusive` leaves each element out of its own sum.
  TensorView Cumsum(const TensorView& x, int axis, bool exclusive = false, bool reverse = false);

  TensorView LogSoftmax(const TensorView& x, int axis = -1);
  // Over the axes from `axis` on.
  TensorView RmsNorm(const TensorView& x, const std::optional<TensorView>& scale = {},
                     int axis = -1, double epsilon = 1e-5);
  // x is [batch, channels, ...], and the scale and the bias are [channels].
  TensorView GroupNorm(const TensorView& x, int64_t groups,
                       const std::optional<TensorView>& scale = {},
                       const std::optional<TensorView>& bias = {}, double epsilon = 1e-5);
  TensorView InstanceNorm(const TensorView& x, const std::optional<TensorView>& scale = {},
                          const std::optional<TensorView>& bias = {}, double epsilon = 1e-5) {
    return GroupNorm(x, 0, scale, bias, epsilon);
  }
  // x / max(norm, epsilon), where p is 1 or 2.
  TensorView LpNorm(const TensorView& x, int axis = -1, int p = 2, double epsilon = 0);

  // In the notation of numpy.einsum.
  TensorView Einsum(const std::string& equation, const std::vector<TensorView>& operands);
  TensorView Resize(const TensorView& x, const Resampling& resampling);
  // Each operand is [..., heads, length, depth]. Consecutive query heads may share a key head.
  TensorView Attention(const TensorView& q, const TensorView& k, const TensorView& v,
                       const AttentionScores& scores = {});
  // With n angles on the last axis, turns each pair (i, i + n), or (2i, 2i + 1) if `interleaved`.
  TensorView Rotary(const TensorView& x, const TensorView& cos, const TensorView& sin,
                    bool interleaved = false);

  // Python's range(start, stop, step), as a vector.
  TensorView Arange(const Length& start, const Length& stop, const Length& step = 1,
                    DType dtype = DType::kInt64);

  const internal::GraphState& state() const { return *state_; }

 private:
  TensorView Unary(const char* op, const TensorView& x);
  TensorView Pairwise(const char* op, const Term& a, const Term& b);

  std::shared_ptr<internal::GraphState> state_;
};

// One of the two operands must be a graph's value, and the result is one too.
TensorView operator+(const Term& a, const Term& b);
TensorView operator-(const Term& a, const Term& b);
TensorView operator*(const Term& a, const Term& b);
TensorView operator/(const Term& a, const Term& b);

}  // namespace tilewire
