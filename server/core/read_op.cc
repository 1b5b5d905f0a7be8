// One function for each op. Whether the numbers make sense is for the op's planner to say.
#include "tilewire/server/core/read_op.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/options.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

absl::Status ReadOperands(const OpReader& reader,
                          std::initializer_list<std::pair<const v1::Tensor&, const char*>> fields) {
  for (const auto& [tensor, field] : fields) {
    TW_RETURN_IF_ERROR(Annotate(reader.operand(tensor, field).status(), field));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Stage>> ReadStages(const wire::StageMessages& stages,
                                              const OpReader& reader) {
  return wire::FromProto(stages, [&](const v1::Tensor& tensor) {
    const auto is_bias = [&](const v1::Stage& stage) { return &stage.bias().values() == &tensor; };
    return reader.operand(tensor, std::ranges::any_of(stages, is_bias) ? "bias" : "add");
  });
}

std::optional<Quantization> ReadIfSet(bool is_set, const v1::Quantization& quantization) {
  return is_set ? std::optional(wire::FromProto(quantization)) : std::nullopt;
}

// What a convolution and its transpose have in common.
template <typename Options, typename Message>
absl::Status ReadConvolution(const Message& op, const OpReader& reader, Options& options) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}, {op.w(), "w"}}));
  TW_ASSIGN_OR_RETURN(options.window, Annotate(wire::FromProto(op.window()), "window"));
  if (op.has_groups()) options.groups = op.groups();
  options.channels_last = op.channels_last();
  TW_ASSIGN_OR_RETURN(options.stages, ReadStages(op.stages(), reader));
  TW_ASSIGN_OR_RETURN(options.math, wire::FromProto(op.math(), reader.math));
  return absl::OkStatus();
}

absl::StatusOr<Op> ReadOp(const v1::ConvTranspose& op, const OpReader& reader) {
  ConvTransposeOptions options;
  TW_RETURN_IF_ERROR(ReadConvolution(op, reader, options));
  options.output_padding = wire::ToDims(op.output_padding());
  return options;
}

absl::StatusOr<BinaryOperator> ReadOperator(v1::BinaryOperator op) {
  switch (op) {
    case v1::BINARY_OPERATOR_ADD:
      return BinaryOperator::kAdd;
    case v1::BINARY_OPERATOR_SUBTRACT:
      return BinaryOperator::kSubtract;
    case v1::BINARY_OPERATOR_MULTIPLY:
      return BinaryOperator::kMultiply;
    case v1::BINARY_OPERATOR_DIVIDE:
      return BinaryOperator::kDivide;
    default:
      return Invalid("op is ", op, ", which is no operator");
  }
}

absl::StatusOr<Op> ReadOp(const v1::Binary& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.a(), "a"}, {op.b(), "b"}}));
  BinaryOptions options;
  TW_ASSIGN_OR_RETURN(options.op, ReadOperator(op.op()));
  options.a_quantization = ReadIfSet(op.has_a_quantization(), op.a_quantization());
  options.b_quantization = ReadIfSet(op.has_b_quantization(), op.b_quantization());
  options.result_quantization = ReadIfSet(op.has_result_quantization(), op.result_quantization());
  return options;
}

template <typename Options, typename Message>
absl::StatusOr<Op> ReadPipeline(const Message& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  Options options;
  TW_ASSIGN_OR_RETURN(options.stages, ReadStages(op.stages(), reader));
  return options;
}

absl::StatusOr<Op> ReadOp(const v1::Pool& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  if (op.reduction() != v1::REDUCTION_MAX && op.reduction() != v1::REDUCTION_AVERAGE) {
    return Invalid("reduction is ", op.reduction(), ", which is neither max nor average");
  }
  PoolOptions options;
  options.reduction = op.reduction() == v1::REDUCTION_MAX ? Reduction::kMax : Reduction::kAverage;
  options.kernel = wire::ToDims(op.kernel());
  TW_ASSIGN_OR_RETURN(options.window, Annotate(wire::FromProto(op.window()), "window"));
  options.ceil_mode = op.ceil_mode();
  options.count_padding = op.count_padding();
  options.channels_last = op.channels_last();
  options.x_quantization = ReadIfSet(op.has_x_quantization(), op.x_quantization());
  options.result_quantization = ReadIfSet(op.has_result_quantization(), op.result_quantization());
  return options;
}

absl::StatusOr<Op> ReadOp(const v1::Concat& op, const OpReader& reader) {
  for (int i = 0; i < op.parts_size(); ++i) {
    const std::string field = absl::StrCat("parts[", i, "]");
    TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.parts(i), field.c_str()}}));
  }
  return ConcatOptions{.axis = op.axis()};
}

absl::StatusOr<Op> ReadOp(const v1::Softmax& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  return SoftmaxOptions{.axis = op.has_axis() ? op.axis() : -1};
}

absl::StatusOr<Op> ReadOp(const v1::LayerNorm& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  if (op.has_scale()) TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.scale(), "scale"}}));
  if (op.has_bias()) TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.bias(), "bias"}}));
  LayerNormOptions options = {.has_scale = op.has_scale(), .has_bias = op.has_bias()};
  if (op.has_axis()) options.axis = op.axis();
  if (op.has_epsilon()) options.epsilon = op.epsilon();
  return options;
}

absl::StatusOr<Op> ReadOp(const v1::TopK& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  return TopKOptions{
      .k = op.k(), .axis = op.has_axis() ? op.axis() : -1, .smallest = op.smallest()};
}

template <typename Request>
absl::StatusOr<Op> ReadInNode(const Request& op, const OpReader& reader) {
  if (op.result().ByteSizeLong() > 0) {
    return Invalid("result must be unset in a node; RunRequest.results lays out the outputs");
  }
  return server::ReadOp(op, reader);
}

}  // namespace

absl::StatusOr<Op> ReadOp(const v1::MatMulRequest& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.a(), "a"}, {op.b(), "b"}}));
  MatMulOptions options;
  options.a_zero_points.assign(op.a_zero_points().begin(), op.a_zero_points().end());
  options.b_zero_points.assign(op.b_zero_points().begin(), op.b_zero_points().end());
  TW_ASSIGN_OR_RETURN(options.stages, ReadStages(op.stages(), reader));
  TW_ASSIGN_OR_RETURN(options.math, wire::FromProto(op.math(), reader.math));
  return options;
}

absl::StatusOr<Op> ReadOp(const v1::ConvRequest& op, const OpReader& reader) {
  ConvOptions options;
  TW_RETURN_IF_ERROR(ReadConvolution(op, reader, options));
  options.x_zero_point = op.x_zero_point();
  options.w_zero_points.assign(op.w_zero_points().begin(), op.w_zero_points().end());
  return options;
}

absl::StatusOr<Op> ReadOp(const v1::PackRequest& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  return PackOptions{wire::FromProto(op.tiling()), wire::FromProto(op.pad_value())};
}

absl::StatusOr<Op> ReadOp(const v1::UnpackRequest& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  return UnpackOptions{wire::ToDims(op.shape()), op.transpose_inner(), op.transpose_outer()};
}

absl::StatusOr<Op> ReadOp(const v1::MaterializeRequest& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  return MaterializeOptions{};
}

absl::StatusOr<Op> ReadOp(const v1::QuantizeRequest& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(op.dtype()));
  return QuantizeOptions{dtype, wire::FromProto(op.quantization()), op.symmetric()};
}

absl::StatusOr<Op> ReadOp(const v1::DequantizeRequest& op, const OpReader& reader) {
  TW_RETURN_IF_ERROR(ReadOperands(reader, {{op.x(), "x"}}));
  DequantizeOptions options = {.quantization = wire::FromProto(op.quantization())};
  if (op.dtype() != v1::DTYPE_UNSPECIFIED) {
    TW_ASSIGN_OR_RETURN(options.dtype, wire::FromProto(op.dtype()));
  }
  return options;
}

absl::StatusOr<Op> ReadOp(const v1::RequantizeRequest& op, const OpReader& reader) {
  return ReadPipeline<RequantizeOptions>(op, reader);
}

absl::StatusOr<Op> ReadOp(const v1::Node& node, const OpReader& reader) {
  switch (node.op_case()) {
    case v1::Node::kMatmul:
      return ReadInNode(node.matmul(), reader);
    case v1::Node::kConv:
      return ReadInNode(node.conv(), reader);
    case v1::Node::kPack:
      return ReadInNode(node.pack(), reader);
    case v1::Node::kUnpack:
      return ReadInNode(node.unpack(), reader);
    case v1::Node::kMaterialize:
      return ReadInNode(node.materialize(), reader);
    case v1::Node::kQuantize:
      return ReadInNode(node.quantize(), reader);
    case v1::Node::kDequantize:
      return ReadInNode(node.dequantize(), reader);
    case v1::Node::kRequantize:
      return ReadInNode(node.requantize(), reader);
    case v1::Node::kConvTranspose:
      return ReadOp(node.conv_transpose(), reader);
    case v1::Node::kBinary:
      return ReadOp(node.binary(), reader);
    case v1::Node::kMap:
      return ReadPipeline<MapOptions>(node.map(), reader);
    case v1::Node::kPool:
      return ReadOp(node.pool(), reader);
    case v1::Node::kConcat:
      return ReadOp(node.concat(), reader);
    case v1::Node::kSoftmax:
      return ReadOp(node.softmax(), reader);
    case v1::Node::kLayerNorm:
      return ReadOp(node.layer_norm(), reader);
    case v1::Node::kTopK:
      return ReadOp(node.top_k(), reader);
    case v1::Node::OP_NOT_SET:
      break;
  }
  return Invalid("it holds no op that this server knows");
}

}  // namespace tilewire::server
