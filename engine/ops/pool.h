// Max and average pooling in 1, 2 and 3 dimensions.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/quantization.h"
#include "tilewire/engine/tensor/window.h"

namespace tilewire {

enum class Reduction : uint8_t { kMax, kAverage };

struct PoolOptions {
  Reduction reduction = Reduction::kMax;
  // The kernel has one entry, or one for each spatial axis. An empty kernel pools the whole image.
  Dims kernel;
  Window window;
  bool ceil_mode = false;
  bool count_padding = false;  // Whether padding counts in an average's divisor.
  // Names the axes of x and the result. Speed follows their strides, whichever way they are named.
  bool channels_last = false;
  // An average of 8-bit x takes these quantizations, each with one scale. The result's is that of x
  // if unset.
  std::optional<Quantization> x_quantization;
  std::optional<Quantization> result_quantization;

  static const OpDefinition<PoolOptions> kDefinition;
};

// The one operand holds floats, int8 or uint8. The result has its type.
OperatorOr PlanPool(absl::Span<const TensorSpec> operands, const PoolOptions& options,
                    const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
