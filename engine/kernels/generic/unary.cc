// Applies the functions of unary_functions.h to dense arrays.
#include "tilewire/engine/kernels/generic/arrays.h"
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
  return As<V>(As<typename FloatTraits<V>::Bits>(size < 1 ? near : far) | SignBit(x));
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

template <typename V>
void UnaryOf(UnaryFunction function, const std::byte* x, std::byte* out, int64_t count) {
  switch (function) {
    case UnaryFunction::kAbs:
      return MapArray<V, Abs<V>>(x, out, count);
    case UnaryFunction::kErf:
      return MapArray<V, Erf<V>>(x, out, count);
    case UnaryFunction::kExp:
      return MapArray<V, Exp<V>>(x, out, count);
  }
}

void Unary(UnaryFunction function, DType dtype, const std::byte* x, std::byte* out, int64_t count) {
  if (dtype == DType::kFloat64) return UnaryOf<F64>(function, x, out, count);
  UnaryOf<F32>(function, x, out, count);
}

}  // namespace

void AddUnaryKernels(Kernels& kernels) { kernels.elements.unary = Unary; }

}  // namespace tilewire::TW_ISA
