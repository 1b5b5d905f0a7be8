// Applies the functions of unary_functions.h to dense arrays.
#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/elementary.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"
#include "tilewire/engine/kernels/generic/tile.h"
#include "tilewire/engine/kernels/unary_functions.h"

namespace tilewire::TW_ISA {
namespace {

// The sum, from term kTerm on, of (-x^2)^n / (n! (2n + 1)) * 2 / sqrt(pi). For |x| < 1 the terms
// that are left out lie below the last bit.
template <int kTerm, typename V>
TW_INLINE V ErfSeries(V square, double numerator) {
  const V coefficient = Constant<V>(numerator / (2 * kTerm + 1));
  if constexpr (kTerm == (sizeof(Lane<V>) == 4 ? 10 : 18)) {
    return coefficient;
  } else {
    return Fma(ErfSeries<kTerm + 1>(square, -numerator / (kTerm + 1)), square, coefficient);
  }
}

// Near 0 the tail would cancel, and far from it the series would.
template <typename V>
TW_INLINE V Erf(V x) {
  constexpr double kTwoOverRootPi = 1.1283791670955126;
  constexpr double kRootTwo = 1.4142135623730951;
  const V size = Abs(x);
  const V square = x * x;
  // The first term is x * (1 + 0.128...), whose larger part then needs no rounding.
  const V rest =
      Fma(ErfSeries<1>(square, -kTwoOverRootPi), square, Constant<V>(0.12837916709551257));
  const V near = Fma(size, rest, size);
  const V far = Fma(NormalTail(size * Constant<V>(kRootTwo)), Constant<V>(-2), Constant<V>(1));
  return WithSignOf(size < 1 ? near : far, x);
}

template <typename V>
TW_INLINE V Floor(V x) {
  const V nearest = Round(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <typename V>
TW_INLINE V Ceil(V x) {
  return -Floor(-x);
}

// The next three also take integers, which wrap.
template <typename V>
TW_INLINE V Negative(V x) {
  return As<V>(-As<Vector<Wrapping<Lane<V>>>>(x));
}

template <typename V>
TW_INLINE V Magnitude(V x) {
  if constexpr (std::is_integral_v<Lane<V>>) {
    return x < 0 ? Negative(x) : x;
  } else {
    return Abs(x);
  }
}

template <typename V>
TW_INLINE V Sign(V x) {
  return x > 0 ? V{} + 1 : (x < 0 ? V{} - 1 : (x == 0 ? V{} : x));
}

// A tile of several vectors keeps the processor busy while each waits on its own polynomial.
template <typename V, V (*kFunction)(V)>
void MapArray(const std::byte* x, std::byte* out, int64_t count) {
  using Strip = Tile<V, 1, 2>;
  const auto apply = [](V value) TW_INLINE_LAMBDA { return kFunction(value); };
  for (int64_t first = 0; first < count; first += Strip::kColumns) {
    const int64_t offset = first * sizeof(Lane<V>);
    StoreTile(Map(apply, LoadTile<Strip>(x + offset, 0, count - first)), out + offset, 0,
              count - first);
  }
}

template <typename T>
void MapWidenedArray(F64 (*function)(F64), const std::byte* x, std::byte* out, int64_t count) {
  MapWidened<T>(function, out, count, x);
}

template <typename V>
void FloatFunction(UnaryFunction function, const std::byte* x, std::byte* out, int64_t count) {
  const auto widened = [&](F64 (*wide)(F64)) { MapWidenedArray<Lane<V>>(wide, x, out, count); };
  switch (function) {
    case UnaryFunction::kAcos:
      return widened(Acos);
    case UnaryFunction::kAcosh:
      return widened(Acosh);
    case UnaryFunction::kAsin:
      return widened(Asin);
    case UnaryFunction::kAsinh:
      return widened(Asinh);
    case UnaryFunction::kAtan:
      return widened(Atan);
    case UnaryFunction::kAtanh:
      return widened(Atanh);
    case UnaryFunction::kCeil:
      return MapArray<V, Ceil<V>>(x, out, count);
    case UnaryFunction::kCos:
      return widened(Cos);
    case UnaryFunction::kCosh:
      return widened(Cosh);
    case UnaryFunction::kErf:
      return MapArray<V, Erf<V>>(x, out, count);
    case UnaryFunction::kExp:
      return MapArray<V, Exp<V>>(x, out, count);
    case UnaryFunction::kExpm1:
      return widened(Expm1);
    case UnaryFunction::kFloor:
      return MapArray<V, Floor<V>>(x, out, count);
    case UnaryFunction::kLog:
      return widened(Log);
    case UnaryFunction::kLog1p:
      return widened(Log1p);
    case UnaryFunction::kRound:
      return MapArray<V, Round<V>>(x, out, count);
    case UnaryFunction::kSin:
      return widened(Sin);
    case UnaryFunction::kSinh:
      return widened(Sinh);
    case UnaryFunction::kSoftplus:
      return widened(Softplus);
    case UnaryFunction::kSqrt:
      return MapArray<V, Sqrt<V>>(x, out, count);
    case UnaryFunction::kTan:
      return widened(Tan);
    default:
      return;
  }
}

void Unary(UnaryFunction function, DType dtype, const std::byte* x, std::byte* out, int64_t count) {
  WithElementType(dtype, [&]<typename T>(T) {
    using V = Vector<T>;
    if (function == UnaryFunction::kAbs) return MapArray<V, Magnitude<V>>(x, out, count);
    if (function == UnaryFunction::kNegative) return MapArray<V, Negative<V>>(x, out, count);
    if (function == UnaryFunction::kSign) return MapArray<V, Sign<V>>(x, out, count);
    if constexpr (std::is_floating_point_v<T>) FloatFunction<V>(function, x, out, count);
  });
}

}  // namespace

void AddUnaryKernels(Kernels& kernels) { kernels.elements.unary = Unary; }

}  // namespace tilewire::TW_ISA
