// The options of the ops that exist only in graphs, laid out for designated initializers.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "tilewire/client/length.h"
#include "tilewire/client/options.h"
#include "tilewire/client/tensor_view.h"

namespace tilewire {

// Each list has one entry for all spatial axes, or one for each.
struct Pooling {
  Dims kernel;   // Empty pools the whole image.
  Dims strides;  // Empty takes the kernel's size.
  std::vector<Padding> pads;
  AutoPad auto_pad = AutoPad::kNone;
  Dims dilations;
  bool ceil_mode = false;
  bool count_padding = false;  // In an average's divisor.
  bool channels_last = false;
  // For the average of 8-bit values. The result's is by default the image's.
  std::optional<Quantization> quantization;
  std::optional<Quantization> result_quantization;
};

// What 8-bit operands of element-wise arithmetic, and its result, stand for.
struct ElementQuantization {
  Quantization a;
  Quantization b;
  Quantization result;
};

// As the attributes of ONNX's Resize.
struct Resampling {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfCropAndResize,
    kTfHalfPixelForNn
  };
  enum class Rounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };

  Dims axes;
  // One or both of these, with an entry for each axis. Without sizes, n becomes floor(n * scale).
  std::vector<Length> sizes;
  std::vector<double> scales;
  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kRoundPreferFloor;  // Of kNearest.
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  // For kTfCropAndResize: all starts and then all ends, and the value outside the image.
  std::vector<double> region;
  double outside_value = 0;
};

// What attention does to the products of queries and keys, in this order.
struct AttentionScores {
  std::optional<double> scale;  // By default 1 / sqrt(depth).
  double softcap = 0;           // If it is not 0, s becomes softcap * tanh(s / softcap).
  // The mask and the bias broadcast to [..., heads, queries, keys].
  std::optional<TensorView> mask;  // Bools. A score becomes mask_value where this is false.
  double mask_value = -std::numeric_limits<double>::infinity();
  std::optional<TensorView> bias;
  bool causal = false;  // Query i sees only the keys up to i + causal_offset.
  Length causal_offset = 0;
  bool zero_masked_rows = false;  // Gives 0 instead of NaN where every score is minus infinity.
};

}  // namespace tilewire
