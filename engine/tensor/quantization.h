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

  bool operator==(const Quantization&) const = default;
};

}  // namespace tilewire
