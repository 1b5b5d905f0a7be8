#include "tilewire/engine/gemm/zero_points.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// What either 8-bit type can hold. Planning must know how far sums can reach.
constexpr IntegerRange kOperandRange = {INT8_MIN, UINT8_MAX};

int64_t Reach(DType dtype, int64_t low, int64_t high) {
  return std::max(RangeOf(dtype).max - low, high - RangeOf(dtype).min);
}

absl::Status NotFor(const char* field, DType dtype) {
  return Invalid(field, " is for 8-bit integers, but the operand is ", Name(dtype));
}

absl::Status WrongLength(const char* field, int64_t count, int64_t lines) {
  return Invalid(field, " has ", count, " entries, but needs 1 or ", lines);
}

// The low 32 bits of f(0) to f(count - 1).
template <typename F>
const int32_t* Tabulate(int32_t*& scratch, int64_t count, int64_t padding, F f) {
  int32_t* list = std::exchange(scratch, scratch + count + padding);
  for (int64_t i = 0; i < count; ++i) list[i] = static_cast<int32_t>(f(i));
  return list;
}

}  // namespace

absl::StatusOr<ZeroPoints> ZeroPoints::Make(const char* field, absl::Span<const int32_t> given,
                                            DType dtype, int64_t lines) {
  ZeroPoints points;
  if (!IsByteInteger(dtype)) {
    if (std::ranges::all_of(given, [](int32_t value) { return value == 0; })) return points;
    return NotFor(field, dtype);
  }
  const int64_t count = std::ssize(given);
  if (count > 1 && count != lines) return WrongLength(field, count, lines);
  const auto [low, high] =
      given.empty() ? std::ranges::min_max_result{0, 0} : std::ranges::minmax(given);
  points.values_.assign(given.begin(),
                        low == high && !given.empty() ? given.begin() + 1 : given.end());
  points.dtype_ = dtype;
  points.count_ = std::ssize(points.values_);
  points.reach_ = Reach(dtype, low, high);
  return points;
}

absl::StatusOr<ZeroPoints> ZeroPoints::Make(const char* field, const std::vector<int32_t>& given,
                                            std::optional<int> operand,
                                            absl::Span<const TensorSpec> operands, DType dtype,
                                            int64_t lines) {
  if (!operand.has_value()) return Make(field, given, dtype, lines);
  if (!IsByteInteger(dtype)) return NotFor(field, dtype);
  TW_ASSIGN_OR_RETURN(NumberList list, NumberList::Make(field, given, operand, operands));
  if (list.size() != 1 && list.size() != lines) return WrongLength(field, list.size(), lines);
  ZeroPoints points;
  points.field_ = field;
  points.count_ = list.size();
  points.list_ = std::make_shared<const NumberList>(std::move(list));
  points.dtype_ = dtype;
  points.reach_ = Reach(dtype, kOperandRange.min, kOperandRange.max);
  return points;
}

absl::StatusOr<ZeroPoints> ZeroPoints::Bind(absl::Span<const Operand> operands,
                                            int32_t* scratch) const {
  const auto store = [&](int64_t index, double entry, double /*unused*/) {
    const int32_t value = scratch[index] = static_cast<int32_t>(entry);
    if (value >= kOperandRange.min && value <= kOperandRange.max) return absl::OkStatus();
    return Invalid(field_, " holds ", value, ", but as a tensor its entries must be from ",
                   kOperandRange.min, " to ", kOperandRange.max);
  };
  TW_RETURN_IF_ERROR(ForEachEntry(*list_, {}, count_, operands, store));
  ZeroPoints bound = *this;
  bound.bound_ = scratch;
  return bound;
}

void ZeroPoints::Flip(uint8_t flip) { shift_ = dtype_ == DType::kInt8 ? flip : -flip; }

std::string ZeroPoints::Fingerprint() const { return zero() ? "" : absl::StrJoin(values_, ","); }

int64_t SumBound(const ZeroPoints& left, const ZeroPoints& right, int64_t depth) {
  return SaturatingProduct(depth, SaturatingProduct(left.reach(), right.reach()));
}

void SetCorrections(const ZeroPoints& left, const ZeroPoints& right, const OperandSums& sums,
                    int64_t rows, int64_t columns, int32_t* scratch, BlockOutput& output) {
  const auto minus_za = [&](int64_t r) {
    return -static_cast<uint32_t>(left[output.list_row + r]);
  };
  const auto minus_zb = [&](int64_t c) {
    return -static_cast<uint32_t>(right[output.list_column + c]);
  };
  // One zero point for all lines goes into the other list, and saves the kernel a multiplication.
  if (!right.zero()) {
    const uint32_t factor = right.uniform() ? minus_zb(0) : 1;
    output.corrections[0] = {
        Tabulate(scratch, rows, 0, [&](int64_t r) { return factor * sums.rows[r]; }),
        right.uniform() ? nullptr : Tabulate(scratch, columns, kListPadding, minus_zb)};
  }
  if (!left.zero()) {
    const uint32_t factor = left.uniform() ? minus_za(0) : 1;
    const auto depth = static_cast<uint32_t>(sums.depth);
    output.corrections[1] = {left.uniform() ? nullptr : Tabulate(scratch, rows, 0, minus_za),
                             Tabulate(scratch, columns, kListPadding, [&](int64_t c) {
                               return factor * (sums.columns[c] + depth * minus_zb(c));
                             })};
  }
}

}  // namespace tilewire
