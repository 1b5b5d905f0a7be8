// What a quantized integer stands for.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tilewire {

// The real number is scale * (integer - zero_point).
struct Quantization {
  std::vector<double> scales;        // One, or one for each index of `axis`. Used as float32.
  std::vector<int32_t> zero_points;  // None, one, or one for each index of `axis`.
  std::optional<int> axis;           // The last if unset.
  // In place of a list, the position among the op's operands of a scalar or vector that holds it.
  // Only quantize and dequantize take these.
  std::optional<int> scales_operand;
  std::optional<int> zero_points_operand;

  bool has_scales() const { return !scales.empty() || scales_operand.has_value(); }
  bool has_zero_points() const { return !zero_points.empty() || zero_points_operand.has_value(); }

  bool operator==(const Quantization&) const = default;
};

}  // namespace tilewire
