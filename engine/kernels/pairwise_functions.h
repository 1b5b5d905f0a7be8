// The functions of two elements of one type. Each is an op, and has its formula in
// generic/pairwise.cc.
#pragma once

#include <cstdint>

#include "tilewire/engine/output/op_name.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// The comparisons come first, and then the functions that take no floats.
enum class PairwiseFunction : uint8_t {
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kShiftLeft,
  kShiftRight,
  kTruncateDivide,
  kRemainder,
  kFmod,
  kMaximum,
  kMinimum,
  kPower,
  kPrelu,
};

// In the same order.
inline constexpr OpName kPairwiseNames[] = {
    {"equal", "Whether a == b, as bool."},
    {"not_equal", "Whether a != b, as bool."},
    {"less", "Whether a < b, as bool."},
    {"less_equal", "Whether a <= b, as bool."},
    {"greater", "Whether a > b, as bool."},
    {"greater_equal", "Whether a >= b, as bool."},
    {"bitwise_and", "a AND b, on the bits of integers or on bool."},
    {"bitwise_or", "a OR b, on the bits of integers or on bool."},
    {"bitwise_xor", "a XOR b, on the bits of integers or on bool."},
    {"shift_left", "The integer a, shifted left by b bits. A negative b shifts all bits out."},
    {"shift_right", "The integer a, shifted right by b bits, which keeps its sign."},
    {"truncate_divide", "The integer a / b, rounded towards zero. A b of 0 fails the run."},
    {"remainder", "The remainder of a / b with the sign of b. An integer b of 0 fails the run."},
    {"fmod", "The remainder of a / b with the sign of a. An integer b of 0 fails the run."},
    {"maximum", "The larger of a and b. NaN comes through, and +0 is above -0."},
    {"minimum", "The smaller of a and b. NaN comes through, and -0 is below +0."},
    {"power", "a to the power of b. Integers wrap, and their fractions round towards zero."},
    {"prelu", "a * b where a is below 0, and a elsewhere."},
};

constexpr bool IsComparison(PairwiseFunction function) {
  return function <= PairwiseFunction::kGreaterEqual;
}

// Every function takes integers.
constexpr bool Takes(PairwiseFunction function, DType dtype) {
  using enum PairwiseFunction;
  if (dtype == DType::kBool) return function <= kBitwiseXor;
  return IsFloat(dtype) ? IsComparison(function) || function > kTruncateDivide : IsInteger(dtype);
}

}  // namespace tilewire
