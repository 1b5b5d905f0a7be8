// Numbers here are 32-bit fixed point. "Qn" has n integer bits, and Q0 stands for 1 by its largest
// value. Every rounding is part of the result, so none may be reordered.
#include "tilewire/engine/output/fixed_point_tanh.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace tilewire {
namespace {

constexpr int64_t kOne = std::numeric_limits<int32_t>::max();

int64_t Saturate(int64_t x) { return std::clamp(x, -kOne - 1, kOne); }
int64_t Fixed(double x, int integer_bits) {
  return Saturate(std::llround(std::ldexp(x, 31 - integer_bits)));
}
// Qm times Qn is Q(m + n).
int64_t Times(int64_t a, int64_t b) { return Saturate((a * b + (1 << 30)) >> 31); }
// Ties go away from zero.
int64_t Halve(int64_t x, int times) { return (x + (1 << (times - 1)) - (x < 0 ? 1 : 0)) >> times; }

// exp(x) in Q0, for a negative x in Q4.
int64_t ExpOfNegative(int64_t x) {
  // x is a part in [-1/4, 0) less whole quarters. The part takes a Taylor series about -1/8.
  constexpr int64_t kQuarter = 1 << 25;
  constexpr int64_t kExpOfMinusEighth = 1895147668;
  constexpr int64_t kThird = 715827883;
  const int64_t part = (x & (kQuarter - 1)) - kQuarter;
  const int64_t y = part * 16 + (1 << 28);
  const int64_t square = Times(y, y);
  const int64_t cubic = Times(Halve(Times(square, square), 2) + Times(square, y), kThird);
  int64_t result = kExpOfMinusEighth + Times(kExpOfMinusEighth, y + Halve(cubic + square, 1));

  // exp(-1/4), exp(-1/2) and so on to exp(-8), one for each bit of the quarters.
  constexpr std::array<int64_t, 6> kFactors = {1672461947, 1302514674, 790015084,
                                               290630308,  39332535,   720401};
  int64_t quarters = (part - x) / kQuarter;
  for (const int64_t factor : kFactors) {
    if (quarters % 2 == 1) result = Times(result, factor);
    quarters /= 2;
  }
  return result;
}

// tanh(x) in Q0, for x in Q3: 2 / (1 + exp(-2|x|)) - 1, dividing by three Newton steps in Q2.
int64_t Tanh(int64_t x) {
  if (x == 0) return 0;
  constexpr int64_t kOneInQ2 = 1 << 29;
  const int64_t divisor = (ExpOfNegative(-std::abs(x)) + kOne + 1) / 2;
  int64_t inverse = Fixed(48.0 / 17, 2) + Times(divisor, Fixed(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step) {
    inverse += Saturate(4 * Times(inverse, kOneInQ2 - Times(divisor, inverse)));
  }
  const int64_t magnitude = Saturate(4 * (inverse - kOneInQ2));
  return x < 0 ? -magnitude : magnitude;
}

}  // namespace

void FixedPointTanh(int32_t zero, int32_t amplitude, int32_t* values, int64_t count) {
  int exponent = 0;
  const int64_t scale = Fixed(std::frexp(amplitude, &exponent), 0);
  int inverse_shift = 0;
  while (std::ldexp(1.0 / amplitude, inverse_shift) < 0.5) ++inverse_shift;
  const int64_t inverse = Fixed(std::ldexp(1.0 / amplitude, inverse_shift), 0);

  for (int64_t i = 0; i < count; ++i) {
    const int64_t centered = int64_t{values[i]} - zero;
    int64_t result = centered < 0 ? -amplitude : amplitude;
    if (std::abs(centered) < 8 * int64_t{amplitude}) {
      const int64_t x = Saturate(Times(centered, inverse) * (1 << (28 - inverse_shift)));
      result = Times(Tanh(x), scale) >> (31 - exponent);
    }
    values[i] = static_cast<int32_t>(zero + result);
  }
}

}  // namespace tilewire
