// The normalizations besides layer norm. Their operands hold floats, and the result has the type of
// x, the first.
#pragma once

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// x / sqrt(mean(x^2) + epsilon) * scale, over the trailing axes. The scale broadcasts to x.
struct RmsNormOptions {
  bool has_scale = false;
  int axis = -1;  // The first normalized axis.
  double epsilon = 1e-5;

  static const OpDefinition<RmsNormOptions> kDefinition;
};

// A layer norm over each group of the channels of [batch, channels, ...]. The scale and the bias
// have an entry for each channel.
struct GroupNormOptions {
  bool has_scale = false;
  bool has_bias = false;
  int64_t groups = 0;  // With 0, each channel is a group, which makes an instance norm.
  double epsilon = 1e-5;

  static const OpDefinition<GroupNormOptions> kDefinition;
};

// x / max(norm, epsilon) along one axis.
struct LpNormOptions {
  int axis = -1;
  int64_t p = 2;  // 1 or 2.
  double epsilon = 0;

  static const OpDefinition<LpNormOptions> kDefinition;
};

}  // namespace tilewire
