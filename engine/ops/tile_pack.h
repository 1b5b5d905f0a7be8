// Cuts the last two axes of a tensor into tiles, and puts them together again.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct PackOptions {
  Tiling tiling;
  Scalar pad_value;  // What the positions beyond the matrix hold.

  static const OpDefinition<PackOptions> kDefinition;
};

struct UnpackOptions {
  Dims shape;  // The result's shape, [..., R, C].
  bool transpose_inner = false;
  bool transpose_outer = false;

  static const OpDefinition<UnpackOptions> kDefinition;
};

// The one operand is x as [..., R, C]. In the result, four axes take the place of those two.
OperatorOr PlanPack(absl::Span<const TensorSpec> operands, const PackOptions& options,
                    const ResultLayout& layout, const Cpu& cpu);

// The one operand holds the tiles, whose size is read from its shape.
OperatorOr PlanUnpack(absl::Span<const TensorSpec> operands, const UnpackOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
