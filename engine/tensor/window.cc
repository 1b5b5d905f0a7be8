#include "tilewire/engine/tensor/window.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr int64_t kMaxStep = std::numeric_limits<int32_t>::max();

absl::Status CheckCount(const char* name, size_t count, size_t rank) {
  if (count <= 1 || count == rank) return absl::OkStatus();
  return Invalid(name, " has ", count, " entries for ", rank, " spatial axes");
}

absl::Status CheckSteps(const char* name, DimSpan steps, size_t rank) {
  TW_RETURN_IF_ERROR(CheckCount(name, steps.size(), rank));
  if (std::ranges::all_of(steps, [](int64_t step) { return step >= 1 && step <= kMaxStep; })) {
    return absl::OkStatus();
  }
  return Invalid(name, " is ", ToString(steps), " but each must be from 1 to ", kMaxStep);
}

absl::Status CheckPads(const Window& window, size_t rank) {
  TW_RETURN_IF_ERROR(CheckCount("pads", window.pads.size(), rank));
  for (const auto [before, after] : window.pads) {
    if (std::min(before, after) < 0 || std::max(before, after) > kMaxElements) {
      return Invalid("pads has (", before, ",", after, ") but each must be from 0 to 2^48");
    }
    if (window.auto_pad != AutoPad::kNone && before + after > 0) {
      return Invalid("pads and auto_pad exclude each other");
    }
  }
  return absl::OkStatus();
}

template <typename List>
auto EntryFor(const List& list, size_t axis, typename List::value_type otherwise) {
  if (list.empty()) return otherwise;
  return list[list.size() == 1 ? 0 : axis];
}

void PadSame(AutoPad auto_pad, WindowAxis& axis) {
  axis.output = CeilDiv(axis.input, axis.stride);
  const int64_t total =
      std::max<int64_t>(0, (axis.output - 1) * axis.stride + axis.reach() - axis.input);
  const int64_t before = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  axis.pad = {before, total - before};
}

// Returns the output's length, or 0 if the kernel does not fit.
int64_t OutputLength(const WindowAxis& axis, bool ceil_mode) {
  const int64_t slack = axis.input + axis.pad.before + axis.pad.after - axis.reach() +
                        (ceil_mode ? axis.stride - 1 : 0);
  if (slack < 0) return 0;
  const int64_t last = slack / axis.stride;
  return ceil_mode && last * axis.stride >= axis.input + axis.pad.before ? last : last + 1;
}

}  // namespace

absl::StatusOr<WindowAxes> ResolveWindow(const Window& window, DimSpan image, DimSpan kernel,
                                         bool ceil_mode) {
  const size_t rank = image.size();
  if (kernel.size() != rank) {
    return Invalid("kernel ", ToString(kernel), " does not match image ", ToString(image));
  }
  TW_RETURN_IF_ERROR(CheckSteps("strides", window.strides, rank));
  TW_RETURN_IF_ERROR(CheckSteps("dilations", window.dilations, rank));
  TW_RETURN_IF_ERROR(CheckPads(window, rank));

  WindowAxes axes;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis axis = {.input = image[i],
                       .kernel = kernel[i],
                       .stride = EntryFor(window.strides, i, 1),
                       .dilation = EntryFor(window.dilations, i, 1),
                       .pad = EntryFor(window.pads, i, {})};
    if (axis.kernel < 1 || SaturatingProduct(axis.kernel, axis.dilation) > kMaxElements) {
      return Invalid("kernel is ", ToString(kernel),
                     " but each length, dilated, must be from 1 to 2^48");
    }
    if (window.auto_pad == AutoPad::kNone) {
      axis.output = OutputLength(axis, ceil_mode);
    } else {
      PadSame(window.auto_pad, axis);
    }
    if (axis.output == 0 && axis.input > 0) {
      return Invalid("kernel ", ToString(kernel), " spans ", axis.reach(), " on spatial axis ", i,
                     ", but image ", ToString(image), " with its padding has only ",
                     axis.input + axis.pad.before + axis.pad.after);
    }
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace tilewire
