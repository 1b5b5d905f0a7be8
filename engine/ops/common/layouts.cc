#include "tilewire/engine/ops/common/layouts.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>
#include <utility>

namespace tilewire {
namespace {

Dims Axes(int rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

ResultLayout ChannelsInnermost(int rank, bool channels_last) {
  if (channels_last || rank < 3) return RowMajorLayout{};
  Dims axes = Axes(rank);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return OrderedLayout{std::move(axes)};
}

ResultLayout OrderedLike(const TensorSpec& spec) {
  const View& view = spec.view;
  if (IsBlockFormat(spec.dtype) || view.kind() == ViewKind::kContiguous ||
      view.kind() == ViewKind::kReshaped) {
    return RowMajorLayout{};
  }
  // An axis of length 1 has no telling stride, and goes outermost.
  const auto distance = [&](int64_t axis) {
    return view.shape()[axis] == 1 ? kMaxElements : std::abs(view.strides()[axis]);
  };
  Dims axes = Axes(view.rank());
  if (std::ranges::any_of(axes, [&](int64_t axis) { return distance(axis) == 0; })) {
    return RowMajorLayout{};
  }
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::pair(-distance(axis), axis); });
  return OrderedLayout{std::move(axes)};
}

const TensorSpec& Largest(absl::Span<const TensorSpec> operands) {
  return *std::ranges::max_element(operands, {}, [](const TensorSpec& spec) {
    // A view that is reshaped in layers says nothing about the order of its memory.
    return std::tuple(spec.rank(), spec.view.size(), spec.view.kind() != ViewKind::kReshaped);
  });
}

}  // namespace tilewire
