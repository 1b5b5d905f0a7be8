// The functions of one element. Each is an op, and has its formula in generic/unary.cc.
#pragma once

#include <cstdint>

#include "tilewire/engine/output/op_name.h"

namespace tilewire {

enum class UnaryFunction : uint8_t {
  kAbs,
  kAcos,
  kAcosh,
  kAsin,
  kAsinh,
  kAtan,
  kAtanh,
  kCeil,
  kCos,
  kCosh,
  kErf,
  kExp,
  kExpm1,
  kFloor,
  kLog,
  kLog1p,
  kNegative,
  kRound,
  kSign,
  kSin,
  kSinh,
  kSoftplus,
  kSqrt,
  kTan,
};

// In the same order.
inline constexpr OpName kUnaryNames[] = {
    {"abs", "The magnitude of each float or integer."},
    {"acos", "The inverse cosine of each float."},
    {"acosh", "The inverse hyperbolic cosine of each float."},
    {"asin", "The inverse sine of each float."},
    {"asinh", "The inverse hyperbolic sine of each float."},
    {"atan", "The inverse tangent of each float."},
    {"atanh", "The inverse hyperbolic tangent of each float."},
    {"ceil", "Each float, rounded up."},
    {"cos", "The cosine of each float."},
    {"cosh", "The hyperbolic cosine of each float."},
    {"erf", "The error function of each float."},
    {"exp", "e to the power of each float."},
    {"expm1", "exp(x) - 1 for each float, accurate near 0."},
    {"floor", "Each float, rounded down."},
    {"log", "The natural logarithm of each float."},
    {"log1p", "log(1 + x) for each float, accurate near 0."},
    {"negative", "Each float or integer with the other sign."},
    {"round", "Each float, rounded to the nearest integer, with ties to even."},
    {"sign", "-1, 0 or 1 for each float or integer. NaN comes through."},
    {"sin", "The sine of each float."},
    {"sinh", "The hyperbolic sine of each float."},
    {"softplus", "log(1 + exp(x)) for each float."},
    {"sqrt", "The square root of each float."},
    {"tan", "The tangent of each float."},
};

constexpr bool TakesIntegers(UnaryFunction function) {
  using enum UnaryFunction;
  return function == kAbs || function == kNegative || function == kSign;
}

}  // namespace tilewire
