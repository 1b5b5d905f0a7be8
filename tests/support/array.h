// Plain row-major arrays, in which tests and oracles hold values.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/tests/support/random.h"

namespace tilewire::test {

inline constexpr DType kBlockTypes[] = {DType::kQ8_0, DType::kQ4_0, DType::kQ4_K, DType::kQ5_K,
                                        DType::kQ6_K};

struct Array {
  Array() = default;
  // All zeros.
  Array(DType dtype, DimSpan shape);
  // One value for each element, or one for all.
  Array(DType dtype, DimSpan shape, const std::vector<double>& values);

  int64_t size() const { return ElementCount(shape); }

  // Elements by row-major position, converted without the engine's code. Block formats can only be
  // read, and give their dequantized values.
  double Get(int64_t position) const;
  void Set(int64_t position, double value);
  std::vector<double> Values() const;

  // The element as stored, for T of the element's size.
  template <typename T>
  T Raw(int64_t position) const {
    T value;
    std::memcpy(&value, &bytes[position * sizeof(T)], sizeof(T));
    return value;
  }
  template <typename T>
  void SetRaw(int64_t position, T value) {
    std::memcpy(&bytes[position * sizeof(T)], &value, sizeof(T));
  }

  DType dtype = DType::kFloat32;
  Dims shape;
  std::vector<std::byte> bytes;
};

// Floats in [-1, 1], integers over their whole range with many at its ends, or blocks of any codes.
Array RandomArray(Random& random, DType dtype, DimSpan shape);
// Floats or integers from `low` to `high`.
Array RandomArray(Random& random, DType dtype, DimSpan shape, double low, double high);

// Steps `index` through `shape` in row-major order.
void Advance(Dims& index, DimSpan shape);

// Equal dtype, shape and bits, but for the payloads and signs of NaNs.
::testing::AssertionResult SameBits(const Array& actual, const Array& expected);

// The largest difference between two elements at the same position; infinite for a NaN.
double MaxError(const Array& actual, const Array& expected);

// FNV-1a of the shape and the elements, all NaNs counting alike. `seed` chains several arrays.
uint64_t Hash(const Array& array, uint64_t seed = 0xcbf29ce484222325);

}  // namespace tilewire::test
