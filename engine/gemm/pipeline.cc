#include "tilewire/engine/gemm/pipeline.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <variant>

#include "tilewire/engine/output/fixed_point_tanh.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr IntegerRange kInt32Range = {INT32_MIN, INT32_MAX};

uint64_t IntegerBits(int64_t value) { return static_cast<uint32_t>(value); }
int32_t FloatBits(double value) { return std::bit_cast<int32_t>(static_cast<float>(value)); }

// The float nearest to `bound` that is no further from zero, so that int32 holds it.
uint64_t InwardFloatBits(int64_t bound) {
  auto value = static_cast<float>(bound);
  if (std::abs(static_cast<int64_t>(value)) > std::abs(bound)) value = std::nextafter(value, 0.0F);
  return std::bit_cast<uint32_t>(value);
}

class Lowering {
 public:
  Lowering(absl::Span<const TensorSpec> operands, const PipelineSite& site)
      : operands_(operands), site_(site), values_(site.sums) {
    pipeline_.sums = site.sums;
    pipeline_.dtype = site.dtype;
  }

  absl::Status Add(const Stage& stage) {
    if (cast_) return Invalid("no stage may follow a cast");
    return std::visit([&](const auto& which) { return Lower(which); }, stage);
  }

  absl::StatusOr<Pipeline> Finish() && {
    if (!integers()) return std::move(pipeline_);
    const IntegerRange range = RangeOf(pipeline_.dtype);
    if (zero_point_ < range.min || zero_point_ > range.max) {
      return Invalid("the output zero_point ", zero_point_, " is outside ", Name(pipeline_.dtype));
    }
    if (pipeline_.dtype != DType::kInt32 && !truncate_) ClampIntegers(range);
    return std::move(pipeline_);
  }

 private:
  struct ListAxis {
    Along along;
    int64_t length;
  };

  bool integers() const { return values_ == DType::kInt32; }

  absl::Status NeedFloats() const {
    if (!integers()) return absl::OkStatus();
    return Invalid("needs floats, but the values are integers here; dequantize them first");
  }

  absl::Status NeedIntegers() const {
    if (integers()) return absl::OkStatus();
    return Invalid("needs integers, but the values are ", Name(values_), " here");
  }

  uint64_t RealBits(double value) const {
    return values_ == DType::kFloat64 ? std::bit_cast<uint64_t>(value)
                                      : IntegerBits(FloatBits(value));
  }

  KernelStage& Push(StageKind kind, Along along = Along::kNothing) {
    bounds_.reset();
    return pipeline_.stages.emplace_back(KernelStage{.kind = kind, .along = along});
  }

  absl::StatusOr<ListAxis> ResolveListAxis(std::optional<int> axis) const {
    if (!axis) axis = site_.default_axis;
    if (!axis) return ListAxis{Along::kNothing, 1};
    TW_ASSIGN_OR_RETURN(const int resolved,
                        ResolveAxis(*axis, static_cast<int>(site_.shape.size())));
    if (resolved == site_.row_axis) return ListAxis{Along::kRows, site_.shape[resolved]};
    if (resolved == site_.column_axis) return ListAxis{Along::kColumns, site_.shape[resolved]};
    return Invalid("axis ", *axis, " of the result ", ToString(site_.shape),
                   " is not its rows, columns or channels");
  }

  static absl::Status CheckLength(const char* field, int64_t count, const ListAxis& axis) {
    if (count == 1 || count == axis.length) return absl::OkStatus();
    return Invalid(field, " has ", count, " entries, but needs 1 or one for each of the ",
                   axis.length, " on its axis");
  }

  // A list of one entry, or of one for each index of the axis.
  template <typename T>
  absl::StatusOr<NumberList> ListOf(const char* field, const std::vector<T>& given,
                                    std::optional<int> operand, const ListAxis& axis) const {
    TW_ASSIGN_OR_RETURN(NumberList list, NumberList::Make(field, given, operand, operands_));
    TW_RETURN_IF_ERROR(CheckLength(field, list.size(), axis));
    return list;
  }

  absl::Status PushWithLists(StageKind kind, const ListAxis& axis, StageLists lists) {
    const bool varies = lists.first.size() != 1 || lists.second.size() > 1;
    lists.length = varies ? axis.length : 1;
    KernelStage& lowered = Push(kind, varies ? axis.along : Along::kNothing);
    if (!lists.reads_operands()) {
      return lists.Fill({}, pipeline_.lists.emplace_back(lists.count() * lists.stride()).data(),
                        lowered);
    }
    pipeline_.operand_lists.emplace_back(static_cast<int>(pipeline_.stages.size()) - 1,
                                         std::move(lists));
    return absl::OkStatus();
  }

  absl::StatusOr<TensorSpec> OperandAt(int index, DType as) const {
    if (index < 0 || std::cmp_greater_equal(index, operands_.size())) {
      return Invalid("operand ", index, " does not exist");
    }
    const TensorSpec& spec = operands_[index];
    TW_RETURN_IF_ERROR(CheckSpec(spec));
    if (as == DType::kBool) {
      if (spec.dtype == as) return spec;
      return Invalid("is ", Name(spec.dtype), ", but must be bool");
    }
    if (IsBlockFormat(spec.dtype) || spec.dtype == DType::kBool ||
        (integers() && IsFloat(spec.dtype))) {
      return Invalid("the values are ", Name(spec.dtype), ", but the sums are ", Name(values_),
                     "; cast them to ", Name(values_));
    }
    return spec;
  }

  // The last stage rounds and adds zero_point_; its results are to lie within `bounds`.
  void BoundLastStage(IntegerRange bounds) {
    KernelStage& lowered = pipeline_.stages.back();
    const auto encode = lowered.kind == StageKind::kRequantizeFixed ? IntegerBits : InwardFloatBits;
    lowered.numbers[0] = encode(std::max<int64_t>(bounds.min - zero_point_, INT32_MIN));
    lowered.numbers[1] = encode(std::min<int64_t>(bounds.max - zero_point_, INT32_MAX));
    lowered.numbers[2] = IntegerBits(zero_point_);
    bounds_ = bounds;
  }

  void Rescaled(int32_t zero_point) {
    zero_point_ = zero_point;
    rescaled_ = true;
    values_ = pipeline_.dtype = DType::kInt32;
  }

  // A stage that rounds has to clamp anyway, so it takes over the bounds that a float holds
  // exactly.
  void ClampIntegers(IntegerRange range) {
    const auto exact = [&](int64_t bound) {
      return bound == INT32_MIN || bound == INT32_MAX || std::abs(bound - zero_point_) <= 1 << 24;
    };
    if (bounds_ && exact(range.min) && exact(range.max)) {
      return BoundLastStage({std::clamp(bounds_->min, range.min, range.max),
                             std::clamp(bounds_->max, range.min, range.max)});
    }
    KernelStage& lowered = Push(StageKind::kClampIntegers);
    lowered.numbers[0] = IntegerBits(range.min);
    lowered.numbers[1] = IntegerBits(range.max);
  }

  // Requantizing keeps order and takes 0 to the zero point, so its bounds can do a ReLU's work.
  bool TakeBackRelu() {
    if (pipeline_.stages.empty()) return false;
    const KernelStage& last = pipeline_.stages.back();
    const bool relu = last.kind == StageKind::kClampIntegers && last.numbers[0] == IntegerBits(0) &&
                      last.numbers[1] == IntegerBits(INT32_MAX);
    if (relu) pipeline_.stages.pop_back();
    return relu;
  }

  absl::Status Lower(const ScaleStage& stage) {
    TW_RETURN_IF_ERROR(NeedFloats());
    Push(StageKind::kScale).numbers[0] = RealBits(stage.alpha);
    return absl::OkStatus();
  }

  absl::Status Lower(const BiasStage& stage) {
    TW_ASSIGN_OR_RETURN(TensorSpec spec, OperandAt(stage.operand, values_));
    TW_ASSIGN_OR_RETURN(ListAxis axis, ResolveListAxis(stage.axis));
    if (spec.rank() > 1) return Invalid("is ", ToString(spec.shape()), ", but must be a vector");
    TW_RETURN_IF_ERROR(CheckLength("it", spec.view.size(), axis));
    if (spec.view.size() == 1) axis = {Along::kNothing, kListPadding};
    TW_ASSIGN_OR_RETURN(spec.view, spec.view.Expand({axis.length}));
    pipeline_.biases.push_back(
        {static_cast<int>(pipeline_.stages.size()), stage.operand, std::move(spec), values_});
    Push(integers() ? StageKind::kAddChecked : StageKind::kAddFloats, axis.along);
    return absl::OkStatus();
  }

  // Pushes a stage whose tensors are the next that are added.
  KernelStage& PushWithTensors(StageKind kind) {
    KernelStage& lowered = Push(kind);
    lowered.tensor = static_cast<uint8_t>(pipeline_.tensors.size());
    return lowered;
  }

  absl::Status AddTensor(int operand, DType as) {
    TW_RETURN_IF_ERROR(NeedFloats());
    TW_ASSIGN_OR_RETURN(TensorSpec spec, OperandAt(operand, as));
    absl::StatusOr<View> view = spec.view.Expand(site_.shape);
    if (!view.ok()) {
      return Invalid(ToString(spec.shape()), " does not broadcast to the result's ",
                     ToString(site_.shape));
    }
    spec.view = *std::move(view);
    pipeline_.tensors.push_back(
        {static_cast<int>(pipeline_.stages.size()) - 1, operand, std::move(spec), as});
    return absl::OkStatus();
  }

  absl::Status Lower(const AddStage& stage) {
    PushWithTensors(StageKind::kAddTensor).numbers[0] = RealBits(stage.beta);
    return AddTensor(stage.operand, values_);
  }

  absl::Status Lower(const MultiplyStage& stage) {
    PushWithTensors(StageKind::kMultiplyTensor);
    return AddTensor(stage.operand, values_);
  }

  absl::Status Lower(const WhereStage& stage) {
    PushWithTensors(StageKind::kWhere).numbers[0] = stage.invert ? 0 : 1;
    TW_RETURN_IF_ERROR(Annotate(AddTensor(stage.condition, DType::kBool), "condition"));
    return Annotate(AddTensor(stage.otherwise, values_), "otherwise");
  }

  absl::Status Lower(const ActivateStage& stage) {
    if (integers() && (stage.function != Activation::kRelu || rescaled_)) {
      return Invalid(Name(stage.function),
                     " cannot be applied to these integers: only relu can, before they are "
                     "requantized; give other bounds as min and max");
    }
    if (stage.function == Activation::kRelu) return Lower(ClampStage{0, kInfinity});
    if (stage.function == Activation::kRelu6) return Lower(ClampStage{0, 6});
    KernelStage& lowered = Push(StageKind::kActivate);
    lowered.function = stage.function;
    lowered.numbers[0] = RealBits(stage.slope);
    return absl::OkStatus();
  }

  absl::Status Lower(const ClampStage& stage) {
    const double low = integers() ? std::ceil(stage.low) : stage.low;
    const double high = integers() ? std::floor(stage.high) : stage.high;
    if (!(low <= high)) return Invalid("no value lies from ", stage.low, " to ", stage.high);
    if (integers()) {
      const auto bound = [](double x) {
        return static_cast<int64_t>(std::clamp<double>(x, INT32_MIN, INT32_MAX));
      };
      ClampIntegers({bound(low), bound(high)});
    } else {
      KernelStage& lowered = Push(StageKind::kClampFloats);
      lowered.numbers[0] = RealBits(low);
      lowered.numbers[1] = RealBits(high);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<StageLists> ListsOf(const RequantizeStage& stage, const ListAxis& axis) const {
    const bool is_float = stage.rounding == Rounding::kFloat;
    StageLists lists{.rounding = stage.rounding};
    if (stage.multipliers.empty() && stage.exponents.empty() && !stage.multipliers_operand &&
        !stage.exponents_operand) {
      lists.form = is_float ? StageLists::Form::kFloatRequantize : StageLists::Form::kFixedScales;
      TW_ASSIGN_OR_RETURN(lists.first, ListOf("scales", stage.scales, stage.scales_operand, axis));
      return lists;
    }
    if (!stage.scales.empty() || stage.scales_operand) {
      return Invalid("give scales or multipliers, not both");
    }
    if (is_float) {
      return Invalid("multipliers need the double or single rounding; float rounding takes scales");
    }
    lists.form = StageLists::Form::kFixedParts;
    TW_ASSIGN_OR_RETURN(lists.first,
                        ListOf("multipliers", stage.multipliers, stage.multipliers_operand, axis));
    TW_ASSIGN_OR_RETURN(lists.second, NumberList::Make("exponents", stage.exponents,
                                                       stage.exponents_operand, operands_));
    if (lists.first.size() != lists.second.size() && !lists.reads_operands()) {
      return Invalid("there are ", lists.first.size(), " multipliers but ", lists.second.size(),
                     " exponents");
    }
    TW_RETURN_IF_ERROR(CheckLength("exponents", lists.second.size(), axis));
    return lists;
  }

  absl::Status Lower(const RequantizeStage& stage) {
    TW_RETURN_IF_ERROR(NeedIntegers());
    TW_ASSIGN_OR_RETURN(const ListAxis axis, ResolveListAxis(stage.axis));
    TW_ASSIGN_OR_RETURN(StageLists lists, ListsOf(stage, axis));
    const bool relu = TakeBackRelu();
    const StageKind kind = stage.rounding == Rounding::kFloat ? StageKind::kRequantizeFloat
                                                              : StageKind::kRequantizeFixed;
    TW_RETURN_IF_ERROR(PushWithLists(kind, axis, std::move(lists)));
    Rescaled(stage.zero_point);
    BoundLastStage({relu ? stage.zero_point : kInt32Range.min, kInt32Range.max});
    return absl::OkStatus();
  }

  absl::Status Lower(const IntegerScaleStage& stage) {
    TW_RETURN_IF_ERROR(NeedIntegers());
    TW_ASSIGN_OR_RETURN(const ListAxis axis, ResolveListAxis(stage.axis));
    StageLists lists{.form = StageLists::Form::kIntegerScale};
    if (!stage.offsets.empty() || stage.offsets_operand) {
      TW_ASSIGN_OR_RETURN(lists.second,
                          ListOf("offsets", stage.offsets, stage.offsets_operand, axis));
    }
    TW_ASSIGN_OR_RETURN(lists.first,
                        ListOf("multipliers", stage.multipliers, stage.multipliers_operand, axis));
    if (stage.shift < 0 || stage.shift > 31) {
      return Invalid("shift ", stage.shift, " is outside 0 to 31");
    }
    TW_RETURN_IF_ERROR(PushWithLists(StageKind::kIntegerScale, axis, std::move(lists)));
    pipeline_.stages.back().numbers[0] = stage.shift;
    Rescaled(0);
    return absl::OkStatus();
  }

  absl::Status Lower(const FixedPointTanhStage& stage) {
    TW_RETURN_IF_ERROR(NeedIntegers());
    if (stage.amplitude < 1 || stage.amplitude > kMaxTanhAmplitude) {
      return Invalid("amplitude ", stage.amplitude, " is outside 1 to ", kMaxTanhAmplitude);
    }
    if (std::abs(int64_t{stage.zero}) + stage.amplitude > INT32_MAX) {
      return Invalid("zero ", stage.zero, " with amplitude ", stage.amplitude, " leaves int32");
    }
    KernelStage& lowered = Push(StageKind::kFixedPointTanh);
    lowered.numbers[0] = IntegerBits(stage.zero);
    lowered.numbers[1] = IntegerBits(stage.amplitude);
    return absl::OkStatus();
  }

  absl::Status Lower(const DequantizeStage& stage) {
    TW_RETURN_IF_ERROR(NeedIntegers());
    TW_ASSIGN_OR_RETURN(const ListAxis axis, ResolveListAxis(stage.axis));
    StageLists lists;
    TW_ASSIGN_OR_RETURN(lists.first, ListOf("scales", stage.scales, stage.scales_operand, axis));
    TW_RETURN_IF_ERROR(PushWithLists(StageKind::kDequantize, axis, std::move(lists)));
    values_ = pipeline_.dtype = DType::kFloat32;
    return absl::OkStatus();
  }

  absl::Status Lower(const QuantizeStage& stage) {
    if (values_ != DType::kFloat32) {
      return Invalid("needs float32, but the values are ", Name(values_), " here");
    }
    TW_RETURN_IF_ERROR(PushWithLists(StageKind::kQuantize, {Along::kNothing, 1},
                                     {.first = NumberList({stage.scale})}));
    if (static_cast<float>(stage.scale) == 0) {
      return Invalid("scale ", stage.scale, " must be positive");
    }
    Rescaled(stage.zero_point);
    BoundLastStage(kInt32Range);
    return absl::OkStatus();
  }

  absl::Status Lower(const CastStage& stage) {
    const DType to = stage.dtype;
    if (integers() && !IsByteInteger(to) && to != DType::kInt16 && to != DType::kInt32) {
      return Invalid("integers become int32, int16, int8 or uint8, not ", Name(to),
                     IsFloat(to) ? "; dequantize them first" : "");
    }
    if (!integers() && !IsFloat(to)) {
      return Invalid("floats become floats, not ", Name(to), "; quantize them first");
    }
    if (!integers() && stage.truncate) return Invalid("only integers can be truncated");
    pipeline_.dtype = to;
    truncate_ = stage.truncate;
    cast_ = true;
    return absl::OkStatus();
  }

  absl::Span<const TensorSpec> operands_;
  const PipelineSite& site_;
  Pipeline pipeline_;
  DType values_;  // What the tile holds after the stages so far.
  int64_t zero_point_ = 0;
  std::optional<IntegerRange> bounds_;  // Set while the last stage is one that rounds.
  bool rescaled_ = false;
  bool cast_ = false;
  bool truncate_ = false;
};

}  // namespace

bool Pipeline::HasListsAlong(Along along) const {
  return std::ranges::any_of(stages,
                             [&](const KernelStage& lowered) { return lowered.along == along; });
}

absl::StatusOr<Pipeline> PlanPipeline(absl::Span<const Stage> stages,
                                      absl::Span<const TensorSpec> operands,
                                      const PipelineSite& site) {
  if (stages.size() > kMaxStages) {
    return Invalid("there are ", stages.size(), " stages, and the most is ", kMaxStages);
  }
  Lowering lowering(operands, site);
  for (size_t i = 0; i < stages.size(); ++i) {
    if (const absl::Status status = lowering.Add(stages[i]); !status.ok()) {
      return Annotate(status, absl::StrCat(Name(stages[i]), " (stages[", i, "])"));
    }
  }
  return std::move(lowering).Finish();
}

}  // namespace tilewire
