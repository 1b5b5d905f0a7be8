#include "tilewire/engine/ops/common/scales.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {

absl::StatusOr<Scales> Scales::Make(const char* name, const Quantization& quantization,
                                    absl::Span<const TensorSpec> operands, DType dtype,
                                    ScaleUse use) {
  if (!quantization.has_scales()) return Invalid(name, ".scales is empty");
  Scales made;
  made.name_ = name;
  made.dtype_ = dtype;
  made.range_ = RangeOf(dtype);
  made.use_ = use;
  TW_ASSIGN_OR_RETURN(made.scales_, NumberList::Make("scales", quantization.scales,
                                                     quantization.scales_operand, operands));
  TW_ASSIGN_OR_RETURN(made.zero_points_,
                      NumberList::Make("zero_points", quantization.zero_points,
                                       quantization.zero_points_operand, operands));
  const TensorSpec& x = operands[0];
  for (const auto& [field, list] :
       {std::pair(".scales", &made.scales_), std::pair(".zero_points", &made.zero_points_)}) {
    if (!list->is_given() || list->size() == 1) continue;
    TW_ASSIGN_OR_RETURN(const int axis,
                        Annotate(ResolveAxis(quantization.axis.value_or(-1), x.rank()), name));
    made.axis_ = axis;
    made.count_ = x.shape()[axis];
    if (list->size() != made.count_) {
      return Invalid(name, field, " has ", list->size(), " entries but axis ", axis, " of ",
                     ToString(x.shape()), " has ", made.count_);
    }
  }
  if (made.scales_.is_operand() || made.zero_points_.is_operand()) return made;
  TW_RETURN_IF_ERROR(ForEachEntry(
      made.scales_, made.zero_points_, made.count_, {},
      [&](int64_t, double scale, double zero_point) { return made.Check(scale, zero_point); }));
  return made;
}

absl::Status Scales::Check(double scale, double zero_point) const {
  const bool divides = use_ == ScaleUse::kQuantize;
  if (!(scale >= 0 && scale <= std::numeric_limits<float>::max()) ||
      (divides && static_cast<float>(scale) == 0)) {
    return Invalid(name_, ".scales has ", scale, " but, as float32, each must be finite and ",
                   divides ? "positive" : "not negative");
  }
  const auto point = static_cast<int32_t>(zero_point);
  if (point >= range_.min && point <= range_.max) return absl::OkStatus();
  return Invalid(name_, ".zero_points has ", point, ", which does not fit ", Name(dtype_));
}

absl::Status Scales::Write(absl::Span<const Operand> operands, float* scales,
                           int32_t* zero_points) const {
  return ForEachEntry(scales_, zero_points_, count_, operands,
                      [&](int64_t index, double scale, double zero_point) {
                        TW_RETURN_IF_ERROR(Check(scale, zero_point));
                        scales[index] = static_cast<float>(scale);
                        zero_points[index] = static_cast<int32_t>(zero_point);
                        return absl::OkStatus();
                      });
}

absl::StatusOr<OneScale> ResolveOneScale(const char* name, const Quantization& quantization,
                                         DType dtype, ScaleUse use) {
  if (quantization.scales_operand || quantization.zero_points_operand) {
    return Invalid(name, " takes numbers, not tensors");
  }
  if (quantization.scales.size() > 1 || quantization.zero_points.size() > 1) {
    return Invalid(name, " has ", quantization.scales.size(), " scales and ",
                   quantization.zero_points.size(), " zero_points, but may have only one of each");
  }
  TW_ASSIGN_OR_RETURN(const Scales scales,
                      Scales::Make(name, quantization, {TensorSpec{dtype}}, dtype, use));
  OneScale one;
  TW_RETURN_IF_ERROR(scales.Write({}, &one.scale, &one.zero_point));
  return one;
}

absl::Status CheckQuantizedOperands(absl::Span<const TensorSpec> operands,
                                    const Quantization& quantization) {
  std::vector<const char*> names = {"x"};
  if (quantization.scales_operand) names.push_back("quantization");
  if (quantization.zero_points_operand) names.push_back("quantization");
  return CheckOperands(operands, names);
}

bool TraceScales(const Quantization& quantization, RowTracer& rows) {
  return !rows.IsAxis(quantization.axis.value_or(-1)) ||
         (rows.List(quantization.scales.size(), quantization.scales_operand) &&
          rows.List(quantization.zero_points.size(), quantization.zero_points_operand));
}

ScaleReader::ScaleReader(DimSpan shape, std::optional<int> axis, DimSpan order, int64_t capacity,
                         Isa isa, ScratchLayout& scratch) {
  if (!axis.has_value()) return;
  Dims strides(shape.size());
  strides[*axis] = 1;
  const View spread = *View::Strided(shape, strides);
  for (const DType dtype : {DType::kFloat32, DType::kInt32}) {
    lists_.emplace_back(Permuted({dtype, spread}, order), dtype, capacity, isa, scratch);
  }
}

ElementScales ScaleReader::Read(const ElementScales& lists, const Cell& cell,
                                std::byte* scratch) const {
  if (lists_.empty()) return lists;
  return {.scales = As<float>(lists_[0].Read(AsBytes(lists.scales), cell, scratch)),
          .zero_points = As<int32_t>(lists_[1].Read(AsBytes(lists.zero_points), cell, scratch)),
          .per_element = true};
}

}  // namespace tilewire
