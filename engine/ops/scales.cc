#include "tilewire/engine/ops/scales.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status CheckValues(const char* name, const Quantization& quantization, DType dtype,
                         ScaleUse use) {
  if (quantization.scales.empty()) return Invalid(name, ".scales is empty");
  const bool divides = use == ScaleUse::kQuantize;
  for (const double scale : quantization.scales) {
    if (!(scale >= 0 && scale <= std::numeric_limits<float>::max()) ||
        (divides && static_cast<float>(scale) == 0)) {
      return Invalid(name, ".scales has ", scale, " but, as float32, each must be finite and ",
                     divides ? "positive" : "not negative");
    }
  }
  const IntegerRange range = RangeOf(dtype);
  for (const int32_t zero_point : quantization.zero_points) {
    if (zero_point < range.min || zero_point > range.max) {
      return Invalid(name, ".zero_points has ", zero_point, ", which does not fit ", Name(dtype));
    }
  }
  return absl::OkStatus();
}

// `list` has no entry, one, or `count`.
template <typename To, typename From>
std::vector<To> Stretch(const std::vector<From>& list, size_t count) {
  std::vector<To> stretched(count);
  for (size_t i = 0; i < count && !list.empty(); ++i) {
    stretched[i] = static_cast<To>(list[list.size() == 1 ? 0 : i]);
  }
  return stretched;
}

}  // namespace

absl::StatusOr<Scales> ResolveScales(const char* name, const Quantization& quantization,
                                     DType dtype, DimSpan shape, ScaleUse use) {
  TW_RETURN_IF_ERROR(CheckValues(name, quantization, dtype, use));
  const size_t count = std::max(quantization.scales.size(), quantization.zero_points.size());
  Scales resolved;
  if (count > 1) {
    const int rank = static_cast<int>(shape.size());
    TW_ASSIGN_OR_RETURN(const int axis,
                        Annotate(ResolveAxis(quantization.axis.value_or(-1), rank), name));
    for (const auto& [list, size] :
         {std::pair(".scales", std::ssize(quantization.scales)),
          std::pair(".zero_points", std::ssize(quantization.zero_points))}) {
      if (size > 1 && size != shape[axis]) {
        return Invalid(name, list, " has ", size, " entries but axis ", axis, " of ",
                       ToString(shape), " has ", shape[axis]);
      }
    }
    resolved.axis = axis;
  }
  resolved.scales = Stretch<float>(quantization.scales, count);
  resolved.zero_points = Stretch<int32_t>(quantization.zero_points, count);
  return resolved;
}

absl::StatusOr<Scales> ResolveOneScale(const char* name, const Quantization& quantization,
                                       DType dtype, ScaleUse use) {
  if (quantization.scales.size() > 1 || quantization.zero_points.size() > 1) {
    return Invalid(name, " has ", quantization.scales.size(), " scales and ",
                   quantization.zero_points.size(), " zero_points, but may have only one of each");
  }
  return ResolveScales(name, quantization, dtype, {}, use);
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
