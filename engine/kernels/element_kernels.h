// Kernels that work on dense arrays, element by element.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/output/binary_operator.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// unary_functions.h lists them. Nothing else here changes when one is added.
enum class UnaryFunction : uint8_t;

// One scale and zero point for all the elements, or one of each for each.
struct ElementScales {
  const float* scales = nullptr;
  const int32_t* zero_points = nullptr;
  bool per_element = false;
};

struct ElementKernels {
  // For float32, float64 and the integers. `out` may be `a` or `b`.
  void (*binary)(BinaryOperator op, DType dtype, const std::byte* a, const std::byte* b,
                 std::byte* out, int64_t count);

  // For float32 and float64.
  void (*unary)(UnaryFunction function, DType dtype, const std::byte* x, std::byte* out,
                int64_t count);

  // To int8, uint8 or int16, which the zero points fit. NaN gives the zero point.
  void (*quantize)(const float* in, const ElementScales& scales, DType to, std::byte* out,
                   int64_t count);

  // From those, or from int32.
  void (*dequantize)(DType from, const std::byte* in, const ElementScales& scales, float* out,
                     int64_t count);

  // `count` values, in whole blocks.
  void (*dequantize_blocks)(DType format, const std::byte* in, float* out, int64_t count);
};

}  // namespace tilewire
