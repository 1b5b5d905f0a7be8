// What a quantized integer stands for.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tilewire {

// The real number is scale * (integer - zero_point).
struct Quantization {
  // There is one scale, or one for each index of `axis`. They are used as float32.
  std::vector<double> scales;
  // There are no zero points, one, or one for each index of `axis`.
  std::vector<int32_t> zero_points;
  std::optional<int> axis;  // An unset axis means the last.
  // In place of a list, these give the position among the op's operands of a scalar or vector that
  // holds it. Only quantize and dequantize take them.
  std::optional<int> scales_operand;
  std::optional<int> zero_points_operand;

  bool has_scales() const { return !scales.empty() || scales_operand.has_value(); }
  bool has_zero_points() const { return !zero_points.empty() || zero_points_operand.has_value(); }

  bool operator==(const Quantization&) const = default;
};

}  // namespace tilewire
