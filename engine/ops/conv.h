// Convolution in 1, 2 and 3 dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/window.h"

namespace tilewire {

struct ConvOptions {
  Window window;
  int64_t groups = 1;
  // Names the axes of x and the result. Speed follows their strides, whichever way they are named.
  bool channels_last = false;
  int32_t x_zero_point = 0;
  // There are no zero points, one, or one for each output channel.
  std::vector<int32_t> w_zero_points;
  std::vector<Stage> stages;
  Math math = Math::kStrict;

  static const OpDefinition<ConvOptions> kDefinition;
};

// The operands are x, w as [output channels, channels / groups, ...kernel], and then the tensors
// that the stages name.
OperatorOr PlanConv(absl::Span<const TensorSpec> operands, const ConvOptions& options,
                    const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
