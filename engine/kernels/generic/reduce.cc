// Reductions along rows and down columns, for softmax, layer norm, pooling, top-k and ranges.
#include <type_traits>

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/chains.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"
#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {
namespace {

// kHigher and kLower ignore NaN.
constexpr auto kHigher = [](auto high, auto x) TW_INLINE_LAMBDA { return Max(high, x); };
constexpr auto kLower = [](auto low, auto x) TW_INLINE_LAMBDA { return Min(low, x); };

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
double RowMagnitude(const std::byte* x, int64_t count) {
  const auto term = [&](int64_t first, int64_t lanes)
                        TW_INLINE_LAMBDA { return Abs(LoadAt<V>(x, first, lanes)); };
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
double ExponentiateOthers(const std::byte* x, int64_t count, double shift, double& equal) {
  const auto sum_of = [&](auto f) TW_INLINE_LAMBDA {
    const auto term = [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
      return f(LoadAt<V>(x, first, lanes) - Constant<V>(shift));
    };
    return Fold<V>(count, 0, term, kAdd);
  };
  equal += sum_of([](V gap) TW_INLINE_LAMBDA { return gap == 0 ? Constant<V>(1) : V{}; });
  return sum_of([](V gap) TW_INLINE_LAMBDA { return gap == 0 ? V{} : Exp(gap); });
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
  using Terms = LanesLike<T, F64>;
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
    StoreAt(out, first, lanes, Convert<LanesLike<T, F64>>(mean));
  });
}

template <typename V>
constexpr RowKernels kRowKernels = {.max = RowMax<V>,
                                    .sum = RowSum<V>,
                                    .magnitude = RowMagnitude<V>,
                                    .moments = RowMoments<V>,
                                    .exponentiate = Exponentiate<V>,
                                    .exponentiate_others = ExponentiateOthers<V>,
                                    .divide = Divide<V>,
                                    .standardize = Standardize<V>,
                                    .add_rows = AddRows<Lane<V>>,
                                    .average = Average<Lane<V>>};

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
