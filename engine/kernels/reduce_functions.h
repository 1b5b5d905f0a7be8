// The reductions. Each is an op, and has its kernel in generic/reduce_row.cc.
#pragma once

#include <cstdint>

#include "tilewire/engine/output/op_name.h"

namespace tilewire {

enum class ReduceFunction : uint8_t { kMax, kMin, kSum, kMean, kProduct };

// In the same order.
inline constexpr OpName kReduceNames[] = {
    {"reduce_max",
     "The largest element along `axes`, or along all if that is empty. NaN comes through, +0 is "
     "above -0, and no elements give minus infinity or the least integer."},
    {"reduce_min",
     "The smallest element along `axes`, or along all if that is empty. NaN comes through, -0 is "
     "below +0, and no elements give infinity or the greatest integer."},
    {"reduce_sum", "The sum along `axes`, or along all if that is empty. Integers wrap."},
    {"reduce_mean",
     "The mean along `axes`, or along all if that is empty. Integers are summed in 64 bits, and "
     "round towards zero."},
    {"reduce_prod", "The product along `axes`, or along all if that is empty. Integers wrap."},
};

}  // namespace tilewire
