// Element types and their sizes. Kernels include this, so it stays free of other libraries.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilewire {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kBool,
  kQ8_0,
  kQ4_0,
  kQ4_K,
  kQ5_K,
  kQ6_K,
};

inline constexpr int kDTypeCount = static_cast<int>(DType::kQ6_K) + 1;

// Values in one block of Q8_0 or Q4_0, and in one of the K-quants.
inline constexpr int64_t kBlockValues = 32;
inline constexpr int64_t kKQuantValues = 256;

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBFloat16; }
constexpr bool IsInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
constexpr bool IsByteInteger(DType dtype) {
  return dtype == DType::kInt8 || dtype == DType::kUInt8;
}
constexpr bool IsBlockFormat(DType dtype) { return dtype >= DType::kQ8_0; }
constexpr bool IsKQuant(DType dtype) { return dtype >= DType::kQ4_K; }

// Values in one block. Any other type counts as having blocks of one.
constexpr int64_t BlockValues(DType dtype) {
  if (IsKQuant(dtype)) return kKQuantValues;
  return IsBlockFormat(dtype) ? kBlockValues : 1;
}

// Bytes in one element, or in one block of a block format.
constexpr int64_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kInt8:
    case DType::kUInt8:
    case DType::kBool:
      return 1;
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kInt16:
    case DType::kUInt16:
      return 2;
    case DType::kFloat32:
    case DType::kInt32:
    case DType::kUInt32:
      return 4;
    case DType::kFloat64:
    case DType::kInt64:
    case DType::kUInt64:
      return 8;
    case DType::kQ8_0:
      return 34;
    case DType::kQ4_0:
      return 18;
    case DType::kQ4_K:
      return 144;
    case DType::kQ5_K:
      return 176;
    case DType::kQ6_K:
      return 210;
  }
  return 0;
}

// Bytes in `count` elements, which are whole blocks for a block format.
constexpr int64_t BytesOf(DType dtype, int64_t count) {
  return (IsBlockFormat(dtype) ? count / BlockValues(dtype) : count) * SizeOf(dtype);
}

// NumPy's name ("float32", "uint8"), or "bfloat16", or GGUF's in lower case ("q4_k").
const char* Name(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

// The float type that holds both float types, as in NumPy. float16 and bfloat16 meet in float32.
DType PromoteFloats(DType a, DType b);

struct IntegerRange {
  int64_t min;
  int64_t max;
};

// The values of an integer type, cut off at the largest int64.
IntegerRange RangeOf(DType dtype);

}  // namespace tilewire
