// How a kernel slides over an image, for convolution and pooling.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {

enum class AutoPad : uint8_t { kNone, kSameUpper, kSameLower };

// Each list is empty, has one entry for all spatial axes, or has one for each.
struct Window {
  Dims strides;
  Dims dilations;
  std::vector<Padding> pads;
  AutoPad auto_pad = AutoPad::kNone;
};

// One spatial axis: tap t of output position p reads input p * stride + t * dilation - pad.before.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Padding pad;

  // The distance from the first tap to the last, both included.
  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  // How many positions of the padded input so many neighbouring outputs read.
  int64_t InputsFor(int64_t outputs) const { return (outputs - 1) * stride + reach(); }
};

using WindowAxes = absl::InlinedVector<WindowAxis, 3>;

// Checks the window against an image's and a kernel's spatial lengths, and finds the padding and
// the output's lengths. `ceil_mode` rounds those up, unless the last window would start in the
// padding.
absl::StatusOr<WindowAxes> ResolveWindow(const Window& window, DimSpan image, DimSpan kernel,
                                         bool ceil_mode = false);

}  // namespace tilewire
