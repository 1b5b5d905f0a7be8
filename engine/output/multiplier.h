// Converts real scales to the fixed-point multipliers that integer requantization uses.
#pragma once

#include <cstdint>

namespace tilewire {

// The scale multiplier * 2^(exponent - 31).
struct FixedPointScale {
  int32_t multiplier = 0;
  int32_t exponent = 0;
};

// Scales must stay below this.
inline constexpr double kMaxScale = 1 << 30;

// Splits a scale in [0, kMaxScale) as gemmlowp and TFLite do.
FixedPointScale ToFixedPoint(double scale);

}  // namespace tilewire
