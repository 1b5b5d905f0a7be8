// Converts math, windows, quantizations and output stages to and from their messages.
#include "tilewire/wire/options.h"

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::wire {
namespace {

// The proto's enums list their values in the engine's order.
static_assert(v1::Activation_MAX == static_cast<int>(Activation::kHardSwish) + 1);
static_assert(v1::Rounding_MAX == static_cast<int>(Rounding::kSingle) + 1);
static_assert(v1::AutoPad_MAX == static_cast<int>(AutoPad::kSameLower));

absl::Status Unknown(const char* field, int value) {
  return Invalid(field, " ", value, " is unknown");
}

template <typename T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

template <typename Message>
std::optional<int> AxisOf(const Message& message) {
  return message.has_axis() ? std::optional<int>(message.axis()) : std::nullopt;
}

template <typename Message>
void SetAxis(std::optional<int> axis, Message* message) {
  if (axis) message->set_axis(*axis);
}

template <typename Message>
absl::StatusOr<int> ReadValues(const Message& message, const char* name, OperandReader read) {
  if (!message.has_values()) return Invalid(name, ": values is not set");
  return Annotate(read(message.values(), name), name);
}

// A list that may be given as a tensor.
struct TensorList {
  const char* name;
  bool is_given;
  const v1::Tensor& tensor;
  std::optional<int>& position;
};

absl::Status ReadLists(std::initializer_list<TensorList> lists, OperandReader read) {
  for (const TensorList& list : lists) {
    if (!list.is_given) continue;
    TW_ASSIGN_OR_RETURN(list.position, Annotate(read(list.tensor, list.name), list.name));
  }
  return absl::OkStatus();
}

absl::StatusOr<Stage> Read(const v1::Stage::Bias& bias, OperandReader read) {
  TW_ASSIGN_OR_RETURN(const int operand, ReadValues(bias, "bias", read));
  return BiasStage{operand, AxisOf(bias)};
}

absl::StatusOr<Stage> Read(const v1::Stage::Add& add, OperandReader read) {
  TW_ASSIGN_OR_RETURN(const int operand, ReadValues(add, "add", read));
  return AddStage{operand, add.has_beta() ? add.beta() : 1};
}

absl::StatusOr<Stage> Read(const v1::Stage::Multiply& multiply, OperandReader read) {
  TW_ASSIGN_OR_RETURN(const int operand, ReadValues(multiply, "multiply", read));
  return MultiplyStage{operand};
}

absl::StatusOr<Stage> Read(const v1::Stage::Where& where, OperandReader read) {
  std::optional<int> condition;
  std::optional<int> otherwise;
  TW_RETURN_IF_ERROR(ReadLists({{"condition", where.has_condition(), where.condition(), condition},
                                {"otherwise", where.has_otherwise(), where.otherwise(), otherwise}},
                               read));
  if (!condition) return Invalid("where: condition is not set");
  if (!otherwise) return Invalid("where: otherwise is not set");
  return WhereStage{*condition, *otherwise, where.invert()};
}

absl::StatusOr<Stage> Read(const v1::Stage::Activate& activate) {
  const int function = activate.function();
  if (function == v1::ACTIVATION_UNSPECIFIED) return Invalid("activate: function is not set");
  if (!v1::Activation_IsValid(function)) return Unknown("activate: function", function);
  ActivateStage stage{static_cast<Activation>(function - 1)};
  if (activate.has_slope()) stage.slope = activate.slope();
  return stage;
}

Stage Read(const v1::Stage::Clamp& clamp) {
  ClampStage stage;
  if (clamp.has_low()) stage.low = clamp.low();
  if (clamp.has_high()) stage.high = clamp.high();
  return stage;
}

absl::StatusOr<Stage> Read(const v1::Stage::Requantize& in, OperandReader read) {
  const int rounding = in.rounding();
  if (!v1::Rounding_IsValid(rounding)) return Unknown("requantize: rounding", rounding);
  RequantizeStage stage{.scales = ToVector(in.scales()),
                        .multipliers = ToVector(in.multipliers()),
                        .exponents = ToVector(in.exponents()),
                        .zero_point = in.zero_point(),
                        .rounding = static_cast<Rounding>(std::max(rounding - 1, 0)),
                        .axis = AxisOf(in)};
  TW_RETURN_IF_ERROR(ReadLists(
      {{"scales", in.has_scales_tensor(), in.scales_tensor(), stage.scales_operand},
       {"multipliers", in.has_multipliers_tensor(), in.multipliers_tensor(),
        stage.multipliers_operand},
       {"exponents", in.has_exponents_tensor(), in.exponents_tensor(), stage.exponents_operand}},
      read));
  return stage;
}

absl::StatusOr<Stage> Read(const v1::Stage::IntegerScale& in, OperandReader read) {
  IntegerScaleStage stage{ToVector(in.offsets()), ToVector(in.multipliers()), in.shift(),
                          AxisOf(in)};
  TW_RETURN_IF_ERROR(
      ReadLists({{"offsets", in.has_offsets_tensor(), in.offsets_tensor(), stage.offsets_operand},
                 {"multipliers", in.has_multipliers_tensor(), in.multipliers_tensor(),
                  stage.multipliers_operand}},
                read));
  return stage;
}

absl::StatusOr<Stage> Read(const v1::Stage::Dequantize& in, OperandReader read) {
  DequantizeStage stage{ToVector(in.scales()), AxisOf(in)};
  TW_RETURN_IF_ERROR(ReadLists(
      {{"scales", in.has_scales_tensor(), in.scales_tensor(), stage.scales_operand}}, read));
  return stage;
}

absl::StatusOr<Stage> Read(const v1::Stage::Cast& cast) {
  TW_ASSIGN_OR_RETURN(const DType dtype, Annotate(FromProto(cast.dtype()), "cast"));
  return CastStage{dtype, cast.truncate()};
}

absl::StatusOr<Stage> Read(const v1::Stage& stage, OperandReader read) {
  switch (stage.stage_case()) {
    case v1::Stage::kScale:
      return ScaleStage{stage.scale().alpha()};
    case v1::Stage::kBias:
      return Read(stage.bias(), read);
    case v1::Stage::kAdd:
      return Read(stage.add(), read);
    case v1::Stage::kMultiply:
      return Read(stage.multiply(), read);
    case v1::Stage::kWhere:
      return Read(stage.where(), read);
    case v1::Stage::kActivate:
      return Read(stage.activate());
    case v1::Stage::kClamp:
      return Read(stage.clamp());
    case v1::Stage::kRequantize:
      return Read(stage.requantize(), read);
    case v1::Stage::kIntegerScale:
      return Read(stage.integer_scale(), read);
    case v1::Stage::kFixedPointTanh:
      return FixedPointTanhStage{stage.fixed_point_tanh().zero(),
                                 stage.fixed_point_tanh().amplitude()};
    case v1::Stage::kDequantize:
      return Read(stage.dequantize(), read);
    case v1::Stage::kQuantize:
      return QuantizeStage{stage.quantize().scale(), stage.quantize().zero_point()};
    case v1::Stage::kCast:
      return Read(stage.cast());
    case v1::Stage::STAGE_NOT_SET:
      break;
  }
  return Invalid("the stage is empty or of an unknown kind");
}

// Visits a stage and fills in its message. Only stages with a tensor can fail.
struct StageWriter {
  template <typename Message>
  void WriteList(const char* name, std::optional<int> operand, Message* message,
                 v1::Tensor* (Message::*field)()) const {
    if (operand) status->Update(Annotate(write(*operand, (message->*field)()), name));
  }

  void operator()(const ScaleStage& stage) const { out->mutable_scale()->set_alpha(stage.alpha); }

  void operator()(const BiasStage& stage) const {
    SetAxis(stage.axis, out->mutable_bias());
    *status = Annotate(write(stage.operand, out->mutable_bias()->mutable_values()), "bias");
  }

  void operator()(const AddStage& stage) const {
    out->mutable_add()->set_beta(stage.beta);
    *status = Annotate(write(stage.operand, out->mutable_add()->mutable_values()), "add");
  }

  void operator()(const MultiplyStage& stage) const {
    WriteList("multiply", stage.operand, out->mutable_multiply(),
              &v1::Stage::Multiply::mutable_values);
  }

  void operator()(const WhereStage& stage) const {
    v1::Stage::Where* where = out->mutable_where();
    where->set_invert(stage.invert);
    WriteList("condition", stage.condition, where, &v1::Stage::Where::mutable_condition);
    WriteList("otherwise", stage.otherwise, where, &v1::Stage::Where::mutable_otherwise);
  }

  void operator()(const ActivateStage& stage) const {
    v1::Stage::Activate* activate = out->mutable_activate();
    activate->set_function(static_cast<v1::Activation>(static_cast<int>(stage.function) + 1));
    if (stage.function == Activation::kLeakyRelu) activate->set_slope(stage.slope);
  }

  void operator()(const ClampStage& stage) const {
    constexpr ClampStage kUnbounded;
    v1::Stage::Clamp* clamp = out->mutable_clamp();
    if (stage.low != kUnbounded.low) clamp->set_low(stage.low);
    if (stage.high != kUnbounded.high) clamp->set_high(stage.high);
  }

  void operator()(const RequantizeStage& stage) const {
    v1::Stage::Requantize* requantize = out->mutable_requantize();
    Assign(stage.scales, requantize->mutable_scales());
    Assign(stage.multipliers, requantize->mutable_multipliers());
    Assign(stage.exponents, requantize->mutable_exponents());
    requantize->set_zero_point(stage.zero_point);
    requantize->set_rounding(static_cast<v1::Rounding>(static_cast<int>(stage.rounding) + 1));
    SetAxis(stage.axis, requantize);
    using Message = v1::Stage::Requantize;
    WriteList("scales", stage.scales_operand, requantize, &Message::mutable_scales_tensor);
    WriteList("multipliers", stage.multipliers_operand, requantize,
              &Message::mutable_multipliers_tensor);
    WriteList("exponents", stage.exponents_operand, requantize, &Message::mutable_exponents_tensor);
  }

  void operator()(const IntegerScaleStage& stage) const {
    v1::Stage::IntegerScale* scale = out->mutable_integer_scale();
    Assign(stage.offsets, scale->mutable_offsets());
    Assign(stage.multipliers, scale->mutable_multipliers());
    scale->set_shift(stage.shift);
    SetAxis(stage.axis, scale);
    using Message = v1::Stage::IntegerScale;
    WriteList("offsets", stage.offsets_operand, scale, &Message::mutable_offsets_tensor);
    WriteList("multipliers", stage.multipliers_operand, scale,
              &Message::mutable_multipliers_tensor);
  }

  void operator()(const FixedPointTanhStage& stage) const {
    out->mutable_fixed_point_tanh()->set_zero(stage.zero);
    out->mutable_fixed_point_tanh()->set_amplitude(stage.amplitude);
  }

  void operator()(const DequantizeStage& stage) const {
    Assign(stage.scales, out->mutable_dequantize()->mutable_scales());
    SetAxis(stage.axis, out->mutable_dequantize());
    WriteList("scales", stage.scales_operand, out->mutable_dequantize(),
              &v1::Stage::Dequantize::mutable_scales_tensor);
  }

  void operator()(const QuantizeStage& stage) const {
    out->mutable_quantize()->set_scale(stage.scale);
    out->mutable_quantize()->set_zero_point(stage.zero_point);
  }

  void operator()(const CastStage& stage) const {
    out->mutable_cast()->set_dtype(ToProto(stage.dtype));
    out->mutable_cast()->set_truncate(stage.truncate);
  }

  OperandWriter write;
  v1::Stage* out;
  absl::Status* status;
};

}  // namespace

absl::StatusOr<Math> FromProto(v1::Math math, Math fallback) {
  if (!v1::Math_IsValid(math)) return Unknown("math", math);
  if (math == v1::MATH_UNSPECIFIED) return fallback;
  return math == v1::MATH_FAST ? Math::kFast : Math::kStrict;
}

v1::Math ToProto(Math math) { return math == Math::kFast ? v1::MATH_FAST : v1::MATH_STRICT; }

absl::StatusOr<Window> FromProto(const v1::Window& window) {
  if (!v1::AutoPad_IsValid(window.auto_pad())) return Unknown("auto_pad", window.auto_pad());
  Window result{.strides = ToDims(window.strides()),
                .dilations = ToDims(window.dilations()),
                .auto_pad = static_cast<AutoPad>(window.auto_pad())};
  for (const v1::Padding& padding : window.pads()) result.pads.push_back(FromProto(padding));
  return result;
}

v1::Window ToProto(const Window& window) {
  v1::Window message;
  Assign(window.strides, message.mutable_strides());
  Assign(window.dilations, message.mutable_dilations());
  for (const Padding& padding : window.pads) *message.add_pads() = ToProto(padding);
  message.set_auto_pad(static_cast<v1::AutoPad>(window.auto_pad));
  return message;
}

absl::StatusOr<Quantization> FromProto(const v1::Quantization& in, OperandReader read) {
  Quantization out{ToVector(in.scales()), ToVector(in.zero_points()), AxisOf(in)};
  TW_RETURN_IF_ERROR(
      ReadLists({{"scales", in.has_scales_tensor(), in.scales_tensor(), out.scales_operand},
                 {"zero_points", in.has_zero_points_tensor(), in.zero_points_tensor(),
                  out.zero_points_operand}},
                read));
  return out;
}

v1::Quantization ToProto(const Quantization& quantization) {
  v1::Quantization message;
  Assign(quantization.scales, message.mutable_scales());
  Assign(quantization.zero_points, message.mutable_zero_points());
  SetAxis(quantization.axis, &message);
  return message;
}

absl::StatusOr<std::vector<Stage>> FromProto(absl::Span<const v1::Stage* const> stages,
                                             OperandReader read) {
  if (stages.size() > kMaxStages) {
    return Invalid("stages has ", stages.size(), " entries but the most is ", kMaxStages);
  }
  std::vector<Stage> result;
  for (const v1::Stage* message : stages) {
    absl::StatusOr<Stage> stage = Read(*message, read);
    if (!stage.ok()) return Annotate(stage.status(), absl::StrCat("stages[", result.size(), "]"));
    result.push_back(*std::move(stage));
  }
  return result;
}

absl::Status ToProto(absl::Span<const Stage> stages, OperandWriter write, StageMessages* out) {
  for (size_t i = 0; i < stages.size(); ++i) {
    absl::Status status;
    std::visit(StageWriter{write, out->Add(), &status}, stages[i]);
    if (!status.ok()) return Annotate(status, absl::StrCat("stages[", i, "]"));
  }
  return absl::OkStatus();
}

}  // namespace tilewire::wire
