// How integer sums become narrow integers again, with any runtime's rounding.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/output/stage.h"

namespace tilewire {

enum class Runtime : uint8_t { kGemmlowp, kTfLite, kOnnxRuntime };

// "gemmlowp", "tflite" or "onnxruntime".
std::optional<Runtime> ParseRuntime(std::string_view name);

// round(sum * M) + zero_point, clamped to [min, max] and saturated to `dtype`. A list has one
// entry, or one for each index of `axis`: by default a product's columns or a convolution's
// channels.
struct Requantize {
  // What a quantized model records of one layer.
  struct Layer {
    double input_scale = 1;
    std::vector<double> weight_scales;
    double output_scale = 1;
    int32_t zero_point = 0;  // Of the output.
    DType dtype = DType::kInt8;
    std::optional<Activation> activation;  // ReLU or ReLU6, which become bounds.
  };

  // M = multiplier * 2^(exponent - 31), as gemmlowp and TFLite store it.
  static Requantize Fixed(std::vector<int32_t> multipliers, std::vector<int32_t> exponents,
                          int32_t zero_point = 0, DType dtype = DType::kInt8,
                          Rounding rounding = Rounding::kDouble);

  // Forms M, the rounding and the bounds as `runtime` does.
  static absl::StatusOr<Requantize> Like(Runtime runtime, const Layer& layer);

  std::vector<double> scales;  // M, unless it is given as multipliers and exponents.
  int32_t zero_point = 0;
  DType dtype = DType::kInt8;
  Rounding rounding = Rounding::kFloat;
  std::optional<int32_t> min;
  std::optional<int32_t> max;
  std::optional<int> axis;
  std::vector<int32_t> multipliers;
  std::vector<int32_t> exponents;
};

}  // namespace tilewire
