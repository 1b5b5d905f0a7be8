// Rotary position embedding: turns pairs of elements along the last axis by given angles.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct RotaryOptions {
  // A pair is two neighbours. Otherwise it has an element in each half of what is turned.
  bool interleaved = false;

  static const OpDefinition<RotaryOptions> kDefinition;
};

// The operands are x, cos and sin, which hold floats. The last axis of the last two has an entry
// for each pair, and their other axes broadcast to those of x. Elements after the pairs are copied.
OperatorOr PlanRotary(absl::Span<const TensorSpec> operands, const RotaryOptions& options,
                      const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
