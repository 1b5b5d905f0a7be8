// The functions of one element. Each is an op, and has its formula in generic/unary.cc.
#pragma once

#include <cstdint>

#include "tilewire/engine/output/op_name.h"

namespace tilewire {

enum class UnaryFunction : uint8_t { kAbs, kErf, kExp };

// In the same order.
inline constexpr OpName kUnaryNames[] = {
    {"abs", "The magnitude of each float."},
    {"erf", "The error function of each float."},
    {"exp", "e to the power of each float."},
};

}  // namespace tilewire
