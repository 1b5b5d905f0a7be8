// The stages of an output pipeline: what happens to each sum before it is stored.
//
// A list in a stage holds one entry for the whole result, or one for each index of `axis`. That is
// an axis of the result: by default a product's columns or a convolution's channels, and otherwise
// a product's rows. A stage names a tensor by its position in the op's list of operands.
//
// A member named ..._operand names a scalar or vector that holds the list of that name, in its
// place. Its entries are checked in each run.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "tilewire/engine/output/activation.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

enum class Rounding : uint8_t {
  kFloat,   // Rounds as ONNX Runtime does.
  kDouble,  // Rounds as gemmlowp and TFLite's double rounding do.
  kSingle,  // Rounds as TFLite's single rounding does.
};

// Returns the rounding's name: "float", "double" or "single".
const char* Name(Rounding rounding);
std::optional<Rounding> ParseRounding(std::string_view name);

// Computes x * alpha on floats.
struct ScaleStage {
  double alpha = 1;
};

// Computes x + vector[index on axis] on floats or integers.
struct BiasStage {
  int operand = 0;
  std::optional<int> axis;
};

// Computes x + beta * tensor on floats, with the tensor broadcast to the result's shape.
struct AddStage {
  int operand = 0;
  double beta = 1;
};

// Computes x * tensor on floats, with the tensor broadcast to the result's shape.
struct MultiplyStage {
  int operand = 0;
};

// Keeps a float where the bool `condition` is true, or with `invert` false, and else takes the
// element of `otherwise`. Both tensors are broadcast to the result's shape.
struct WhereStage {
  int condition = 0;
  int otherwise = 0;
  bool invert = false;
};

// Integers take only ReLU, and only before they are rescaled.
struct ActivateStage {
  Activation function = Activation::kRelu;
  double slope = 0.01;  // The slope of leaky ReLU.
};

// Clamps floats or integers.
struct ClampStage {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

// Computes round(x * M) + zero_point on integers, where M is a scale or multiplier * 2^(exponent -
// 31).
struct RequantizeStage {
  std::vector<double> scales;
  std::vector<int32_t> multipliers;
  std::vector<int32_t> exponents;
  int32_t zero_point = 0;
  Rounding rounding = Rounding::kFloat;
  std::optional<int> axis;
  std::optional<int> scales_operand;
  std::optional<int> multipliers_operand;
  std::optional<int> exponents_operand;
};

// Computes (x + offset) * multiplier / 2^shift on integers, with ties away from zero.
struct IntegerScaleStage {
  std::vector<int32_t> offsets;
  std::vector<int32_t> multipliers;
  int32_t shift = 0;
  std::optional<int> axis;
  std::optional<int> offsets_operand;
  std::optional<int> multipliers_operand;
};

// Computes zero + amplitude * tanh((x - zero) / amplitude) on integers, in gemmlowp's fixed point.
struct FixedPointTanhStage {
  int32_t zero = 0;
  int32_t amplitude = 1;
};

// Converts integers to float32 as float(x) * float(scale).
struct DequantizeStage {
  std::vector<double> scales;
  std::optional<int> axis;
  std::optional<int> scales_operand;
};

// Converts float32 to integers: x / scale to nearest even, plus the zero point. NaN gives the zero
// point.
struct QuantizeStage {
  double scale = 1;
  int32_t zero_point = 0;
};

// Sets the result's type, and comes last. Floats round to nearest even; integers saturate unless
// `truncate` is set.
struct CastStage {
  DType dtype = DType::kFloat32;
  bool truncate = false;
};

using Stage = std::variant<ScaleStage, BiasStage, AddStage, ActivateStage, ClampStage,
                           RequantizeStage, IntegerScaleStage, FixedPointTanhStage, DequantizeStage,
                           QuantizeStage, CastStage, MultiplyStage, WhereStage>;

// The most stages that one pipeline may have.
inline constexpr int kMaxStages = 16;

}  // namespace tilewire
