// Lowers views to a tensor's message, and keyword options to stages.
#include "tilewire/client/internal/describe.h"

#include <algorithm>
#include <vector>

#include "tilewire/wire/tensor.h"

namespace tilewire::internal {
namespace {

// The options' own tensors, in the numbering of stage_operands.
constexpr int kBiasOperand = -1;
constexpr int kAddOperand = -2;

// A longer list travels as a tensor.
constexpr int kLongestList = 1 << 18;

template <typename Message, typename Number>
absl::Status MoveIfLong(const char* name, google::protobuf::RepeatedField<Number>* list,
                        Message& message, v1::Tensor* (Message::*tensor)(), Binder& binder) {
  if (list->size() <= kLongestList) return absl::OkStatus();
  const Tensor entries(std::vector<Number>(list->begin(), list->end()), {list->size()});
  list->Clear();
  return binder.Bind(name, entries, (message.*tensor)());
}

absl::Status MoveLongLists(v1::Stage& stage, Binder& binder) {
  absl::Status status;
  const auto move = [&](const char* name, auto* list, auto& message, auto tensor) {
    status.Update(MoveIfLong(name, list, message, tensor, binder));
  };
  if (stage.has_dequantize()) {
    using Message = v1::Stage::Dequantize;
    Message& lists = *stage.mutable_dequantize();
    move("scales", lists.mutable_scales(), lists, &Message::mutable_scales_tensor);
  } else if (stage.has_requantize()) {
    using Message = v1::Stage::Requantize;
    Message& lists = *stage.mutable_requantize();
    move("scales", lists.mutable_scales(), lists, &Message::mutable_scales_tensor);
    move("multipliers", lists.mutable_multipliers(), lists, &Message::mutable_multipliers_tensor);
    move("exponents", lists.mutable_exponents(), lists, &Message::mutable_exponents_tensor);
  } else if (stage.has_integer_scale()) {
    using Message = v1::Stage::IntegerScale;
    Message& lists = *stage.mutable_integer_scale();
    move("offsets", lists.mutable_offsets(), lists, &Message::mutable_offsets_tensor);
    move("multipliers", lists.mutable_multipliers(), lists, &Message::mutable_multipliers_tensor);
  }
  return status;
}

void AppendRequantize(const Requantize& requantize, std::vector<Stage>& stages) {
  stages.emplace_back(RequantizeStage{requantize.scales, requantize.multipliers,
                                      requantize.exponents, requantize.zero_point,
                                      requantize.rounding, requantize.axis});
  if (!requantize.min && !requantize.max) return;
  ClampStage bounds;
  if (requantize.min) bounds.low = *requantize.min;
  if (requantize.max) bounds.high = *requantize.max;
  stages.emplace_back(bounds);
}

absl::Status CheckPipeline(const ProductOptions& options) {
  if (options.beta != 1 && !options.add) return Invalid("beta scales add, which is not set");
  if (!options.requantize) return absl::OkStatus();
  if (options.activation && options.activation != Activation::kRelu) {
    return Invalid("activation is ", Name(*options.activation),
                   ", but with requantize only relu is valid; use its min and max for bounds");
  }
  if (options.dequantize) return Invalid("requantize and dequantize exclude each other");
  if (options.out_dtype && options.out_dtype != options.requantize->dtype) {
    return Invalid("out_dtype is ", Name(*options.out_dtype), " but requantize's dtype is ",
                   Name(options.requantize->dtype));
  }
  return absl::OkStatus();
}

// False for a graph's value, whose type only the server knows.
bool IsIntegerTensor(const TensorView* view) {
  const absl::StatusOr<TensorSpec> spec = view->Spec();
  return spec.ok() && IsInteger(spec->dtype);
}

// Asking for floats of integer sums dequantizes them, by 1 if no scale is given.
bool DequantizesByOne(std::initializer_list<const TensorView*> operands,
                      const ProductOptions& options) {
  return options.out_dtype && IsFloat(*options.out_dtype) && !options.dequantize &&
         !options.requantize && options.stages.empty() &&
         std::ranges::any_of(operands, IsIntegerTensor);
}

std::vector<Stage> StagesOf(const ProductOptions& options, bool dequantizes_by_one) {
  std::vector<Stage> stages;
  const BiasStage bias{kBiasOperand, options.bias_axis};
  const bool dequantizes = options.dequantize || dequantizes_by_one;
  const bool bias_first = dequantizes && options.bias && IsIntegerTensor(&*options.bias);
  if (bias_first) stages.emplace_back(bias);
  if (dequantizes) stages.emplace_back(options.dequantize.value_or(DequantizeStage{{1}}));
  if (options.alpha != 1) stages.emplace_back(ScaleStage{options.alpha});
  if (options.bias && !bias_first) stages.emplace_back(bias);
  if (options.add) stages.emplace_back(AddStage{kAddOperand, options.beta});
  if (options.activation) stages.emplace_back(ActivateStage{*options.activation, options.slope});
  if (options.requantize) AppendRequantize(*options.requantize, stages);
  if (options.clamp) stages.emplace_back(*options.clamp);
  stages.insert(stages.end(), options.stages.begin(), options.stages.end());

  const std::optional<DType> dtype =
      options.requantize ? options.requantize->dtype : options.out_dtype;
  const auto* cast = stages.empty() ? nullptr : std::get_if<CastStage>(&stages.back());
  if (dtype && (cast == nullptr || cast->dtype != dtype)) stages.emplace_back(CastStage{*dtype});
  return stages;
}

}  // namespace

absl::Status Binder::Bind(absl::string_view name, const TensorView& view, v1::Tensor* message) {
  return Annotate(Dispatch(view, message), name);
}

absl::Status Binder::Dispatch(const TensorView& view, v1::Tensor* message) {
  absl::Span<const ViewStep> steps = view.steps();
  if (const auto* tensor = std::get_if<Tensor>(&view.source())) {
    TW_ASSIGN_OR_RETURN(const Tensor folded, FoldSteps(*tensor, steps));
    TW_RETURN_IF_ERROR(BindMemory(folded, message));
  } else if (const auto* resident = std::get_if<ResidentPtr>(&view.source())) {
    TW_RETURN_IF_ERROR(BindResident(*resident, message));
  } else if (const auto* symbol = std::get_if<Symbol>(&view.source())) {
    TW_RETURN_IF_ERROR(BindSymbol(*symbol, message));
  } else {
    return std::get<absl::Status>(view.source());
  }
  for (const ViewStep& step : steps) *message->add_steps() = wire::ToProto(step);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> FoldSteps(const Tensor& tensor, absl::Span<const ViewStep>& steps) {
  TW_RETURN_IF_ERROR(tensor.status());
  const DType dtype = tensor.dtype();
  if (steps.empty() || tensor.tiling() || IsBlockFormat(dtype)) return tensor;
  View view = tensor.spec().view;
  // Padding is left to the server even where it adds nothing, since its value must be checked.
  while (!steps.empty() && !std::holds_alternative<PadStep>(steps.front()) &&
         FormulasOf(steps.front()).empty()) {
    TW_ASSIGN_OR_RETURN(View next, view.Apply(steps.front()));
    if (!next.is_strided()) break;
    view = std::move(next);
    steps.remove_prefix(1);
  }
  const std::byte* first = tensor.storage().data();
  if (view.size() > 0) first += BytesOf(dtype, view.offset());
  return TensorRef(dtype, first, view.shape(), view.strides(), tensor.owner());
}

ResultLayout LayoutOf(const Tensor& tensor) {
  if (tensor.tiling()) return *tensor.tiling();
  const int64_t offset = tensor.spec().view.offset();
  if (tensor.is_row_major() && offset == 0) return RowMajorLayout{};
  return StridedLayout{tensor.strides(), offset};
}

void DescribeElements(const Tensor& tensor, v1::Tensor* message) {
  message->set_dtype(wire::ToProto(tensor.dtype()));
  *message->mutable_layout() = wire::ToLayout(tensor.shape(), LayoutOf(tensor));
}

absl::Status DescribeStages(std::initializer_list<const TensorView*> operands,
                            const ProductOptions& options, Binder& binder,
                            wire::StageMessages* out) {
  TW_RETURN_IF_ERROR(CheckPipeline(options));
  const auto write = [&](int operand, v1::Tensor* message) {
    if (operand == kBiasOperand && options.bias)
      return binder.Bind("values", *options.bias, message);
    if (operand == kAddOperand && options.add) return binder.Bind("values", *options.add, message);
    if (operand < 0 || operand >= std::ssize(options.stage_operands)) {
      return Invalid("operand is ", operand, " but stage_operands has ",
                     options.stage_operands.size(), " entries");
    }
    return binder.Bind("values", options.stage_operands[operand], message);
  };
  TW_RETURN_IF_ERROR(
      wire::ToProto(StagesOf(options, DequantizesByOne(operands, options)), write, out));
  for (v1::Stage& stage : *out) TW_RETURN_IF_ERROR(MoveLongLists(stage, binder));
  return absl::OkStatus();
}

absl::Status DescribeZeroPoints(const ProductOptions& options, Binder& binder,
                                v1::MatMulRequest& out) {
  const auto describe = [&](const char* name, const std::vector<int32_t>& points, auto* list,
                            auto tensor) {
    wire::Assign(points, list);
    const auto fits_a_tensor = [](int32_t point) {
      return point >= INT8_MIN && point <= UINT8_MAX;
    };
    if (!std::ranges::all_of(points, fits_a_tensor)) return absl::OkStatus();
    return MoveIfLong(name, list, out, tensor, binder);
  };
  TW_RETURN_IF_ERROR(describe("a_zero_points", options.a_zero_points, out.mutable_a_zero_points(),
                              &v1::MatMulRequest::mutable_a_zero_points_tensor));
  return describe("b_zero_points", options.b_zero_points, out.mutable_b_zero_points(),
                  &v1::MatMulRequest::mutable_b_zero_points_tensor);
}

absl::Status DescribeQuantization(const Quantization& quantization, Binder& binder,
                                  v1::Quantization& out) {
  if (quantization.scales_operand || quantization.zero_points_operand) {
    return Invalid("the quantization names operands, which only the engine takes; give it lists");
  }
  out = wire::ToProto(quantization);
  TW_RETURN_IF_ERROR(MoveIfLong("scales", out.mutable_scales(), out,
                                &v1::Quantization::mutable_scales_tensor, binder));
  return MoveIfLong("zero_points", out.mutable_zero_points(), out,
                    &v1::Quantization::mutable_zero_points_tensor, binder);
}

absl::Status RefuseZeroPoints(const ProductOptions& options) {
  if (options.a_zero_points.empty() && options.b_zero_points.empty()) return absl::OkStatus();
  return Invalid("this op takes no a_zero_points or b_zero_points");
}

}  // namespace tilewire::internal
