// Layer normalization computes (x - mean) / sqrt(variance + epsilon) * scale + bias, over the
// trailing axes.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct LayerNormOptions {
  bool has_scale = false;
  bool has_bias = false;
  int axis = -1;  // The first normalized axis.
  double epsilon = 1e-5;

  static const OpDefinition<LayerNormOptions> kDefinition;
};

// The operands are x, then the scale if there is one, then the bias if there is one. All hold
// floats, and the last two broadcast to x. The result has the type of x.
OperatorOr PlanLayerNorm(absl::Span<const TensorSpec> operands, const LayerNormOptions& options,
                         const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
