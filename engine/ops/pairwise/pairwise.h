// The family of ops that apply one function to each pair of elements, with NumPy's broadcasting.
#pragma once

#include <cstdint>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// kernels/pairwise_functions.h lists the functions.
enum class PairwiseFunction : uint8_t;

struct PairwiseOptions {
  PairwiseFunction function{};

  static const OpDefinition<PairwiseOptions> kDefinition;
};

// The operands are a and b, of one type. The result has that type, or is bool for a comparison.
OperatorOr PlanPairwise(absl::Span<const TensorSpec> operands, const PairwiseOptions& options,
                        const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
