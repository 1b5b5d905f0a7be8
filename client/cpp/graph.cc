// Describes a graph's inputs, and the nodes whose ops have messages of their own.
#include "tilewire/client/graph.h"

#include <algorithm>

#include "tilewire/client/internal/graph_state.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/tensor.h"

namespace tilewire {
namespace {

using internal::Binder;
using internal::GraphState;

// For ResultOptions and ProductOptions.
template <typename Options>
absl::Status RefusePlacement(const Options& options) {
  if (!options.out && std::holds_alternative<RowMajorLayout>(options.out_layout)) {
    return absl::OkStatus();
  }
  return Invalid("a node takes no out or out_layout; give them to Run, for an output");
}

TensorView AddBinary(GraphState& graph, const char* name, v1::BinaryOperator op,
                     const TensorView& a, const TensorView& b,
                     const std::optional<ElementQuantization>& quantization) {
  return graph.AddNode(name, [&](Binder& binder, v1::Node& node) {
    v1::Binary& binary = *node.mutable_binary();
    binary.set_op(op);
    if (quantization) {
      *binary.mutable_a_quantization() = wire::ToProto(quantization->a);
      *binary.mutable_b_quantization() = wire::ToProto(quantization->b);
      *binary.mutable_result_quantization() = wire::ToProto(quantization->result);
    }
    TW_RETURN_IF_ERROR(binder.Bind("a", a, binary.mutable_a()));
    return binder.Bind("b", b, binary.mutable_b());
  });
}

TensorView Combine(const char* name, v1::BinaryOperator op, const Term& a, const Term& b) {
  for (const Term* term : {&a, &b}) {
    if (const auto* symbol = std::get_if<internal::Symbol>(&term->view.source())) {
      return AddBinary(*symbol->graph, name, op, a.view, b.view, std::nullopt);
    }
  }
  return GraphState::Failed(Invalid(name, ": neither operand is a graph's value"));
}

TensorView AddPool(GraphState& graph, const char* name, v1::Reduction reduction,
                   const TensorView& x, const Pooling& pooling) {
  return graph.AddNode(name, [&](Binder& binder, v1::Node& node) {
    v1::Pool& pool = *node.mutable_pool();
    pool.set_reduction(reduction);
    wire::Assign(pooling.kernel, pool.mutable_kernel());
    const Dims& strides = pooling.strides.empty() ? pooling.kernel : pooling.strides;
    *pool.mutable_window() =
        wire::ToProto(Window{strides, pooling.dilations, pooling.pads, pooling.auto_pad});
    pool.set_ceil_mode(pooling.ceil_mode);
    pool.set_count_padding(pooling.count_padding);
    pool.set_channels_last(pooling.channels_last);
    if (pooling.quantization) *pool.mutable_x_quantization() = wire::ToProto(*pooling.quantization);
    if (pooling.result_quantization) {
      *pool.mutable_result_quantization() = wire::ToProto(*pooling.result_quantization);
    }
    return binder.Bind("x", x, pool.mutable_x());
  });
}

}  // namespace

GraphBuilder::GraphBuilder(Math math) : state_(std::make_shared<GraphState>(math)) {}

TensorView GraphBuilder::Input(const std::string& name, DType dtype, DimSpan shape) {
  return state_->AddInput(name, dtype, shape, {});
}

TensorView GraphBuilder::Input(const std::string& name, DType dtype,
                               std::initializer_list<Length> shape) {
  Dims lengths;
  std::vector<std::string> axis_names;
  for (const Length& length : shape) {
    lengths.push_back(length.formula.empty() ? length.number : kAnyLength);
    axis_names.push_back(length.formula);
  }
  if (std::ranges::all_of(axis_names, &std::string::empty)) axis_names.clear();
  return state_->AddInput(name, dtype, lengths, axis_names);
}

GraphBuilder& GraphBuilder::Named(std::string name) {
  state_->NameNext(std::move(name));
  return *this;
}

TensorView GraphBuilder::Apply(const Operation& operation) {
  const internal::OperationState& state = operation.state();
  return state_->AddNode(state.name, [&](Binder& binder, v1::Node& node) {
    TW_RETURN_IF_ERROR(RefusePlacement(state.result));
    return state.describe(binder, node);
  });
}

GraphBuilder::Quantized GraphBuilder::Quantize(TensorView x, QuantizeTarget target) {
  return {Apply(Operation::Quantize(std::move(x), std::move(target))), state_->AddOutput("scales"),
          state_->AddOutput("zero_points")};
}

TensorView GraphBuilder::ConvTranspose(const TensorView& x, const TensorView& w,
                                       const Convolution& convolution,
                                       const ProductOptions& options, DimSpan output_padding) {
  return state_->AddNode("conv_transpose", [&](Binder& binder, v1::Node& node) {
    TW_RETURN_IF_ERROR(RefusePlacement(options));
    TW_RETURN_IF_ERROR(internal::RefuseZeroPoints(options));
    v1::ConvTranspose& conv = *node.mutable_conv_transpose();
    wire::Assign(output_padding, conv.mutable_output_padding());
    return DescribeConvolution(x, w, convolution, options, binder, conv);
  });
}

TensorView GraphBuilder::Add(const TensorView& a, const TensorView& b,
                             const std::optional<ElementQuantization>& quantization) {
  return AddBinary(*state_, "add", v1::BINARY_OPERATOR_ADD, a, b, quantization);
}

TensorView GraphBuilder::Subtract(const TensorView& a, const TensorView& b,
                                  const std::optional<ElementQuantization>& quantization) {
  return AddBinary(*state_, "subtract", v1::BINARY_OPERATOR_SUBTRACT, a, b, quantization);
}

TensorView GraphBuilder::Multiply(const TensorView& a, const TensorView& b,
                                  const std::optional<ElementQuantization>& quantization) {
  return AddBinary(*state_, "multiply", v1::BINARY_OPERATOR_MULTIPLY, a, b, quantization);
}

TensorView GraphBuilder::Divide(const TensorView& a, const TensorView& b,
                                const std::optional<ElementQuantization>& quantization) {
  return AddBinary(*state_, "divide", v1::BINARY_OPERATOR_DIVIDE, a, b, quantization);
}

TensorView GraphBuilder::Map(const TensorView& x, const ProductOptions& options) {
  return state_->AddNode("map", [&](Binder& binder, v1::Node& node) {
    TW_RETURN_IF_ERROR(RefusePlacement(options));
    TW_RETURN_IF_ERROR(internal::RefuseZeroPoints(options));
    TW_RETURN_IF_ERROR(binder.Bind("x", x, node.mutable_map()->mutable_x()));
    return DescribeStages({&x}, options, binder, node.mutable_map()->mutable_stages());
  });
}

TensorView GraphBuilder::MaxPool(const TensorView& x, const Pooling& pooling) {
  return AddPool(*state_, "max_pool", v1::REDUCTION_MAX, x, pooling);
}

TensorView GraphBuilder::AveragePool(const TensorView& x, const Pooling& pooling) {
  return AddPool(*state_, "average_pool", v1::REDUCTION_AVERAGE, x, pooling);
}

TensorView GraphBuilder::Concat(const std::vector<TensorView>& parts, int axis) {
  return state_->AddNode("concat", [&](Binder& binder, v1::Node& node) {
    v1::Concat& concat = *node.mutable_concat();
    concat.set_axis(axis);
    for (size_t i = 0; i < parts.size(); ++i) {
      TW_RETURN_IF_ERROR(binder.Bind(absl::StrCat("parts[", i, "]"), parts[i], concat.add_parts()));
    }
    return absl::OkStatus();
  });
}

TensorView GraphBuilder::Softmax(const TensorView& x, int axis) {
  return state_->AddNode("softmax", [&](Binder& binder, v1::Node& node) {
    node.mutable_softmax()->set_axis(axis);
    return binder.Bind("x", x, node.mutable_softmax()->mutable_x());
  });
}

TensorView GraphBuilder::LayerNorm(const TensorView& x, const std::optional<TensorView>& scale,
                                   const std::optional<TensorView>& bias, int axis,
                                   std::optional<double> epsilon) {
  return state_->AddNode("layer_norm", [&](Binder& binder, v1::Node& node) {
    v1::LayerNorm& norm = *node.mutable_layer_norm();
    norm.set_axis(axis);
    if (epsilon) norm.set_epsilon(*epsilon);
    if (scale) TW_RETURN_IF_ERROR(binder.Bind("scale", *scale, norm.mutable_scale()));
    if (bias) TW_RETURN_IF_ERROR(binder.Bind("bias", *bias, norm.mutable_bias()));
    return binder.Bind("x", x, norm.mutable_x());
  });
}

GraphBuilder::Ranked GraphBuilder::TopK(const TensorView& x, int64_t k, int axis, bool smallest) {
  TensorView values = state_->AddNode("top_k", [&](Binder& binder, v1::Node& node) {
    v1::TopK& top_k = *node.mutable_top_k();
    top_k.set_k(k);
    top_k.set_axis(axis);
    top_k.set_smallest(smallest);
    return binder.Bind("x", x, top_k.mutable_x());
  });
  return {std::move(values), state_->AddOutput("indices")};
}

TensorView operator+(const Term& a, const Term& b) {
  return Combine("add", v1::BINARY_OPERATOR_ADD, a, b);
}

TensorView operator-(const Term& a, const Term& b) {
  return Combine("subtract", v1::BINARY_OPERATOR_SUBTRACT, a, b);
}

TensorView operator*(const Term& a, const Term& b) {
  return Combine("multiply", v1::BINARY_OPERATOR_MULTIPLY, a, b);
}

TensorView operator/(const Term& a, const Term& b) {
  return Combine("divide", v1::BINARY_OPERATOR_DIVIDE, a, b);
}

}  // namespace tilewire
