#include "tilewire/engine/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

namespace tilewire {
namespace {

constexpr std::array kNames = {"float32", "float64", "float16", "bfloat16", "int8",  "uint8",
                               "int16",   "uint16",  "int32",   "uint32",   "int64", "uint64",
                               "bool",    "q8_0",    "q4_0",    "q4_k",     "q5_k",  "q6_k"};

}  // namespace

const char* Name(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

std::optional<DType> ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

DType PromoteFloats(DType a, DType b) {
  if (a == b) return a;
  return a == DType::kFloat64 || b == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

IntegerRange RangeOf(DType dtype) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const bool is_signed = dtype == DType::kInt8 || dtype == DType::kInt16 ||
                         dtype == DType::kInt32 || dtype == DType::kInt64;
  const int64_t signed_max = kMax >> (64 - 8 * SizeOf(dtype));
  if (is_signed) return {-signed_max - 1, signed_max};
  return {0, signed_max == kMax ? kMax : 2 * signed_max + 1};
}

}  // namespace tilewire
