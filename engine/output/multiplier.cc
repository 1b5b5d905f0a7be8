#include "tilewire/engine/output/multiplier.h"

#include <cmath>
#include <cstdint>

namespace tilewire {

FixedPointScale ToFixedPoint(double scale) {
  int exponent = 0;
  int64_t multiplier = std::llround(std::ldexp(std::frexp(scale, &exponent), 31));
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++exponent;
  }
  if (exponent < -31) return {};
  return {static_cast<int32_t>(multiplier), exponent};
}

}  // namespace tilewire
