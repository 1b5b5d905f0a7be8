// Loops over dense arrays of any length and element type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/generic/vector.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire::TW_ISA {

// Calls f(first, lanes) for each vector's worth of `count` elements. Only the last may be short.
template <typename V, typename F>
TW_INLINE void ForEachVector(int64_t count, F f) {
  int64_t first = 0;
  for (; first + kLanes<V> <= count; first += kLanes<V>) f(first, kLanes<V>);
  if (first < count) f(first, count - first);
}

// Loads the `lanes` elements from element `first`, and zeroes the other lanes.
template <typename V>
TW_INLINE V LoadAt(const void* array, int64_t first, int64_t lanes) {
  return LoadFirst<V>(static_cast<const Lane<V>*>(array) + first, lanes);
}

template <typename V>
TW_INLINE void StoreAt(void* array, int64_t first, int64_t lanes, V value) {
  StoreFirst(static_cast<Lane<V>*>(array) + first, value, lanes);
}

// Writes f(a, b), a vector at a time. The results may have another type, with as many lanes.
template <typename T, typename F>
TW_INLINE void Combine(const std::byte* a, const std::byte* b, std::byte* out, int64_t count, F f) {
  using V = Vector<T>;
  ForEachVector<V>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    StoreAt(out, first, lanes, f(LoadAt<V>(a, first, lanes), LoadAt<V>(b, first, lanes)));
  });
}

// A vector of T with as many lanes as V has.
template <typename T, typename V>
using LanesLike = Vector<T, kLanes<V> * sizeof(T)>;

// Turns the result of a comparison into bools.
template <typename Mask>
TW_INLINE auto ToBools(Mask mask) {
  return -Convert<LanesLike<int8_t, Mask>>(mask);
}

// The type in which sums and products of T wrap. It is T itself for floats.
template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

// Divides integers towards zero. The one quotient that does not fit wraps.
template <typename T>
TW_INLINE T Quotient(T x, T divisor) {
  const bool negates = std::is_signed_v<T> && divisor == static_cast<T>(-1);
  return static_cast<T>(negates ? 0 - static_cast<uint64_t>(x) : x / divisor);
}

// Returns f(T{}), where T is the C++ type of float32, float64 or an integer type.
template <typename F>
TW_INLINE auto WithElementType(DType dtype, F f) {
  switch (dtype) {
    case DType::kFloat64:
      return f(double{});
    case DType::kInt8:
      return f(int8_t{});
    case DType::kUInt8:
      return f(uint8_t{});
    case DType::kInt16:
      return f(int16_t{});
    case DType::kUInt16:
      return f(uint16_t{});
    case DType::kInt32:
      return f(int32_t{});
    case DType::kUInt32:
      return f(uint32_t{});
    case DType::kInt64:
      return f(int64_t{});
    case DType::kUInt64:
      return f(uint64_t{});
    default:
      return f(float{});
  }
}

}  // namespace tilewire::TW_ISA
