// Forms multipliers and bounds from a layer's scales, in each runtime's own precision.
#include "tilewire/client/requantize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Models store their scales as float32.
absl::StatusOr<float> ToStoredScale(const char* name, double scale) {
  if (!(scale >= 0 && scale <= std::numeric_limits<float>::max())) {
    return Invalid(name, " is ", scale, " but must be finite and not negative");
  }
  return static_cast<float>(scale);
}

double Multiplier(Runtime runtime, float input, float weight, float output) {
  if (runtime != Runtime::kTfLite) return input * weight / output;
  return static_cast<double>(input) * weight / output;
}

// The integer that stands for 6, or the largest of the type.
int32_t QuantizedSix(Runtime runtime, float scale, const Requantize& requantize) {
  const float steps = 6 / scale;
  const double rounded =
      runtime == Runtime::kOnnxRuntime ? std::nearbyint(steps) : std::round(steps);
  const int64_t largest =
      std::min<int64_t>(RangeOf(requantize.dtype).max, std::numeric_limits<int32_t>::max());
  return static_cast<int32_t>(
      std::min(rounded + requantize.zero_point, static_cast<double>(largest)));
}

}  // namespace

std::optional<Runtime> ParseRuntime(std::string_view name) {
  if (name == "gemmlowp") return Runtime::kGemmlowp;
  if (name == "tflite") return Runtime::kTfLite;
  if (name == "onnxruntime") return Runtime::kOnnxRuntime;
  return std::nullopt;
}

Requantize Requantize::Fixed(std::vector<int32_t> multipliers, std::vector<int32_t> exponents,
                             int32_t zero_point, DType dtype, Rounding rounding) {
  return {.zero_point = zero_point,
          .dtype = dtype,
          .rounding = rounding,
          .multipliers = std::move(multipliers),
          .exponents = std::move(exponents)};
}

absl::StatusOr<Requantize> Requantize::Like(Runtime runtime, const Layer& layer) {
  TW_ASSIGN_OR_RETURN(const float input, ToStoredScale("input_scale", layer.input_scale));
  TW_ASSIGN_OR_RETURN(const float output, ToStoredScale("output_scale", layer.output_scale));
  if (output == 0) return Invalid("output_scale is ", layer.output_scale, " but must be positive");
  if (!IsInteger(layer.dtype))
    return Invalid("dtype is ", Name(layer.dtype), ", not an integer type");

  Requantize result{
      .zero_point = layer.zero_point,
      .dtype = layer.dtype,
      .rounding = runtime == Runtime::kOnnxRuntime ? Rounding::kFloat : Rounding::kDouble};
  for (const double scale : layer.weight_scales) {
    TW_ASSIGN_OR_RETURN(const float weight, ToStoredScale("weight_scales", scale));
    result.scales.push_back(Multiplier(runtime, input, weight, output));
  }
  if (!layer.activation) return result;

  if (layer.activation != Activation::kRelu && layer.activation != Activation::kRelu6) {
    return Invalid("activation is ", Name(*layer.activation),
                   " but only relu and relu6 are bounds");
  }
  result.min = layer.zero_point;
  if (layer.activation == Activation::kRelu6) result.max = QuantizedSix(runtime, output, result);
  return result;
}

}  // namespace tilewire
