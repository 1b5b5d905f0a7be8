// Attention, softmax(q @ k.T * scale) @ v, in memory that grows with the lengths and not with their
// product.
#pragma once

#include <limits>
#include <optional>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/formula.h"

namespace tilewire {

// A score is scaled, capped, masked and biased, in that order.
struct AttentionOptions {
  bool has_mask = false;
  bool has_bias = false;
  std::optional<double> scale;  // The default is 1 / sqrt(depth).
  // Query i sees only the keys up to i + causal_offset.
  bool causal = false;
  LengthOption causal_offset;
  // The score where the mask is false.
  double mask_value = -std::numeric_limits<double>::infinity();
  // Unless this is 0, a score s becomes softcap * tanh(s / softcap).
  double softcap = 0;
  // A query whose every score is minus infinity gives 0, and not NaN.
  bool zero_masked_rows = false;

  static const OpDefinition<AttentionOptions> kDefinition;
};

// The operands are q [..., queries, depth], k [..., keys, depth] and v [..., keys, value depth],
// then a bool mask and a bias if there are any, which broadcast to [..., queries, keys]. The
// leading axes broadcast, and the last of them, the heads, may be longer by a whole factor in q
// than in k and v. Floats are float32, float16 or bfloat16, and the result has the type of q.
OperatorOr PlanAttention(absl::Span<const TensorSpec> operands, const AttentionOptions& options,
                         const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
