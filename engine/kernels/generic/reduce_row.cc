// Reduces a dense row to one element, by the functions of reduce_functions.h.
#include <limits>
#include <type_traits>

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/chains.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/reduce_functions.h"

namespace tilewire::TW_ISA {
namespace {

// Elements are compared as integers, their keys. Those put -0 below +0, so the result does not
// depend on the order of the comparisons.
template <typename T>
struct Keys {
  using Key = T;
  static constexpr Key kLeast = std::numeric_limits<T>::min();

  template <typename V>
  TW_INLINE static V Convert(V x) {
    return x;
  }
  template <typename V>
  TW_INLINE static V NaNFirst(V /*x*/, V keys) {
    return keys;
  }
};

template <typename T>
  requires std::is_floating_point_v<T>
struct Keys<T> {
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  static constexpr Key kMagnitude = std::numeric_limits<Key>::max();
  static constexpr Key kInfinity = __builtin_bit_cast(Key, std::numeric_limits<T>::infinity());
  static constexpr Key kLeast = ~kInfinity;

  // From an element's bits to its key, and back.
  template <typename V>
  TW_INLINE static V Convert(V x) {
    return x < 0 ? x ^ kMagnitude : x;
  }
  // Gives every NaN the largest key, which is itself that of a NaN.
  template <typename V>
  TW_INLINE static V NaNFirst(V x, V keys) {
    return (x & kMagnitude) > kInfinity ? V{} + kMagnitude : keys;
  }
};

// Inverting the keys reverses their order, so the smallest element is found as the largest is.
template <typename T>
void Extreme(bool smallest, const std::byte* x, int64_t count, bool accumulate, std::byte* out) {
  using Order = Keys<T>;
  using Key = typename Order::Key;
  using V = Vector<Key>;
  const auto flip = static_cast<Key>(smallest ? -1 : 0);
  const auto key = [flip]<typename Bits>(Bits bits) TW_INLINE_LAMBDA {
    return Order::NaNFirst(bits, static_cast<Bits>(Order::Convert(bits) ^ flip));
  };
  Key best = accumulate ? key(Load<Key>(out)) : Order::kLeast;
  if (count < kLanes<V>) {
    for (int64_t i = 0; i < count; ++i) best = Max(best, key(Load<Key>(x + i * sizeof(Key))));
  } else {
    // The last vector may overlap the one before it, which changes no extreme.
    V lanes = key(LoadAt<V>(x, count - kLanes<V>, kLanes<V>));
    for (int64_t first = 0; first + kLanes<V> < count; first += kLanes<V>) {
      lanes = Max(lanes, key(LoadAt<V>(x, first, kLanes<V>)));
    }
    best = Max(best, FoldLanes(lanes, [](auto a, auto b) TW_INLINE_LAMBDA { return Max(a, b); }));
  }
  Store(out, Order::Convert(static_cast<Key>(best ^ flip)));
}

// The last step of a fold is on scalars, which C++ would promote to int and let overflow.
constexpr auto kMultiply = []<typename V>(V product, V x) TW_INLINE_LAMBDA {
  if constexpr (std::is_integral_v<V>) {
    return uint64_t{product} * x;
  } else {
    return product * x;
  }
};

// T is a float, or unsigned so that it wraps.
template <typename T, typename F>
void FoldRow(T identity, F combine, const std::byte* x, int64_t count, bool accumulate,
             std::byte* out) {
  const T own = Fold<Vector<T>>(count, identity, ElementsOf<Vector<T>>(x), combine);
  Store(out, accumulate ? static_cast<T>(combine(Load<T>(out), own)) : own);
}

void ReduceRow(ReduceFunction function, DType dtype, const std::byte* x, int64_t count,
               bool accumulate, std::byte* out) {
  WithElementType(dtype, [&]<typename T>(T) {
    switch (function) {
      case ReduceFunction::kMax:
      case ReduceFunction::kMin:
        return Extreme<T>(function == ReduceFunction::kMin, x, count, accumulate, out);
      case ReduceFunction::kSum:
      case ReduceFunction::kMean:
        return FoldRow<Wrapping<T>>(0, kAdd, x, count, accumulate, out);
      case ReduceFunction::kProduct:
        return FoldRow<Wrapping<T>>(1, kMultiply, x, count, accumulate, out);
    }
  });
}

}  // namespace

void AddReduceRowKernels(Kernels& kernels) { kernels.reduce.reduce_row = ReduceRow; }

}  // namespace tilewire::TW_ISA
