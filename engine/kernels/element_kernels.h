// Kernels that work on dense arrays, element by element.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/output/binary_operator.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// unary_functions.h lists the functions. Nothing else here changes when one is added.
enum class UnaryFunction : uint8_t;

// One scale and zero point for all the elements, or a scale and a zero point for each element.
struct ElementScales {
  const float* scales = nullptr;
  const int32_t* zero_points = nullptr;
  bool per_element = false;
};

struct ElementKernels {
  // Applies `op` to float32, float64 or integer elements. `out` may be `a` or `b`.
  void (*binary)(BinaryOperator op, DType dtype, const std::byte* a, const std::byte* b,
                 std::byte* out, int64_t count);

  // Applies `function` to float32 or float64 elements.
  void (*unary)(UnaryFunction function, DType dtype, const std::byte* x, std::byte* out,
                int64_t count);

  // Quantizes to int8, uint8 or int16, a type that the zero points must fit. NaN gives the zero
  // point.
  void (*quantize)(const float* in, const ElementScales& scales, DType to, std::byte* out,
                   int64_t count);

  // Dequantizes int8, uint8, int16 or int32 elements.
  void (*dequantize)(DType from, const std::byte* in, const ElementScales& scales, float* out,
                     int64_t count);

  // Dequantizes `count` values of a block format, which fill whole blocks.
  void (*dequantize_blocks)(DType format, const std::byte* in, float* out, int64_t count);
};

}  // namespace tilewire
