// Kernels that reduce dense rows or columns, in orders that no vector width changes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/output.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// reduce_functions.h lists the functions. Nothing else here changes when one is added.
enum class ReduceFunction : uint8_t;

// The sums of x - center and of its square.
struct Moments {
  double sum = 0;
  double squares = 0;
};

// The row kernels for one type, float32 or float64. Numbers pass as doubles and are rounded to that
// type. A row is summed in as many interleaved chains as fill 64 bytes, which are then added in
// pairs.
struct RowKernels {
  // Returns the largest element, ignoring NaN.
  double (*max)(const std::byte* x, int64_t count);
  // The sum of x - center.
  double (*sum)(const std::byte* x, int64_t count, double center);
  // The sum of |x|.
  double (*magnitude)(const std::byte* x, int64_t count);
  Moments (*moments)(const std::byte* x, int64_t count, double center);
  // Writes exp(x - shift), and returns the sum of that.
  double (*exponentiate)(const std::byte* x, int64_t count, double shift, std::byte* out);
  // Returns that sum without the elements that equal `shift`, and adds their number to `equal`.
  double (*exponentiate_others)(const std::byte* x, int64_t count, double shift, double& equal);
  // Divides `x` in place.
  void (*divide)(std::byte* x, int64_t count, double divisor);
  // Writes ((x - center) - shift) * factor * scale + bias. The last two are rows, or null.
  void (*standardize)(const std::byte* x, int64_t count, double center, double shift, double factor,
                      const std::byte* scale, const std::byte* bias, std::byte* out);

  // Adds the rows to `sums`, in order and in float64.
  void (*add_rows)(ConstRows x, int64_t rows, int64_t columns, double* sums);
  // Writes sums / divisors.
  void (*average)(const double* sums, const double* divisors, int64_t count, std::byte* out);
};

struct FloatRange {
  float low = 0;
  float high = 0;
};

struct ReduceKernels {
  RowKernels float32;
  RowKernels float64;

  // Writes each column's largest element, which with `accumulate` may be the one already in `out`.
  // It takes float32, float64, int8 and uint8. NaN comes through, and +0 is larger than -0.
  void (*max_of_rows)(DType dtype, ConstRows x, int64_t rows, int64_t columns, bool accumulate,
                      std::byte* out);

  // Reduces a row to one element of its type, taking in the one at `out` if `accumulate` is set. It
  // takes float32, float64 and the integers. A mean is left as a sum.
  void (*reduce_row)(ReduceFunction function, DType dtype, const std::byte* x, int64_t count,
                     bool accumulate, std::byte* out);

  // Widens `range`, which holds 0, to hold the finite elements.
  void (*widen_range)(const float* x, int64_t count, FloatRange& range);

  // Returns the position of the first element that is at least `*bound`, or with `below` at most
  // that, or else `count`. It takes float32, float64 and the integers.
  int64_t (*find_reaching)(DType dtype, const std::byte* x, int64_t count, const std::byte* bound,
                           bool below);
};

}  // namespace tilewire
