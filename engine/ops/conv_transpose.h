// Transposed convolution in 1, 2 and 3 dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/window.h"

namespace tilewire {

struct ConvTransposeOptions {
  // The pads crop the result, and SAME padding gives output = input * stride.
  Window window;
  // Positions added at the end of each spatial axis: no entry, one for all, or one for each.
  Dims output_padding;
  int64_t groups = 1;
  bool channels_last = false;
  std::vector<Stage> stages;
  Math math = Math::kStrict;

  static const OpDefinition<ConvTransposeOptions> kDefinition;
};

// Output positions that are whole strides apart read the same taps. Each such phase is planned as a
// convolution of its own, so their number, the product of the strides, has a limit.
inline constexpr int64_t kMaxPhases = 4096;
int64_t PhaseCount(const ConvTransposeOptions& options, int spatial_rank);

// The operands are x, w as [channels, output channels / groups, ...kernel], and then the tensors
// that the stages name. The layout is not a tiling.
OperatorOr PlanConvTranspose(absl::Span<const TensorSpec> operands,
                             const ConvTransposeOptions& options, const ResultLayout& layout,
                             const Cpu& cpu);

}  // namespace tilewire
