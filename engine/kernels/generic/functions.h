// Exponentials and the activations built on them, for F32 and F64.
//
// They use only correctly rounded operations in a fixed order, so every instruction set gives the
// same bits. NaN comes through all of them.
#pragma once

#include "tilewire/engine/kernels/generic/vector.h"

namespace tilewire::TW_ISA {

template <typename V>
struct FloatTraits;

template <>
struct FloatTraits<F32> {
  using Bits = U32;
  static constexpr int kFractionBits = 23;
  static constexpr uint32_t kExponentBias = 127;
  // Beyond these limits, exp is 0 or infinite, and the normal distribution's tail is 0.
  static constexpr float kExpLimit = 105;
  static constexpr float kTailLimit = 15;
  static constexpr int kExpDegree = 7;
  static constexpr float kLn2High = 0.693359375F;
  static constexpr float kLn2Low = -2.12194440e-4F;
  // The Chebyshev fit of the polynomial P in NormalTail, highest power first.
  static constexpr float kTail[] = {
      3.13895964e-5F, 4.72491299e-5F, -3.91720422e-4F, -8.80243206e-4F, 1.8813506e-3F,
      0.0151015464F,  0.0466308267F,  0.0967841708F,   0.151974149F,    0.188821285F};
};

template <>
struct FloatTraits<F64> {
  using Bits = Vector<uint64_t>;
  static constexpr int kFractionBits = 52;
  static constexpr uint64_t kExponentBias = 1023;
  static constexpr double kExpLimit = 746;
  static constexpr double kTailLimit = 39;
  static constexpr int kExpDegree = 13;
  static constexpr double kLn2High = 0.6931471805599453;
  static constexpr double kLn2Low = 2.3190468138462996e-17;
  static constexpr double kTail[] = {
      -2.4133563550571262e-10, -1.8173863697566724e-11, 3.4810059983754275e-9,
      -3.6446483367591149e-9,  -1.9095205133726126e-8,  3.8565801341927685e-8,
      6.5920621441019063e-8,   -2.5495121295337932e-7,  -1.56283026011967e-7,
      1.4797231829408091e-6,   1.7875139898040247e-7,   -8.7860452894402432e-6,
      -4.7696663291533936e-7,  5.7773704579844053e-5,   3.3336063504762279e-5,
      -4.077046104725899e-4,   -8.6992309056063334e-4,  1.8850472413982648e-3,
      0.015099143722674866,    0.046630464489923541,    0.09678435018555472,
      0.15197416049297294,     0.18882128260393787};
};

template <typename V>
TW_INLINE V Constant(double value) {
  return Splat<V>(static_cast<Lane<V>>(value));
}

template <typename V>
TW_INLINE auto SignBit(V x) {
  using Bits = typename FloatTraits<V>::Bits;
  return As<Bits>(x) & As<Bits>(Constant<V>(-0.0));
}

template <typename V>
TW_INLINE V Abs(V x) {
  return As<V>(As<typename FloatTraits<V>::Bits>(x) & ~SignBit(Constant<V>(-1)));
}

// The magnitude of `size` with the sign of `sign`.
template <typename V>
TW_INLINE V WithSignOf(V size, V sign) {
  return As<V>(As<typename FloatTraits<V>::Bits>(Abs(size)) | SignBit(sign));
}

// Rounds to the nearest integer, with ties to even.
template <typename V>
TW_INLINE V Round(V x) {
  // From here on, floats have no fraction.
  const V whole = Constant<V>(uint64_t{1} << FloatTraits<V>::kFractionBits);
  return Abs(x) < whole ? WithSignOf((Abs(x) + whole) - whole, x) : x;
}

// The compiler joins the lanes' roots into one instruction.
template <typename V>
TW_INLINE V Sqrt(V x) {
  return [x]<size_t... kLane>(std::index_sequence<kLane...>) TW_INLINE_LAMBDA {
    if constexpr (std::is_same_v<V, F32>) {
      return V{__builtin_sqrtf(x[kLane])...};
    } else {
      return V{__builtin_sqrt(x[kLane])...};
    }
  }(std::make_index_sequence<kLanes<V>>());
}

// min(max(x, low), high), where max(-0, +0) is +0.
template <typename V>
TW_INLINE V Clamp(V x, V low, V high) {
  return Min(x <= low ? low : x, high);
}

// 1 + r / kTerm * (1 + r / (kTerm + 1) * ...), expanded so that each term is one FMA.
template <int kTerm, typename V>
TW_INLINE V ExpSeries(V r, double coefficient) {
  if constexpr (kTerm > FloatTraits<V>::kExpDegree) {
    return Constant<V>(coefficient);
  } else {
    return Fma(ExpSeries<kTerm + 1>(r, coefficient / kTerm), r, Constant<V>(coefficient));
  }
}

// exp(x) = (1 + fraction) * 2^power.
template <typename V>
struct ExpParts {
  using Traits = FloatTraits<V>;
  using Bits = typename Traits::Bits;

  // Even the least power is that of a normal number once it is raised by this. With the bias of the
  // exponent it makes an even number, so that kShifter leaves ties going to even.
  static constexpr int kRaise = 63;
  // Adding this rounds to an integer, and leaves its raised exponent in the low bits.
  static constexpr auto kShifter = static_cast<Lane<V>>(
      (uint64_t{3} << (Traits::kFractionBits - 1)) + Traits::kExponentBias + kRaise);

  // 2^(power + kRaise), for a power that is not positive.
  TW_INLINE V Raised() const { return As<V>(As<Bits>(shifted) << Traits::kFractionBits); }
  TW_INLINE static V Lower(V x) { return x * Constant<V>(1.0 / (uint64_t{1} << kRaise)); }

  // Two factors of 2^power, whose product can be denormal or infinite.
  struct Halves {
    V first;
    V second;
  };
  TW_INLINE Halves Halved() const {
    const Bits biased =
        As<Bits>(shifted) - As<Bits>(Splat<V>(kShifter)) + 2 * Traits::kExponentBias;
    const Bits half = biased >> 1;
    return {As<V>(half << Traits::kFractionBits), As<V>((biased - half) << Traits::kFractionBits)};
  }

  V fraction;
  V power;
  V shifted;  // power + kShifter
};

template <typename V, bool kMayBePositive = true>
TW_INLINE ExpParts<V> SplitExp(V x) {
  using Traits = FloatTraits<V>;
  const V limit = Splat<V>(Traits::kExpLimit);
  x = Max(x, -limit);
  if constexpr (kMayBePositive) x = Min(x, limit);
  const V shifter = Splat<V>(ExpParts<V>::kShifter);
  const V shifted = Fma(x, Constant<V>(1.4426950408889634), shifter);
  const V n = shifted - shifter;
  const V r = Fma(n, Splat<V>(-Traits::kLn2Low), Fma(n, Splat<V>(-Traits::kLn2High), x));
  return {Fma(r * r, ExpSeries<3>(r, 0.5), r), n, shifted};
}

// Every way rounds 1 + fraction, and then only a result that is denormal.
template <typename V, bool kMayBePositive = true>
TW_INLINE V Exp(V x) {
  const ExpParts<V> parts = SplitExp<V, kMayBePositive>(x);
#ifdef TW_SCALES_BY_POWERS
  return TimesPowerOfTwo(parts.fraction + 1, parts.power);
#else
  if constexpr (kMayBePositive) {
    const auto [half, other_half] = parts.Halved();
    return Fma(parts.fraction, half, half) * other_half;
  } else {
    return ExpParts<V>::Lower(Fma(parts.fraction, parts.Raised(), parts.Raised()));
  }
#endif
}

template <typename V>
TW_INLINE V Sigmoid(V x) {
  const V one = Constant<V>(1);
  const V e = Exp<V, false>(-Abs(x));
  return (x >= 0 ? one : e) / (one + e);
}

template <typename V>
TW_INLINE V Tanh(V x) {
  // With m = exp(-2|x|) - 1, found without cancellation, tanh |x| = -m / (2 + m).
  const ExpParts<V> parts = SplitExp<V, false>(Max(-2 * Abs(x), Constant<V>(-40)));
  const V scale = ExpParts<V>::Lower(parts.Raised());
  const V m = Fma(parts.fraction, scale, scale - 1);
  return WithSignOf(m / (2 + m), x);
}

// The chance that a standard normal variable exceeds x >= 0, as exp(-x^2 / 2) * t * P(2t - 1) with
// t = 1 / (1 + x / 4). This keeps its relative accuracy where 1 - erf would cancel.
template <typename V>
TW_INLINE V NormalTail(V x) {
  x = Min(x, Splat<V>(FloatTraits<V>::kTailLimit));
  const V t = 4 / (4 + x);
  const V u = Fma(t, Constant<V>(2), Constant<V>(-1));
  constexpr auto& kTail = FloatTraits<V>::kTail;
  V polynomial = Splat<V>(kTail[0]);
#pragma GCC unroll 32
  for (size_t i = 1; i < sizeof(kTail) / sizeof(kTail[0]); ++i) {
    polynomial = Fma(polynomial, u, Splat<V>(kTail[i]));
  }
  const V negative_half = x * Constant<V>(-0.5);
  const V exponent = x * negative_half;
  const V lost_in_rounding = Fma(x, negative_half, -exponent);
  const V factor = t * polynomial;
  return Fma(factor, lost_in_rounding, factor) * Exp<V, false>(exponent);
}

template <typename V>
TW_INLINE V Gelu(V x) {
  const V tail = NormalTail(Abs(x));
  return x * (x < 0 ? tail : 1 - tail);
}

// (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel for negative y.
template <typename V>
TW_INLINE V GeluTanh(V x) {
  constexpr double kTwiceRootTwoOverPi = 1.5957691216057308;
  const V slope =
      Fma(x * x, Constant<V>(kTwiceRootTwoOverPi * 0.044715), Constant<V>(kTwiceRootTwoOverPi));
  return x * Sigmoid(x * slope);
}

template <typename V>
TW_INLINE V Silu(V x) {
  return x * Sigmoid(x);
}

template <typename V>
TW_INLINE V HardSwish(V x) {
  return x * (Clamp(x + 3, V{}, Constant<V>(6)) * Constant<V>(1.0 / 6));
}

}  // namespace tilewire::TW_ISA
