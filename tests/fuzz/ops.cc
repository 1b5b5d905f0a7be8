// One function for each op, and for the options that ops share.
#include "tilewire/tests/fuzz/ops.h"

#include <algorithm>

#include "tilewire/tests/fuzz/named_ops.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

DType DrawBlockType(Choices& choices, bool allows_k_quants) {
  if (!allows_k_quants || choices.OneIn(4)) return choices.Pick({DType::kQ8_0, DType::kQ4_0});
  return choices.Pick({DType::kQ4_K, DType::kQ5_K, DType::kQ6_K});
}

using Node = v1::Node;
using Stages = google::protobuf::RepeatedPtrField<v1::Stage>;

class OpDrawer {
 public:
  OpDrawer(Choices& choices, const Value& x, const std::vector<Value>& others)
      : choices_(choices), x_(x), others_(others) {}

  void Draw(v1::MatMulRequest& op) {
    *op.mutable_a() = X();
    const int64_t depth = Length(-1);
    const int64_t columns = choices_.Length();
    if (IsFloat(x_.dtype) && depth % kBlockValues == 0 && choices_.OneIn(2)) {
      *op.mutable_b() =
          Operand(DrawBlockType(choices_, depth % kKQuantValues == 0), {columns, depth});
      *op.mutable_b()->add_steps() = wire::ToProto(ViewStep(PermuteStep{{1, 0}}));
    } else {
      Dims shape = {depth, columns};
      if (choices_.OneIn(4))
        shape.insert(shape.begin(), Rank() > 2 ? Length(-3) : choices_.Length());
      if (choices_.OneIn(12)) shape = {depth};
      *op.mutable_b() = Operand(WeightType(), shape);
    }
    if (!IsFloat(x_.dtype)) {
      DrawZeroPoints(Length(-2), *op.mutable_a_zero_points());
      DrawZeroPoints(columns, *op.mutable_b_zero_points());
      MaybeAsTensor(op.mutable_a_zero_points(), op,
                    &v1::MatMulRequest::mutable_a_zero_points_tensor);
      MaybeAsTensor(op.mutable_b_zero_points(), op,
                    &v1::MatMulRequest::mutable_b_zero_points_tensor);
    }
    DrawStages(columns, /*trailing=*/true, *op.mutable_stages());
    op.set_math(Math());
  }

  void Draw(v1::ConvRequest& op) {
    const auto [channels, groups, outputs] = DrawConvolution(op);
    *op.mutable_w() = Filters(outputs, channels / groups);
    if (IsFloat(x_.dtype)) return;
    op.set_x_zero_point(choices_.Index(128));
    DrawZeroPoints(outputs, *op.mutable_w_zero_points());
  }

  void Draw(v1::ConvTranspose& op) {
    const auto [channels, groups, outputs] = DrawConvolution(op);
    *op.mutable_w() = Filters(channels, outputs / groups);
    if (choices_.OneIn(4)) op.add_output_padding(choices_.Amount(0, 1));
  }

  void Draw(v1::PackRequest& op) {
    *op.mutable_x() = X();
    *op.mutable_tiling() = DrawTiling(choices_);
    if (choices_.Wild())
      wire::Assign(choices_.Shape(2), op.mutable_tiling()->mutable_outer_shape());
    op.mutable_pad_value()->set_real(choices_.Index(2));
  }

  void Draw(v1::UnpackRequest& op) {
    *op.mutable_x() = X();
    op.set_transpose_inner(choices_.OneIn(2));
    op.set_transpose_outer(choices_.OneIn(2));
    for (int axis = 0; axis < Rank() - 4; ++axis) op.add_shape(Length(axis));
    for (const int axis : {0, 1}) {
      const int64_t tiles = Length(-4 + (op.transpose_outer() ? 1 - axis : axis));
      const int64_t tile = Length(-2 + (op.transpose_inner() ? 1 - axis : axis));
      op.add_shape(SaturatingProduct(tiles, tile) - choices_.Index(2));
    }
  }

  void Draw(v1::MaterializeRequest& op) { *op.mutable_x() = X(); }

  void Draw(v1::QuantizeRequest& op) {
    *op.mutable_x() = X();
    op.set_dtype(choices_.Pick({v1::DTYPE_INT8, v1::DTYPE_UINT8, v1::DTYPE_INT16}));
    *op.mutable_quantization() = Quantization(choices_.OneIn(2));
    if (!choices_.OneIn(2)) return;
    op.mutable_quantization()->clear_scales();
    op.mutable_quantization()->clear_zero_points();
    op.set_symmetric(choices_.OneIn(2));
  }

  void Draw(v1::DequantizeRequest& op) {
    *op.mutable_x() = X();
    if (!IsBlockFormat(x_.dtype)) *op.mutable_quantization() = Quantization(choices_.OneIn(2));
    op.set_dtype(wire::ToProto(DrawFloatType(choices_)));
  }

  void Draw(v1::RequantizeRequest& op) { DrawMap(op); }
  void Draw(v1::Map& op) { DrawMap(op); }

  void Draw(v1::Binary& op) {
    op.set_op(static_cast<v1::BinaryOperator>(choices_.Int(1, v1::BinaryOperator_MAX)));
    *op.mutable_a() = X();
    *op.mutable_b() = Operand(x_.dtype, Broadcastable(x_.shape));
    if (choices_.OneIn(3)) op.mutable_a()->Swap(op.mutable_b());
    if (!IsByteInteger(x_.dtype)) return;
    *op.mutable_a_quantization() = Quantization(false);
    *op.mutable_b_quantization() = Quantization(false);
    *op.mutable_result_quantization() = Quantization(false);
  }

  void Draw(v1::Pool& op) {
    *op.mutable_x() = X();
    op.set_reduction(choices_.Pick({v1::REDUCTION_MAX, v1::REDUCTION_AVERAGE}));
    op.set_channels_last(choices_.OneIn(2));
    if (op.reduction() == v1::REDUCTION_AVERAGE && !IsFloat(x_.dtype)) {
      *op.mutable_x_quantization() = Quantization(false);
    }
    if (choices_.OneIn(4)) return;
    wire::Assign(Kernel(), op.mutable_kernel());
    *op.mutable_window() = Window();
    op.set_ceil_mode(choices_.OneIn(3));
    op.set_count_padding(op.reduction() == v1::REDUCTION_AVERAGE && choices_.OneIn(2));
  }

  void Draw(v1::Concat& op) {
    *op.add_parts() = X();
    op.set_axis(Axis());
    for (int more = choices_.Index(3); more > 0; --more) {
      Dims shape = x_.shape;
      if (Rank() > 0 && choices_.OneIn(2)) shape[op.axis()] = choices_.Length();
      *op.add_parts() = Operand(x_.dtype, shape);
    }
  }

  void Draw(v1::Softmax& op) {
    *op.mutable_x() = X();
    if (choices_.OneIn(2)) op.set_axis(Axis());
  }

  void Draw(v1::LayerNorm& op) {
    *op.mutable_x() = X();
    op.set_axis(Axis());
    const DimSpan normalized = DimSpan(x_.shape).subspan(op.axis());
    if (choices_.OneIn(2)) *op.mutable_scale() = Operand(x_.dtype, Broadcastable(normalized));
    if (choices_.OneIn(2)) *op.mutable_bias() = Operand(x_.dtype, Broadcastable(normalized));
  }

  void Draw(v1::TopK& op) {
    *op.mutable_x() = X();
    op.set_axis(choices_.OneIn(3) ? Axis() : -1);
    op.set_k(std::min(choices_.Length(), Length(op.axis())));
    op.set_smallest(choices_.OneIn(2));
  }

  void Draw(v1::NamedOp& op) { op = DrawNamedOp(choices_, x_, X()); }

 private:
  // At times moves a list into the tensor that can stand for it.
  template <typename Message, typename Number>
  void MaybeAsTensor(google::protobuf::RepeatedField<Number>* list, Message& message,
                     v1::Tensor* (Message::*field)()) {
    if (list->empty() || !choices_.OneIn(3)) return;
    const DType dtype = std::is_integral_v<Number> ? DType::kInt32 : DType::kFloat64;
    v1::Tensor& tensor = *(message.*field)();
    if (choices_.OneIn(4)) {
      tensor = Operand(choices_.OneIn(2) ? DrawPlainType(choices_) : dtype, {list->size()});
    } else {
      tensor.set_dtype(wire::ToProto(dtype));
      tensor.mutable_layout()->add_shape(list->size());
      tensor.set_data(list->data(), list->size() * sizeof(Number));
    }
    list->Clear();
  }

  struct Channels {
    int64_t inputs;
    int64_t groups;
    int64_t outputs;
  };

  template <typename Op>
  Channels DrawConvolution(Op& op) {
    *op.mutable_x() = X();
    op.set_channels_last(choices_.OneIn(2));
    const int64_t inputs = Length(op.channels_last() ? -1 : 1);
    const auto groups =
        std::max<int64_t>(1, choices_.Pick<int64_t>({1, 1, inputs, 2 - inputs % 2}));
    const int64_t each = groups == inputs && !choices_.OneIn(3) ? 1 : choices_.Length();
    const int64_t outputs = std::min(SaturatingProduct(groups, each), kMaxElements);
    op.set_groups(groups);
    *op.mutable_window() = Window();
    op.set_math(Math());
    DrawStages(outputs, op.channels_last(), *op.mutable_stages());
    return {inputs, groups, outputs};
  }

  template <typename Op>
  void DrawMap(Op& op) {
    *op.mutable_x() = X();
    DrawStages(Length(-1), /*trailing=*/true, *op.mutable_stages());
  }

  v1::Tensor Filters(int64_t first, int64_t second) {
    Dims shape = Kernel();
    shape.insert(shape.begin(), {first, second});
    return Operand(WeightType(), shape);
  }

  Dims Kernel() {
    Dims kernel(std::max(Rank() - 2, 0), choices_.Pick({1, 3, 3}));
    if (choices_.OneIn(3)) std::ranges::generate(kernel, [&] { return choices_.Amount(1, 5); });
    return kernel;
  }

  v1::Window Window() {
    v1::Window window;
    const auto entries = [&] { return choices_.Pick({0, 0, 1, Rank() - 2}); };
    for (int i = entries(); i > 0; --i) window.add_strides(choices_.Amount(1, 3));
    for (int i = entries(); i > 0; --i) window.add_dilations(choices_.Amount(1, 2));
    if (choices_.OneIn(4)) {
      window.set_auto_pad(choices_.Pick({v1::AUTO_PAD_SAME_UPPER, v1::AUTO_PAD_SAME_LOWER}));
      return window;
    }
    for (int i = choices_.Pick({1, 0, Rank() - 2}); i > 0; --i) {
      *window.add_pads() = wire::ToProto(Padding{choices_.Amount(0, 2), choices_.Amount(0, 2)});
    }
    return window;
  }

  // `trailing` says that the channels are the result's last axis.
  void DrawStages(int64_t channels, bool trailing, Stages& stages) {
    if (!IsFloat(x_.dtype) && !DrawIntegerStages(channels, stages)) return;
    while (stages.size() < 8 && choices_.OneIn(2)) {
      DrawFloatStage(channels, trailing, *stages.Add());
    }
    if (!choices_.OneIn(4)) return;
    const bool quantized = choices_.OneIn(2);
    if (quantized) stages.Add()->mutable_quantize()->set_scale(Scale());
    stages.Add()->mutable_cast()->set_dtype(
        wire::ToProto(quantized ? DrawByteType(choices_) : DrawFloatType(choices_)));
  }

  void DrawFloatStage(int64_t channels, bool trailing, v1::Stage& stage) {
    const auto tensor = [&](DType dtype) { return Operand(dtype, {trailing ? channels : 1}); };
    switch (choices_.Index(7)) {
      case 0:
        return stage.mutable_scale()->set_alpha(Scale());
      case 1:
        *stage.mutable_bias()->mutable_values() = Operand(DrawFloatType(choices_), {channels});
        return;
      case 2:
        *stage.mutable_add()->mutable_values() = tensor(DrawFloatType(choices_));
        return stage.mutable_add()->set_beta(Scale());
      case 3:
        return stage.mutable_activate()->set_function(
            static_cast<v1::Activation>(choices_.Int(1, v1::Activation_MAX)));
      case 4:
        *stage.mutable_multiply()->mutable_values() = tensor(DrawFloatType(choices_));
        return;
      case 5:
        *stage.mutable_where()->mutable_condition() = tensor(DType::kBool);
        *stage.mutable_where()->mutable_otherwise() = tensor(DrawFloatType(choices_));
        return stage.mutable_where()->set_invert(choices_.OneIn(2));
      default:
        return stage.mutable_clamp()->set_high(Scale());
    }
  }

  // Returns whether the stages end in floats.
  bool DrawIntegerStages(int64_t channels, Stages& stages) {
    if (choices_.OneIn(2)) {
      *stages.Add()->mutable_bias()->mutable_values() = Operand(DType::kInt32, {channels});
    }
    const int entries = Entries(channels);
    switch (choices_.Index(6)) {
      case 0:
        return false;
      case 1: {
        v1::Stage::Dequantize& stage = *stages.Add()->mutable_dequantize();
        stage.mutable_scales()->Resize(entries, Scale());
        MaybeAsTensor(stage.mutable_scales(), stage, &v1::Stage::Dequantize::mutable_scales_tensor);
        return true;
      }
      case 2: {
        v1::Stage::IntegerScale& scale = *stages.Add()->mutable_integer_scale();
        scale.mutable_offsets()->Resize(entries, Int32());
        scale.mutable_multipliers()->Resize(entries, Int32());
        scale.set_shift(choices_.Index(32));
        MaybeAsTensor(scale.mutable_offsets(), scale,
                      &v1::Stage::IntegerScale::mutable_offsets_tensor);
        break;
      }
      case 3:
        stages.Add()->mutable_fixed_point_tanh()->set_amplitude(Int32());
        stages.rbegin()->mutable_fixed_point_tanh()->set_zero(Int32());
        break;
      default:
        DrawRequantize(entries, *stages.Add()->mutable_requantize());
    }
    if (choices_.OneIn(3)) stages.Add()->mutable_clamp()->set_low(Scale());
    stages.Add()->mutable_cast()->set_dtype(
        choices_.Pick({v1::DTYPE_INT8, v1::DTYPE_UINT8, v1::DTYPE_INT16, v1::DTYPE_INT32}));
    return false;
  }

  void DrawRequantize(int entries, v1::Stage::Requantize& stage) {
    stage.set_rounding(static_cast<v1::Rounding>(choices_.Int(0, v1::Rounding_MAX)));
    stage.set_zero_point(Int32());
    if (stage.rounding() > v1::ROUNDING_FLOAT && choices_.OneIn(2)) {
      stage.mutable_multipliers()->Resize(entries, choices_.Index(INT32_MAX));
      stage.mutable_exponents()->Resize(entries, choices_.Index(62) - 31);
    } else {
      stage.mutable_scales()->Resize(entries, Scale());
    }
    MaybeAsTensor(stage.mutable_scales(), stage, &v1::Stage::Requantize::mutable_scales_tensor);
    MaybeAsTensor(stage.mutable_exponents(), stage,
                  &v1::Stage::Requantize::mutable_exponents_tensor);
  }

  void DrawZeroPoints(int64_t length, google::protobuf::RepeatedField<int32_t>& zero_points) {
    const int entries = choices_.OneIn(2) ? Entries(length) : 0;
    zero_points.Resize(entries, Int32());
  }

  v1::Quantization Quantization(bool per_axis) {
    v1::Quantization quantization;
    if (per_axis) quantization.set_axis(Axis());
    const int64_t length = per_axis ? Length(quantization.axis()) : 1;
    const int entries = Entries(length);
    quantization.mutable_scales()->Resize(entries, Scale());
    DrawZeroPoints(length, *quantization.mutable_zero_points());
    if (per_axis) {
      MaybeAsTensor(quantization.mutable_scales(), quantization,
                    &v1::Quantization::mutable_scales_tensor);
      MaybeAsTensor(quantization.mutable_zero_points(), quantization,
                    &v1::Quantization::mutable_zero_points_tensor);
    }
    return quantization;
  }

  v1::Tensor Operand(DType dtype, const Dims& shape) {
    for (const Value& other : others_) {
      if (other.dtype == dtype && other.shape == shape && choices_.OneIn(2)) {
        return DrawTensor(choices_, other);
      }
    }
    return DrawTensor(choices_, {dtype, shape});
  }

  Dims Broadcastable(DimSpan shape) {
    Dims result(shape.begin(), shape.end());
    if (choices_.OneIn(3))
      result.erase(result.begin(), result.begin() + Axis() % (shape.size() + 1));
    for (int64_t& length : result) length = choices_.OneIn(6) ? 1 : length;
    return result;
  }

  DType WeightType() {
    if (!IsFloat(x_.dtype)) return DrawByteType(choices_);
    return choices_.OneIn(4) ? DrawFloatType(choices_) : x_.dtype;
  }

  // The length of a list that has one entry, or one for each index.
  int Entries(int64_t length) {
    return length <= 1024 && choices_.OneIn(2) ? static_cast<int>(length) : 1;
  }
  double Scale() {
    return choices_.Wild() ? choices_.ExtremeReal() : choices_.Pick({1.0, 0.01, 3.0});
  }
  int32_t Int32() {
    return static_cast<int32_t>(choices_.Wild() ? choices_.Extreme() : choices_.Int(1, 127));
  }
  v1::Math Math() { return choices_.OneIn(3) ? v1::MATH_FAST : v1::MATH_UNSPECIFIED; }

  // At times through a reshape by formulas that changes nothing.
  v1::Tensor X() {
    v1::Tensor x = DrawTensor(choices_, x_);
    if (IsBlockFormat(x_.dtype) || !choices_.OneIn(8)) return x;
    ReshapeStep step{x_.shape};
    for (int axis = 0; axis < Rank(); ++axis) {
      step.formulas.push_back(choices_.OneIn(3) ? DrawFormula(choices_, Length(axis))
                                                : absl::StrCat("shape[", axis, "]"));
    }
    *x.add_steps() = wire::ToProto(ViewStep(step));
    return x;
  }
  int Rank() const { return static_cast<int>(x_.shape.size()); }
  int Axis() { return choices_.Index(std::max(Rank(), 1)); }
  // 1 for an axis that x lacks.
  int64_t Length(int axis) const {
    if (axis < 0) axis += Rank();
    return axis >= 0 && axis < Rank() ? x_.shape[axis] : 1;
  }

  Choices& choices_;
  const Value& x_;
  const std::vector<Value>& others_;
};

DType DrawOperandType(Choices& choices, Node::OpCase kind) {
  switch (kind) {
    case Node::kPack:
    case Node::kUnpack:
    case Node::kMaterialize:
    case Node::kConcat:
    case Node::kTopK:
      return DrawPlainType(choices);
    case Node::kDequantize:
      return choices.Pick({DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32,
                           DrawBlockType(choices, true)});
    case Node::kRequantize:
      return DType::kInt32;
    case Node::kQuantize:
    case Node::kSoftmax:
    case Node::kLayerNorm:
    case Node::kConvTranspose:
      return DrawFloatType(choices);
    default:
      return choices.OneIn(3) ? DrawByteType(choices) : DrawFloatType(choices);
  }
}

}  // namespace

Node::OpCase DrawOpKind(Choices& choices, bool any) {
  if (!choices.OneIn(2)) return choices.Pick({Node::kMatmul, Node::kConv});
  if (any && choices.OneIn(5)) return Node::kNamed;
  return static_cast<Node::OpCase>(choices.Int(Node::kPack, any ? Node::kTopK : Node::kRequantize));
}

Value DrawOperand(Choices& choices, Node::OpCase kind) {
  const DType dtype = DrawOperandType(choices, kind);
  if (IsBlockFormat(dtype))
    return {dtype, {choices.Length(), BlockValues(dtype) * choices.Int(1, 4)}};
  const bool image = kind == Node::kConv || kind == Node::kConvTranspose || kind == Node::kPool;
  if (!image && kind != Node::kUnpack) {
    return {dtype, choices.Shape(choices.Pick({2, 2, 2, 3, 3, 1, 4, 0}))};
  }
  Dims shape = choices.Shape(image ? choices.Pick({3, 3, 2, 4}) : choices.Int(3, 4));
  shape.insert(shape.begin(), choices.Amount(1, 2));
  return {dtype, shape};
}

Node DrawOp(Choices& choices, Node::OpCase kind, const Value& x, const std::vector<Value>& others) {
  Node node;
  OpDrawer drawer(choices, x, others);
  const auto draw_if = [&](Node::OpCase candidate, auto mutable_op) {
    if (kind == candidate) drawer.Draw(*(node.*mutable_op)());
  };
  draw_if(Node::kMatmul, &Node::mutable_matmul);
  draw_if(Node::kConv, &Node::mutable_conv);
  draw_if(Node::kPack, &Node::mutable_pack);
  draw_if(Node::kUnpack, &Node::mutable_unpack);
  draw_if(Node::kMaterialize, &Node::mutable_materialize);
  draw_if(Node::kQuantize, &Node::mutable_quantize);
  draw_if(Node::kDequantize, &Node::mutable_dequantize);
  draw_if(Node::kRequantize, &Node::mutable_requantize);
  draw_if(Node::kConvTranspose, &Node::mutable_conv_transpose);
  draw_if(Node::kBinary, &Node::mutable_binary);
  draw_if(Node::kMap, &Node::mutable_map);
  draw_if(Node::kPool, &Node::mutable_pool);
  draw_if(Node::kConcat, &Node::mutable_concat);
  draw_if(Node::kSoftmax, &Node::mutable_softmax);
  draw_if(Node::kLayerNorm, &Node::mutable_layer_norm);
  draw_if(Node::kTopK, &Node::mutable_top_k);
  draw_if(Node::kNamed, &Node::mutable_named);
  return node;
}

}  // namespace tilewire::fuzz
