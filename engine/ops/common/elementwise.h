// The operator under every op that computes each element from those at the same index.
#pragma once

#include <functional>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

struct Elementwise {
  static constexpr int kMaxOperands = 3;
  // Works on dense arrays of `count` elements.
  using Kernel =
      std::function<absl::Status(const std::byte* const* operands, std::byte* out, int64_t count)>;

  const char* algorithm;
  // The type of the result.
  DType dtype;
  // The types in which the kernel reads the operands and writes the result. Each is the tensor's
  // own, unless both are floats.
  absl::InlinedVector<DType, kMaxOperands> reads;
  DType writes;
  Kernel kernel;
};

// Broadcasts the operands together. The caller has checked their number and their types.
OperatorOr PlanElementwise(absl::Span<const TensorSpec> operands, absl::string_view names,
                           Elementwise elementwise, const ResultLayout& layout, const Cpu& cpu);

}  // namespace tilewire
