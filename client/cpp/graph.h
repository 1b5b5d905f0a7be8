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

#include "tilewire/client/operation.h"
#include "tilewire/client/options.h"
#include "tilewire/client/tensor_view.h"

namespace tilewire {

// In the shape of an input: a length that may differ from call to call.
inline constexpr int64_t kAnyLength = -1;

using NamedTensors = std::vector<std::pair<std::string, TensorView>>;

// Each list has one entry for all spatial axes, or one for each.
struct Pooling {
  Dims kernel;   // Empty pools the whole image.
  Dims strides;  // Empty takes the kernel's size.
  std::vector<Padding> pads;
  AutoPad auto_pad = AutoPad::kNone;
  Dims dilations;
  bool ceil_mode = false;
  bool count_padding = false;  // In an average's divisor.
  bool channels_last = false;
  // For the average of 8-bit values. The result's is by default the image's.
  std::optional<Quantization> quantization;
  std::optional<Quantization> result_quantization;
};

// What 8-bit operands of element-wise arithmetic, and its result, stand for.
struct ElementQuantization {
  Quantization a;
  Quantization b;
  Quantization result;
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

  // These apply a function to each float.
  TensorView Abs(const TensorView& x) { return Unary("abs", x); }
  TensorView Erf(const TensorView& x) { return Unary("erf", x); }
  TensorView Exp(const TensorView& x) { return Unary("exp", x); }

  // These reduce `axes`, or all if that is empty. With `keep_axes` they stay, with length 1.
  TensorView ReduceMax(const TensorView& x, DimSpan axes = {}, bool keep_axes = false) {
    return Reduce("reduce_max", x, axes, keep_axes);
  }
  TensorView ReduceMin(const TensorView& x, DimSpan axes = {}, bool keep_axes = false) {
    return Reduce("reduce_min", x, axes, keep_axes);
  }

  // Python's range(start, stop, step), as a vector.
  TensorView Arange(const Length& start, const Length& stop, const Length& step = 1,
                    DType dtype = DType::kInt64);

  const internal::GraphState& state() const { return *state_; }

 private:
  TensorView Unary(const char* op, const TensorView& x);
  TensorView Reduce(const char* op, const TensorView& x, DimSpan axes, bool keep_axes);

  std::shared_ptr<internal::GraphState> state_;
};

// An operand of + - * /, where a number stands for a float32 scalar. One of the two operands must
// be a graph's value, and the result is one too.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::convertible_to<TensorView> T>
  Term(T operand) : view(std::move(operand)) {}
  Term(double number) : view(Tensor(std::vector{static_cast<float>(number)}, {})) {}
  // NOLINTEND(google-explicit-constructor)

  TensorView view;
};

TensorView operator+(const Term& a, const Term& b);
TensorView operator-(const Term& a, const Term& b);
TensorView operator*(const Term& a, const Term& b);
TensorView operator/(const Term& a, const Term& b);

}  // namespace tilewire
