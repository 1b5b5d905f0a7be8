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
