#include "tilewire/engine/tensor/scalar.h"

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "tilewire/engine/tensor/float16.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

static_assert(std::endian::native == std::endian::little, "Tensors are little-endian");

template <typename T>
T Load(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <typename Integer>
std::optional<uint64_t> EncodeInteger(Integer value, DType dtype) {
  const IntegerRange range = dtype == DType::kBool ? IntegerRange{0, 1} : RangeOf(dtype);
  if (std::cmp_less(value, range.min)) return std::nullopt;
  if (std::cmp_greater(value, range.max) && dtype != DType::kUInt64) return std::nullopt;
  return static_cast<uint64_t>(value) & (~uint64_t{0} >> (64 - 8 * SizeOf(dtype)));
}

std::optional<uint64_t> EncodeInteger(double value, DType dtype) {
  if (value != std::trunc(value) || value < -0x1p63 || value >= 0x1p64) return std::nullopt;
  if (value < 0) return EncodeInteger(static_cast<int64_t>(value), dtype);
  return EncodeInteger(static_cast<uint64_t>(value), dtype);
}

}  // namespace

absl::StatusOr<uint64_t> EncodeScalar(const Scalar& value, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return std::bit_cast<uint32_t>(
          std::visit([](auto v) { return static_cast<float>(v); }, value));
    case DType::kFloat64:
      return std::bit_cast<uint64_t>(ToDouble(value));
    case DType::kFloat16:
      return ToFloat16(ToDouble(value));
    case DType::kBFloat16:
      return ToBFloat16(ToDouble(value));
    default:
      break;
  }
  if (IsBlockFormat(dtype)) return Invalid(Name(dtype), " has no single elements");
  const std::optional<uint64_t> bits =
      std::visit([&](auto v) { return EncodeInteger(v, dtype); }, value);
  if (bits.has_value()) return *bits;
  return Invalid(std::visit([](auto v) { return absl::StrCat(v); }, value), " does not fit ",
                 Name(dtype));
}

Scalar DecodeScalar(const void* element, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return double{Load<float>(element)};
    case DType::kFloat64:
      return Load<double>(element);
    case DType::kFloat16:
      return double{Float16ToFloat(Load<uint16_t>(element))};
    case DType::kBFloat16:
      return double{BFloat16ToFloat(Load<uint16_t>(element))};
    case DType::kInt8:
      return int64_t{Load<int8_t>(element)};
    case DType::kInt16:
      return int64_t{Load<int16_t>(element)};
    case DType::kUInt16:
      return int64_t{Load<uint16_t>(element)};
    case DType::kInt32:
      return int64_t{Load<int32_t>(element)};
    case DType::kUInt32:
      return int64_t{Load<uint32_t>(element)};
    case DType::kInt64:
      return Load<int64_t>(element);
    case DType::kUInt64:
      return Load<uint64_t>(element);
    default:
      return int64_t{Load<uint8_t>(element)};
  }
}

double ToDouble(const Scalar& value) {
  return std::visit([](auto v) { return static_cast<double>(v); }, value);
}

}  // namespace tilewire
