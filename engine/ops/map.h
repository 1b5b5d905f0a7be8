// The output pipeline on its own: activations, clamps, casts and requantization of a given tensor.
#pragma once

#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct MapOptions {
  std::vector<Stage> stages;

  static const OpDefinition<MapOptions> kDefinition;
};

// A map whose operand must hold int32 sums.
struct RequantizeOptions : MapOptions {
  static const OpDefinition<RequantizeOptions> kDefinition;
};

// The operands are x, and then the tensors that the stages name. x holds floats, or int32, int16,
// int8 or uint8, which enter the pipeline as int32. Its last two axes count as rows and columns.
// Without a stage that changes it, the result has the type of x.
OperatorOr PlanMap(absl::Span<const TensorSpec> operands, const MapOptions& options,
                   const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
