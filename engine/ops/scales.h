// A quantization, checked against its tensor and put in the form that kernels take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tilewire/engine/kernels/element_kernels.h"
#include "tilewire/engine/ops/cell_io.h"
#include "tilewire/engine/tensor/quantization.h"

namespace tilewire {

enum class ScaleUse : uint8_t { kDequantize, kQuantize };

struct Scales {
  // Equally long: one, or one for each index of `axis`.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  std::optional<int> axis;  // Unset for one.

  ElementScales elements() const { return {scales.data(), zero_points.data()}; }
};

// For a tensor of this integer type and shape. Errors name the field within `name`.
absl::StatusOr<Scales> ResolveScales(const char* name, const Quantization& quantization,
                                     DType dtype, DimSpan shape, ScaleUse use);

// The same where only one scale and one zero point are allowed.
absl::StatusOr<Scales> ResolveOneScale(const char* name, const Quantization& quantization,
                                       DType dtype, ScaleUse use);

// Spreads scales and zero points that run along an axis over the elements of cells.
class ScaleReader {
 public:
  // For the cells of a tensor of `shape`, permuted by `order`.
  ScaleReader(DimSpan shape, std::optional<int> axis, DimSpan order, int64_t capacity, Isa isa,
              ScratchLayout& scratch);

  ElementScales Read(const ElementScales& lists, const Cell& cell, std::byte* scratch) const;

 private:
  std::vector<CellIo>
      lists_;  // None without an axis, and otherwise the scales and the zero points.
};

}  // namespace tilewire
