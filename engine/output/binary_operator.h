// The operators of element-wise arithmetic.
#pragma once

#include <cstdint>

namespace tilewire {

enum class BinaryOperator : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

}  // namespace tilewire
