// Every op reads and writes any strides, so these choices change the speed and nothing else.
#include "tilewire/engine/program/layouts.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace tilewire {
namespace {

template <typename... Kinds>
bool IsAnyOf(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

Dims Axes(int rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

ResultLayout ChannelsLast(int rank, bool is_named_so) {
  if (is_named_so || rank < 3) return RowMajorLayout{};
  Dims axes = Axes(rank);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return OrderedLayout{std::move(axes)};
}

// The dense layout whose axes are in the same order as the view's.
ResultLayout OrderedLike(const View& view) {
  if (view.kind() == ViewKind::kContiguous || view.kind() == ViewKind::kReshaped) {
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

const TensorSpec& Largest(absl::Span<const TensorSpec> specs) {
  return *std::ranges::max_element(
      specs, {}, [](const TensorSpec& spec) { return std::pair(spec.rank(), spec.view.size()); });
}

}  // namespace

ResultLayout PreferredLayout(const Call& call) {
  const Op& op = *call.op;
  const TensorSpec& x = call.specs[0];
  if (const auto* conv = std::get_if<ConvOptions>(&op)) {
    return ChannelsLast(x.rank(), conv->channels_last);
  }
  if (const auto* conv = std::get_if<ConvTransposeOptions>(&op)) {
    return ChannelsLast(x.rank(), conv->channels_last);
  }
  if (IsBlockFormat(x.dtype)) return RowMajorLayout{};
  if (IsAnyOf<BinaryOptions, ConcatOptions>(op)) return OrderedLike(Largest(call.specs).view);
  if (IsAnyOf<MapOptions, RequantizeOptions, QuantizeOptions, DequantizeOptions, PoolOptions>(op)) {
    return OrderedLike(x.view);
  }
  return RowMajorLayout{};
}

bool SuitsReaders(const View& view, absl::Span<const Use* const> readers) {
  return std::ranges::all_of(readers, [&](const Use* use) {
    absl::StatusOr<View> seen = view;
    for (const ViewStep& step : use->steps) {
      seen = seen->Apply(step);
      if (!seen.ok()) return true;  // The reader reports it.
    }
    return seen->kind() != ViewKind::kReshaped;
  });
}

bool CanWriteOutput(const Op& op, const Use& use, const ResultLayout& layout) {
  if (std::holds_alternative<RowMajorLayout>(layout)) {
    return std::ranges::all_of(
        use.steps, [](const ViewStep& step) { return std::holds_alternative<ReshapeStep>(step); });
  }
  // An op takes one layout: that of its first result or, for top-k, of both.
  if (!use.steps.empty() || use.value.index != 0 || IsAnyOf<TopKOptions>(op)) return false;
  return !IsAnyOf<ConvTransposeOptions>(op) || !std::holds_alternative<Tiling>(layout);
}

}  // namespace tilewire
