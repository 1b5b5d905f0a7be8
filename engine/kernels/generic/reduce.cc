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
                 const std::byte* scale, const std::byte* bias, std::byte* out) {
  ForEachVector<V>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const V deviation = LoadAt<V>(x, first, lanes) - Constant<V>(center);
    V y = (deviation - Constant<V>(shift)) * Constant<V>(factor);
    if (scale != nullptr) y *= LoadAt<V>(scale, first, lanes);
    if (bias != nullptr) y += LoadAt<V>(bias, first, lanes);
    StoreAt(out, first, lanes, y);
  });
}

// Folds the rows into `out`, an array of V, by combine(total, vector of In). Several vectors of
// columns go at once, so that no step waits for the one before.
template <typename V, typename In, typename F>
TW_INLINE void FoldRows(ConstRows x, int64_t rows, int64_t columns, std::byte* out, F combine) {
  const auto fold = [&]<int kVectors>(int64_t count) TW_INLINE_LAMBDA {
    auto totals = LoadTile<Tile<V, 1, kVectors>>(out, 0, count);
    for (int64_t row = 0; row < rows; ++row) {
      totals =
          Map(combine, totals, LoadTile<Tile<In, 1, kVectors>>(x.data + row * x.stride, 0, count));
    }
    StoreTile(totals, out, 0, count);
    x.data += count * sizeof(Lane<In>);
    out += count * sizeof(Lane<V>);
    columns -= count;
  };
  while (columns >= 8 * kLanes<V>) fold.template operator()<8>(8 * kLanes<V>);
  if (columns >= 4 * kLanes<V>) fold.template operator()<4>(4 * kLanes<V>);
  while (columns >= kLanes<V>) fold.template operator()<1>(kLanes<V>);
  if (columns > 0) fold.template operator()<1>(columns);
}

// Lane by lane, which GCC makes one instruction, where it takes Convert in halves.
template <typename V>
TW_INLINE F64 ToDoubles(V x) {
  return [x]<size_t... kLane>(std::index_sequence<kLane...>)
             TW_INLINE_LAMBDA { return F64{x[kLane]...}; }(std::make_index_sequence<kLanes<F64>>());
}

template <typename T>
void AddRows(ConstRows x, int64_t rows, int64_t columns, double* sums) {
  using Terms = LanesLike<T, F64>;
  FoldRows<F64, Terms>(x, rows, columns, reinterpret_cast<std::byte*>(sums),
                       [](F64 sum, Terms terms)
                           TW_INLINE_LAMBDA { return sum + ToDoubles(terms); });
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
void MaxOfRowsOf(ConstRows x, int64_t rows, int64_t columns, bool accumulate, std::byte* out) {
  using V = Vector<T>;
  if (!accumulate) {
    __builtin_memcpy(out, x.data, columns * sizeof(T));
    x.data += x.stride;
    --rows;
  }
  FoldRows<V, V>(x, rows, columns, out, [](V a, V b) TW_INLINE_LAMBDA { return Larger(a, b); });
}

void MaxOfRows(DType dtype, ConstRows x, int64_t rows, int64_t columns, bool accumulate,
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
