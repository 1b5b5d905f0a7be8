// Runs attention on operands that have been checked and broadcast.
#pragma once

#include <optional>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// Every tensor has the leading axes of the result, but that k and v may have fewer heads.
struct AttentionProblem {
  TensorSpec q;
  TensorSpec k;
  TensorSpec v;
  std::optional<TensorSpec> mask;
  std::optional<TensorSpec> bias;
  int64_t group = 1;  // How many heads of q share one of k and v.
  float scale = 1;
  float softcap = 0;
  float mask_value = 0;
  int64_t horizon = kMaxElements;  // Query i sees the keys up to i + horizon.
  float unattended = 0;            // The result for a query that sees no key.
};

OperatorOr PlanAttentionProblem(const AttentionProblem& problem, const ResultSpec& result,
                                const Cpu& cpu);

}  // namespace tilewire
