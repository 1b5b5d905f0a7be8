// The ops that read or write a tensor at indices that are known only in the run.
//
// Indices are int32, int64, int8 or uint8, and negative ones count from the end. One that is out of
// range fails the run. The other tensors have one type, which is no block format.
#pragma once

#include <cstdint>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// The operands are x and the indices. The result has the indices' axes in place of `axis`.
struct GatherOptions {
  int axis = 0;

  static const OpDefinition<GatherOptions> kDefinition;
};

// The indices have the rank of x and the shape of the result. Each replaces its own index on
// `axis`.
struct GatherElementsOptions {
  int axis = 0;

  static const OpDefinition<GatherElementsOptions> kDefinition;
};

// The last axis of the indices holds an index for each of several axes of x. Those follow the
// batch axes, which both tensors start with.
struct GatherNdOptions {
  int batch_axes = 0;

  static const OpDefinition<GatherNdOptions> kDefinition;
};

// What an update does to the element that it meets.
enum class Combine : uint8_t { kReplace, kAdd, kMultiply, kMaximum, kMinimum };

// The scatters copy x, and then apply the updates, their third operand, in row-major order. Each
// goes where the gather of the same name would have read it.
struct ScatterElementsOptions {
  int axis = 0;
  Combine combine = Combine::kReplace;

  static const OpDefinition<ScatterElementsOptions> kDefinition;
};

struct ScatterNdOptions {
  Combine combine = Combine::kReplace;

  static const OpDefinition<ScatterNdOptions> kDefinition;
};

}  // namespace tilewire
