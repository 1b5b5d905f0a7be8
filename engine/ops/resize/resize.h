// Resizes some axes of a tensor by interpolation, one axis after another.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/formula.h"

namespace tilewire {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// How an index of the result maps to a position in x. The names and formulas are ONNX's.
enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfCropAndResize,
  kTfHalfPixelForNn,
};

// Which neighbour of a position counts as the nearest.
enum class NearestRounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };

struct ResizeOptions {
  Dims axes;
  // Each list is empty or has an entry for each of the axes. Sizes give the result's lengths, which
  // are otherwise floor(length * scale) in float32. Scales give the positions, which otherwise
  // follow from the lengths.
  std::vector<LengthOption> sizes;
  std::vector<double> scales;
  Interpolation mode = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  NearestRounding rounding = NearestRounding::kRoundPreferFloor;
  double cubic_coefficient = -0.75;
  // Neighbours beyond the edge get no weight, where otherwise the edge would stand in for them.
  bool exclude_outside = false;
  // The filter widens as an axis shrinks.
  bool antialias = false;
  // For kTfCropAndResize: the start of each axis and then the end of each, as shares of its length,
  // and the result for positions outside x.
  std::vector<double> region;
  double outside_value = 0;

  static const OpDefinition<ResizeOptions> kDefinition;
};

// The one operand holds floats or, for kNearest, any type but a block format.
OperatorOr PlanResize(absl::Span<const TensorSpec> operands, const ResizeOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
