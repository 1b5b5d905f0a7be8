// Each function brings its argument into a short interval, and sums a Taylor series there.
#include "tilewire/engine/kernels/generic/elementary.h"

#include "tilewire/engine/kernels/generic/functions.h"

namespace tilewire::TW_ISA {
namespace {

using Bits = FloatTraits<F64>::Bits;

constexpr double kInfinity = __builtin_inf();
constexpr double kNaN = __builtin_nan("");
constexpr double kLn2 = 0.6931471805599453;
// The sum of these is pi / 2 to 160 bits.
constexpr double kHalfPi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

TW_INLINE F64 All(double value) { return Splat<F64>(value); }

// The sum of kCoefficient(n) * x^(n - kFirst) for n from kFirst to kLast.
template <double (*kCoefficient)(int), int kFirst, int kLast>
TW_INLINE F64 Series(F64 x) {
  constexpr double kOwn = kCoefficient(kFirst);
  if constexpr (kFirst == kLast) {
    return All(kOwn);
  } else {
    return Fma(Series<kCoefficient, kFirst + 1, kLast>(x), x, All(kOwn));
  }
}

constexpr double Factorial(int n) { return n <= 1 ? 1 : n * Factorial(n - 1); }
constexpr double OverOdd(int n) { return 1.0 / (2 * n + 1); }
constexpr double OverOddFactorial(int n) { return 1 / Factorial(2 * n + 1); }
constexpr double OverEvenFactorial(int n) { return 1 / Factorial(2 * n); }

// A number as a sum, whose second part lies below the last bit of the first.
struct Extended {
  F64 high;
  F64 low;
};

// The exact sum, where |a| >= |b| or a is 0.
TW_INLINE Extended AddExactly(F64 a, F64 b) {
  const F64 sum = a + b;
  return {sum, (a - sum) + b};
}

// With x = 2^e * m and s = (m - 1) / (m + 1), log x is e log 2 + 2 (s + s^3 / 3 + ...).
Extended ExtendedLog(F64 x) {
  const auto is_denormal = x < 0x1p-1022;
  const Bits bits = As<Bits>(is_denormal ? x * 0x1p54 : x);
  // The exponent is counted such that m lies between sqrt(1/2) and sqrt(2).
  const Bits biased = (bits + (As<Bits>(All(1)) - As<Bits>(All(0.7071067811865476)))) >> 52;
  const F64 m = As<F64>(bits - ((biased - 1023) << 52));
  const F64 e =
      (As<F64>(biased | As<Bits>(All(0x1p52))) - (0x1p52 + 1023)) - (is_denormal ? All(54) : F64{});

  const F64 f = m - 1;
  const Extended divisor = AddExactly(All(2), f);
  const F64 s = f / divisor.high;
  const F64 s_low = Fma(-s, divisor.low, Fma(-s, divisor.high, f)) / divisor.high;
  const F64 square = s * s;
  const F64 tail = Fma(s * square, Series<OverOdd, 1, 11>(square), Fma(s_low, square, s_low));
  // The first part of log 2 is so short that its product with any e is exact.
  const Extended head = AddExactly(e * 0x1.62e42fefa38p-1, 2 * s);
  const Extended log =
      AddExactly(head.high, head.low + Fma(e, All(0x1.ef35793c7673p-45), 2 * tail));

  const auto is_ordinary = (x > 0) & (x < kInfinity);
  const F64 special = x == 0 ? All(-kInfinity) : (x < 0 ? All(kNaN) : x);
  return {is_ordinary ? log.high : special, is_ordinary ? log.low : F64{}};
}

// An angle as quarters * pi / 2 + rest, where |rest| is at most about pi / 4.
struct Angle {
  Bits quarters;
  F64 rest;
};

// Payne and Hanek's reduction: of x * 2 / pi, only the bits from 2 down to 2^-126 are computed.
void ReduceLargeAngle(double x, uint64_t& quarters, double& rest) {
  // 2 / pi in binary, after 64 bits of its integer part.
  static constexpr uint64_t kTwoOverPi[] = {0,
                                            0xa2f9836e4e441529,
                                            0xfc2757d1f534ddc0,
                                            0xdb6295993c439041,
                                            0xfe5163abdebbc561,
                                            0xb7246e3a424dd2e0,
                                            0x06492eea09d1921c,
                                            0xfe1deb1cb129a73e,
                                            0xe88235f52ebb4484,
                                            0xe99c7026b45f7e41,
                                            0x3991d639835339f4,
                                            0x9c845f8bbdf9283b,
                                            0x1ff897ffde05980f,
                                            0xef2f118b5a0a6d1f,
                                            0x6d367ecf27cb09b7,
                                            0x4f463f669e5fea2d,
                                            0x7527bac7ebe5f17b,
                                            0x3d0739f78a5292ea,
                                            0x6bfb5fb11f8d5d08,
                                            0x56033046fc7b6bab};
  using Wide = unsigned __int128;
  const auto bits = As<uint64_t>(x);
  const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const uint64_t first_bit = (bits >> 52) - 1075 + 62;
  const auto times_word = [&](uint64_t word) {
    const uint64_t* pair = kTwoOverPi + first_bit / 64 + word;
    return Wide{mantissa} *
           static_cast<uint64_t>((Wide{pair[0]} << 64 | pair[1]) << first_bit % 64 >> 64);
  };
  const Wide turns = (times_word(0) << 64) + times_word(1) + (times_word(2) >> 64);
  quarters = static_cast<uint64_t>((turns + (Wide{1} << 125)) >> 126);
  rest = static_cast<double>(static_cast<__int128>(turns << 2)) * 0x1p-128 * kHalfPi[0];
}

// Takes an angle that is not negative. Infinity gives NaN.
Angle ReduceAngle(F64 x) {
  constexpr double kShifter = 0x1.8p52;
  const F64 shifted = Fma(x, All(1 / kHalfPi[0]), All(kShifter));
  Angle angle = {As<Bits>(shifted), x};
  for (const double part : kHalfPi) angle.rest = Fma(kShifter - shifted, All(part), angle.rest);

  const I64 is_large = (x > 0x1p30) & (x < kInfinity);
  if (FoldLanes(is_large, [](auto a, auto b) { return a | b; }) == 0) return angle;
  for (int lane = 0; lane < kLanes<F64>; ++lane) {
    uint64_t quarters = angle.quarters[lane];
    double rest = angle.rest[lane];
    if (is_large[lane] != 0) ReduceLargeAngle(x[lane], quarters, rest);
    angle.quarters[lane] = quarters;
    angle.rest[lane] = rest;
  }
  return angle;
}

// The sine of the angle, once it has been turned by further quarters.
F64 SineOf(const Angle& angle, uint64_t further) {
  const Bits quarters = angle.quarters + further;
  const F64 r = angle.rest;
  const F64 z = -r * r;
  const F64 sine = Fma(r * z, Series<OverOddFactorial, 1, 8>(z), r);
  const F64 cosine = Fma(z, Series<OverEvenFactorial, 1, 8>(z), All(1));
  return As<F64>(As<Bits>((quarters & 1) == 0 ? sine : cosine) ^ (quarters & 2) << 62);
}

// For odd functions, which are computed on |x|.
TW_INLINE F64 TimesSignOf(F64 value, F64 x) { return As<F64>(As<Bits>(value) ^ SignBit(x)); }

// exp(x) / 2, also where exp(x) alone would overflow.
TW_INLINE F64 HalfExp(F64 x) {
  const ExpParts<F64> parts = SplitExp(x);
  const auto [half_scale, other_half] = parts.Halved();
  return Fma(parts.fraction, half_scale, half_scale) * (0.5 * other_half);
}

// Beyond this, 1 is nothing beside x^2.
constexpr double kHuge = 0x1p28;

}  // namespace

F64 Expm1(F64 x) {
  const ExpParts<F64> parts = SplitExp(x);
  const auto [half_scale, other_half] = parts.Halved();
  const F64 scale = half_scale * other_half;
  const F64 large = Fma(parts.fraction, half_scale, half_scale) * other_half;
  return x == 0 ? x : (x > 40 ? large : Fma(parts.fraction, scale, scale - 1));
}

F64 Log(F64 x) { return ExtendedLog(x).high; }

F64 Log1p(F64 x) {
  const F64 sum = 1 + x;
  const Extended log = ExtendedLog(sum);
  const F64 lost = ((sum > 0) & (sum < 0x1p53)) ? (x - (sum - 1)) / sum : F64{};
  return x == 0 ? x : log.high + (log.low + lost);
}

F64 Softplus(F64 x) { return Max(x, F64{}) + Log1p(Exp(-Abs(x))); }

F64 Power(F64 x, F64 y) {
  const Extended log = ExtendedLog(Abs(x));
  const F64 exponent = y * log.high;
  const F64 lost = Fma(y, log.low, Fma(y, log.high, -exponent));
  const ExpParts<F64> parts = SplitExp(exponent);
  const auto [half_scale, other_half] = parts.Halved();
  const F64 rough = parts.fraction;
  const F64 fraction =
      Abs(exponent) < FloatTraits<F64>::kExpLimit ? rough + Fma(rough, lost, lost) : rough;
  F64 size = Fma(fraction, half_scale, half_scale) * other_half;
  size = ((Abs(x) == 1) & (Abs(y) == kInfinity)) ? All(1) : size;

  const auto is_whole = Round(y) == y;
  const auto is_odd = is_whole & (Round(y / 2) != y / 2);
  const F64 real = ((x < 0) & (x > -kInfinity) & ~is_whole) ? All(kNaN) : size;
  return ((y == 0) | (x == 1)) ? All(1) : (is_odd ? TimesSignOf(size, x) : real);
}

F64 Sin(F64 x) { return TimesSignOf(SineOf(ReduceAngle(Abs(x)), 0), x); }
F64 Cos(F64 x) { return SineOf(ReduceAngle(Abs(x)), 1); }

F64 Tan(F64 x) {
  const Angle angle = ReduceAngle(Abs(x));
  return TimesSignOf(SineOf(angle, 0) / SineOf(angle, 1), x);
}

F64 Asin(F64 x) { return Atan(x / Sqrt((1 - x) * (1 + x))); }
F64 Acos(F64 x) { return 2 * Atan(Sqrt((1 - x) / (1 + x))); }

// The angle is measured from 0, pi / 4 or pi / 2, whichever is nearest.
F64 Atan(F64 x) {
  const F64 size = Abs(x);
  const auto is_steep = size > 2.414213562373095;
  const auto is_flat = size < 0.414213562373095;
  const F64 t = is_flat ? size : (is_steep ? All(-1) : size - 1) / (is_steep ? size : size + 1);
  const F64 quarters = is_flat ? F64{} : (is_steep ? All(1) : All(0.5));
  const F64 z = -t * t;
  const F64 small = Fma(t * z, Series<OverOdd, 1, 20>(z), quarters * kHalfPi[1]);
  return WithSignOf(Fma(quarters, All(kHalfPi[0]), t + small), x);
}

F64 Sinh(F64 x) {
  const F64 m = Expm1(Abs(x));
  return WithSignOf(Abs(x) > 40 ? HalfExp(Abs(x)) : 0.5 * (m + m / (m + 1)), x);
}

F64 Cosh(F64 x) {
  const F64 half = HalfExp(Abs(x));
  return half + 0.25 / half;
}

F64 Asinh(F64 x) {
  const F64 size = Abs(x);
  const F64 square = x * x;
  const F64 log = Log1p(size > kHuge ? size - 1 : size + square / (1 + Sqrt(1 + square)));
  return WithSignOf(size > kHuge ? log + kLn2 : log, x);
}

F64 Acosh(F64 x) {
  const F64 t = x - 1;
  const F64 log = Log1p(x > kHuge ? t : t + Sqrt(Fma(t, t, 2 * t)));
  return x < 1 ? All(kNaN) : (x > kHuge ? log + kLn2 : log);
}

F64 Atanh(F64 x) { return WithSignOf(0.5 * Log1p(2 * Abs(x) / (1 - Abs(x))), x); }

}  // namespace tilewire::TW_ISA
