// Reductions along rows and down columns, for softmax, layer norm, pooling, top-k and ranges.
#include <type_traits>

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"
#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {
namespace {

// This gives the same number of chains on every instruction set.
constexpr int kChainBytes = 64;

// The first `lanes` lanes of `x`, and the others of `rest`.
template <typename V>
TW_INLINE V KeepFirst(V x, int64_t lanes, V rest) {
  if (lanes >= kLanes<V>) return x;
  return LaneNumbers<V>() < static_cast<Lane<V>>(lanes) ? x : rest;
}

constexpr int kChainVectors = kChainBytes / kVectorBytes;

// Calls f(vector of the chains, first, lanes) for each vector's worth of a row.
template <typename V, typename F>
TW_INLINE void ForEachLink(int64_t count, F f) {
  constexpr int64_t kChains = kChainVectors * kLanes<V>;
  const auto extend = [&](int64_t first, int64_t left) TW_INLINE_LAMBDA {
    Unroll<kChainVectors>([&](int64_t i) TW_INLINE_LAMBDA {
      const int64_t lanes = Min(left - i * kLanes<V>, kLanes<V>);
      if (lanes > 0) f(i, first + i * kLanes<V>, lanes);
    });
  };
  int64_t first = 0;
  for (; first + kChains <= count; first += kChains) extend(first, kChains);
  extend(first, count - first);
}

template <typename V, typename F>
TW_INLINE Lane<V> JoinChains(V (&chains)[kChainVectors], F combine) {
  for (int half = kChainVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 2
    for (int i = 0; i < half; ++i) chains[i] = combine(chains[i], chains[i + half]);
  }
  return FoldLanes(chains[0], combine);
}

// Combines term(first, lanes) over a row.
template <typename V, typename Term, typename F>
TW_INLINE Lane<V> Fold(int64_t count, Lane<V> identity, Term term, F combine) {
  const V nothing = Splat<V>(identity);
  V chains[kChainVectors];
  Unroll<kChainVectors>([&](int64_t i) TW_INLINE_LAMBDA { chains[i] = nothing; });
  ForEachLink<V>(count, [&](int64_t i, int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    chains[i] = combine(chains[i], KeepFirst(term(first, lanes), lanes, nothing));
  });
  return JoinChains(chains, combine);
}

constexpr auto kAdd = [](auto sum, auto x) TW_INLINE_LAMBDA { return sum + x; };
// kHigher and kLower ignore NaN.
constexpr auto kHigher = [](auto high, auto x) TW_INLINE_LAMBDA { return Max(high, x); };
constexpr auto kLower = [](auto low, auto x) TW_INLINE_LAMBDA { return Min(low, x); };

template <typename V>
TW_INLINE auto ElementsOf(const std::byte* x) {
  return [x](int64_t first, int64_t lanes) TW_INLINE_LAMBDA { return LoadAt<V>(x, first, lanes); };
}

template <typename V>
double RowMax(const std::byte* x, int64_t count) {
  return Fold<V>(count, -__builtin_inff(), ElementsOf<V>(x), kHigher);
}

template <typename V>
double RowSum(const std::byte* x, int64_t count, double center) {
  const auto term = [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    return LoadAt<V>(x, first, lanes) - Constant<V>(center);
  };
  return Fold<V>(count, 0, term, kAdd);
}

template <typename V>
Moments RowMoments(const std::byte* x, int64_t count, double center) {
  V sums[kChainVectors] = {};
  V squares[kChainVectors] = {};
  ForEachLink<V>(count, [&](int64_t i, int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const V deviation = KeepFirst(LoadAt<V>(x, first, lanes) - Constant<V>(center), lanes, V{});
    sums[i] += deviation;
    squares[i] += deviation * deviation;
  });
  return {JoinChains(sums, kAdd), JoinChains(squares, kAdd)};
}

template <typename V>
double Exponentiate(const std::byte* x, int64_t count, double shift, std::byte* out) {
  const auto term = [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const V power = Exp(LoadAt<V>(x, first, lanes) - Constant<V>(shift));
    StoreAt(out, first, lanes, power);
    return power;
  };
  return Fold<V>(count, 0, term, kAdd);
}

template <typename V>
void Divide(std::byte* x, int64_t count, double divisor) {
  ForEachVector<V>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    StoreAt(x, first, lanes, LoadAt<V>(x, first, lanes) / Constant<V>(divisor));
  });
}

template <typename V>
void Standardize(const std::byte* x, int64_t count, double center, double shift, double factor,
                 std::byte* out) {
  ForEachVector<V>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const V deviation = LoadAt<V>(x, first, lanes) - Constant<V>(center);
    StoreAt(out, first, lanes, (deviation - Constant<V>(shift)) * Constant<V>(factor));
  });
}

template <typename T>
void AddRows(const std::byte* x, int64_t rows, int64_t columns, double* sums) {
  using Terms = Vector<T, kLanes<F64> * sizeof(T)>;
  ForEachVector<F64>(columns, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    F64 sum = LoadAt<F64>(sums, first, lanes);
    for (int64_t row = 0; row < rows; ++row)
      sum += Convert<F64>(LoadAt<Terms>(x, row * columns + first, lanes));
    StoreAt(sums, first, lanes, sum);
  });
}

template <typename T>
void Average(const double* sums, const double* divisors, int64_t count, std::byte* out) {
  ForEachVector<F64>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const F64 mean = LoadAt<F64>(sums, first, lanes) / LoadAt<F64>(divisors, first, lanes);
    StoreAt(out, first, lanes, Convert<Vector<T, kLanes<F64> * sizeof(T)>>(mean));
  });
}

template <typename V>
constexpr RowKernels kRowKernels = {.max = RowMax<V>,
                                    .sum = RowSum<V>,
                                    .moments = RowMoments<V>,
                                    .exponentiate = Exponentiate<V>,
                                    .divide = Divide<V>,
                                    .standardize = Standardize<V>,
                                    .add_rows = AddRows<Lane<V>>,
                                    .average = Average<Lane<V>>};

template <typename V>
TW_INLINE V Larger(V a, V b) {
  if constexpr (std::is_integral_v<Lane<V>>) {
    return Max(a, b);
  } else {
    // The two maxima differ only for NaN and for zeros. A mask of all ones is a NaN.
    using Mask = decltype(a < b);
    const Mask unordered = ~((a <= b) | (a > b));
    return As<V>((As<Mask>(Max(a, b)) & As<Mask>(Max(b, a))) | unordered);
  }
}

template <typename T>
void MaxOfRowsOf(const std::byte* x, int64_t rows, int64_t columns, bool accumulate,
                 std::byte* out) {
  using V = Vector<T>;
  ForEachVector<V>(columns, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    V largest = LoadAt<V>(accumulate ? out : x, first, lanes);
    for (int64_t row = accumulate ? 0 : 1; row < rows; ++row) {
      largest = Larger(largest, LoadAt<V>(x, row * columns + first, lanes));
    }
    StoreAt(out, first, lanes, largest);
  });
}

void MaxOfRows(DType dtype, const std::byte* x, int64_t rows, int64_t columns, bool accumulate,
               std::byte* out) {
  if (dtype == DType::kInt8) return MaxOfRowsOf<int8_t>(x, rows, columns, accumulate, out);
  if (dtype == DType::kUInt8) return MaxOfRowsOf<uint8_t>(x, rows, columns, accumulate, out);
  if (dtype == DType::kFloat32) return MaxOfRowsOf<float>(x, rows, columns, accumulate, out);
  MaxOfRowsOf<double>(x, rows, columns, accumulate, out);
}

void WidenRange(const float* x, int64_t count, FloatRange& range) {
  const auto finite = [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const F32 value = LoadAt<F32>(x, first, lanes);
    return Abs(value) < __builtin_inff() ? value : F32{};
  };
  range.low = Fold<F32>(count, range.low, finite, kLower);
  range.high = Fold<F32>(count, range.high, finite, kHigher);
}

template <typename T, typename F>
TW_INLINE int64_t FindFirst(const std::byte* x, int64_t count, F matches) {
  using V = Vector<T>;
  constexpr int kVectors = 4;
  int64_t first = 0;
  for (; first + kVectors * kLanes<V> <= count; first += kVectors * kLanes<V>) {
    I64 found{};
    Unroll<kVectors>([&](int64_t i) TW_INLINE_LAMBDA {
      found |= As<I64>(matches(LoadAt<V>(x, first + i * kLanes<V>, kLanes<V>)));
    });
    if (FoldLanes(found, [](auto a, auto b) { return a | b; }) != 0) break;
  }
  while (first < count && !matches(Load<T>(x + first * sizeof(T)))) ++first;
  return first;
}

int64_t FindReaching(DType dtype, const std::byte* x, int64_t count, const std::byte* bound,
                     bool below) {
  return WithElementType(dtype, [&]<typename T>(T) {
    const T limit = Load<T>(bound);
    return below ? FindFirst<T>(x, count, [&](auto value) { return value <= limit; })
                 : FindFirst<T>(x, count, [&](auto value) { return value >= limit; });
  });
}

}  // namespace

void AddReduceKernels(Kernels& kernels) {
  kernels.reduce = {.float32 = kRowKernels<F32>,
                    .float64 = kRowKernels<F64>,
                    .max_of_rows = MaxOfRows,
                    .widen_range = WidenRange,
                    .find_reaching = FindReaching};
}

}  // namespace tilewire::TW_ISA
