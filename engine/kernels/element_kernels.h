// Kernels that work on dense arrays, element by element.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/output/binary_operator.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// unary_functions.h and pairwise_functions.h list the functions. Nothing else here changes when one
// is added.
enum class UnaryFunction : uint8_t;
enum class PairwiseFunction : uint8_t;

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

  // These two apply `function` to elements of a type that it takes, but not to 16-bit floats. The
  // second returns false if it meets an integer divisor of 0.
  void (*unary)(UnaryFunction function, DType dtype, const std::byte* x, std::byte* out,
                int64_t count);
  bool (*pairwise)(PairwiseFunction function, DType dtype, const std::byte* a, const std::byte* b,
                   std::byte* out, int64_t count);

  // Takes each element from `a` where its byte of `condition` is not 0, and else from `b`.
  void (*select)(int64_t element_bytes, const std::byte* condition, const std::byte* a,
                 const std::byte* b, std::byte* out, int64_t count);

  // Converts between float32, float64, the integers and bool, as the op astype does.
  void (*astype)(DType from, const std::byte* in, DType to, std::byte* out, int64_t count);

  // Quantizes to 8- or 16-bit integers, whose type the zero points must fit. NaN gives the zero
  // point.
  void (*quantize)(const float* in, const ElementScales& scales, DType to, std::byte* out,
                   int64_t count);

  // Dequantizes 8- or 16-bit integers, or int32.
  void (*dequantize)(DType from, const std::byte* in, const ElementScales& scales, float* out,
                     int64_t count);

  // Replaces each byte with its entry among the 256 of `table`.
  void (*look_up)(const std::byte* table, const std::byte* in, std::byte* out, int64_t count);

  // Dequantizes `count` values of a block format, which fill whole blocks.
  void (*dequantize_blocks)(DType format, const std::byte* in, float* out, int64_t count);
};

// One term of a weighted sum of lines.
struct Tap {
  int64_t line;
  double weight;
};

// Kernels for dense lines of `length` elements, which lie one after another.
struct LineKernels {
  // Writes the sum of the taps, in order, for float32 or float64.
  void (*blend)(DType dtype, const std::byte* lines, int64_t length, const Tap* taps,
                int64_t tap_count, std::byte* out);

  // Adds each line to `total` in turn, and writes what that holds afterwards. It takes float32,
  // float64 and the integers.
  void (*accumulate)(DType dtype, const std::byte* lines, int64_t count, int64_t length,
                     std::byte* total, std::byte* out);

  // Turns the first `pairs` pairs of one line of float32 or float64, as the op rotary does.
  void (*rotate)(DType dtype, const std::byte* x, const std::byte* cos, const std::byte* sin,
                 int64_t pairs, bool interleaved, std::byte* out);
};

}  // namespace tilewire
