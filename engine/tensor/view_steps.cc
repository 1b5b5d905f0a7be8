// Implements the view steps. None lets a valid index reach an element that no valid index reached
// before.
#include <algorithm>
#include <bit>
#include <bitset>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>
#include <variant>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {
namespace {

// Padding has positions too, which nobody reads. They stay within this limit, so that sums of them
// cannot overflow.
constexpr int64_t kMaxPaddedReach = kMaxElements << 6;

bool IsAllPadding(const Layer& layer) {
  return std::ranges::any_of(layer.valid, [](Interval v) { return v.begin >= v.end; });
}

// Whether two fills are the same in every dtype.
bool SameFill(const Scalar& a, const Scalar& b) {
  const double real = ToDouble(a);
  return std::bit_cast<uint64_t>(real) == std::bit_cast<uint64_t>(ToDouble(b)) &&
         (a == b || !(std::abs(real) >= 0x1p53));
}

absl::StatusOr<Dims> InferShape(DimSpan from, DimSpan to) {
  Dims shape(to.begin(), to.end());
  auto* const unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::ranges::count(shape, -1) > 0) return Invalid(ToString(to), " has more than one -1");
  TW_RETURN_IF_ERROR(CheckShape(shape));
  const int64_t count = ElementCount(from);
  const int64_t known = ElementCount(shape);
  if (unknown == shape.end() ? known != count : known == 0 || count % known != 0) {
    return Invalid("the ", count, " elements of ", ToString(from), " do not fill ", ToString(to));
  }
  if (unknown != shape.end()) *unknown = count / known;
  return shape;
}

// Neighbouring axes of a layer that act as one.
struct Run {
  int64_t length;
  int64_t stride;
  Interval valid;
};

// The longest runs, the innermost last.
absl::InlinedVector<Run, 6> MergeAxes(const Layer& layer) {
  absl::InlinedVector<Run, 6> runs;
  for (size_t axis = 0; axis < layer.shape.size(); ++axis) {
    const Run run = {layer.shape[axis], layer.strides[axis], layer.valid[axis]};
    if (run.length == 1) continue;
    if (runs.empty() || runs.back().stride != run.stride * run.length ||
        run.valid != Interval{0, run.length}) {
      runs.push_back(run);
      continue;
    }
    Run& outer = runs.back();
    outer = {outer.length * run.length,
             run.stride,
             {outer.valid.begin * run.length, outer.valid.end * run.length}};
  }
  return runs;
}

// Gives a layer with a valid element another shape, if strides and intervals can express that.
bool TryReshape(Layer& layer, const Dims& shape) {
  absl::InlinedVector<Run, 6> runs = MergeAxes(layer);
  Dims strides(shape.size(), 1);
  absl::InlinedVector<Interval, 6> valid(shape.size(), {0, 1});
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t length = shape[axis];
    if (runs.empty()) {
      if (axis + 1 < shape.size()) strides[axis] = strides[axis + 1] * shape[axis + 1];
      continue;
    }
    Run& run = runs.back();
    strides[axis] = run.stride;
    if (length == run.length) {
      valid[axis] = run.valid;
      runs.pop_back();
      continue;
    }
    if (run.length % length != 0 || run.valid.begin % length != 0 || run.valid.end % length != 0) {
      return false;
    }
    valid[axis] = {0, length};
    run = {run.length / length,
           run.stride * length,
           {run.valid.begin / length, run.valid.end / length}};
  }
  layer.shape = shape;
  layer.strides = std::move(strides);
  layer.valid = std::move(valid);
  return true;
}

// Whether `top` reads all of `below`, in order.
bool OnlyReshapes(const Layer& top, const Layer& below) {
  if (top.offset != 0 || top.padded() || ElementCount(top.shape) != ElementCount(below.shape)) {
    return false;
  }
  const auto runs = MergeAxes(top);
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

// Keeps `count` indices of an axis, from `first` and `step` apart.
void Take(Layer& layer, size_t axis, int64_t first, int64_t count, int64_t step) {
  if (count <= 1) step = 1;
  if (count == 0) first = 0;
  const auto [begin, end] = layer.valid[axis];
  const auto taken_within = [&](int64_t distance) {
    return std::min(CeilDiv(std::max<int64_t>(distance, 0), std::abs(step)), count);
  };
  layer.valid[axis] =
      step > 0 ? Interval{taken_within(begin - first), taken_within(end - first)}
               : Interval{taken_within(first - end + 1), taken_within(first - begin + 1)};
  layer.offset += first * layer.strides[axis];
  layer.strides[axis] *= step;
  layer.shape[axis] = count;
}

void TakeRange(Layer& layer, size_t axis, const Range& range) {
  const int64_t length = layer.shape[axis];
  const int64_t step = std::clamp(range.step, -kMaxElements, kMaxElements);
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto resolve = [&](std::optional<int64_t> bound, int64_t otherwise) {
    if (!bound.has_value()) return otherwise;
    return std::clamp(*bound < 0 ? *bound + length : *bound, low, high);
  };
  const int64_t first = resolve(range.start, step > 0 ? low : high);
  const int64_t stop = resolve(range.stop, step > 0 ? high : low);
  const int64_t distance = std::max<int64_t>(step > 0 ? stop - first : first - stop, 0);
  Take(layer, axis, first, CeilDiv(distance, std::abs(step)), step);
}

absl::StatusOr<Dims> PaddedShape(const Dims& shape, absl::Span<const Padding> pads) {
  if (pads.size() != shape.size()) {
    return Invalid("shape ", ToString(shape), " needs ", shape.size(), " pairs, not ", pads.size());
  }
  Dims padded = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = pads[axis];
    if (std::max(before, after) > kMaxElements) {
      return Invalid("(", before, ",", after, ") on axis ", axis, " is more than 2^48");
    }
    if (std::min(before, after) < -shape[axis] || before + after < -shape[axis]) {
      return Invalid("(", before, ",", after, ") crops more than the ", shape[axis],
                     " elements of axis ", axis);
    }
    padded[axis] += before + after;
  }
  TW_RETURN_IF_ERROR(CheckShape(padded));
  return padded;
}

// Widens a layer to `shape`, with the positive amounts of `pads`.
absl::Status Widen(Layer& layer, const Dims& shape, absl::Span<const Padding> pads) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (SaturatingProduct(std::abs(layer.strides[axis]), shape[axis]) > kMaxPaddedReach) {
      return Invalid("axis ", axis, " would span more than 2^54 positions");
    }
    const int64_t before = std::max<int64_t>(pads[axis].before, 0);
    layer.offset -= before * layer.strides[axis];
    layer.valid[axis] = {layer.valid[axis].begin + before, layer.valid[axis].end + before};
  }
  layer.shape = shape;
  return absl::OkStatus();
}

// The axes in [0, rank), none of them twice.
absl::StatusOr<Dims> DistinctAxes(DimSpan axes, int rank) {
  Dims resolved;
  std::bitset<kMaxRank> seen;
  for (const int64_t given : axes) {
    TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (seen[axis]) return Invalid(ToString(axes), " names axis ", axis, " twice");
    seen.set(axis);
    resolved.push_back(axis);
  }
  return resolved;
}

}  // namespace

void View::Simplify() {
  Layer& top = layers_.back();
  if (ElementCount(top.shape) == 0) {
    *this = View(top.shape);
  } else if (!top.padded()) {
    top.fill = {};
  } else if (IsAllPadding(top)) {
    top.offset = 0;
    std::ranges::fill(top.strides, 0);
    std::ranges::fill(top.valid, Interval{});
    if (layers_.size() > 1) layers_.erase(layers_.begin(), layers_.end() - 1);
  }
}

absl::StatusOr<View> View::Apply(const ViewStep& step, absl::Span<const NamedLength> names) const {
  if (!FormulasOf(step).empty()) {
    TW_ASSIGN_OR_RETURN(const ViewStep evaluated, EvaluateFormulas(step, {names, shape()}));
    return Apply(evaluated);
  }
  struct Applier {
    const View* view;
    auto operator()(const ReshapeStep& s) const { return view->Reshape(s.shape); }
    auto operator()(const PermuteStep& s) const { return view->Permute(s.axes); }
    auto operator()(const ExpandStep& s) const { return view->Expand(s.shape); }
    auto operator()(const PadStep& s) const { return view->Pad(s.pads, s.value); }
    auto operator()(const SliceStep& s) const { return view->Slice(s.ranges); }
    auto operator()(const FlipStep& s) const { return view->Flip(s.axes); }
  };
  return std::visit(Applier{this}, step);
}

absl::StatusOr<View> View::Reshape(DimSpan shape) const {
  TW_ASSIGN_OR_RETURN(const Dims target, Annotate(InferShape(this->shape(), shape), "reshape"));
  if (target == this->shape()) return *this;
  if (size() == 0) return View(target);

  View view = *this;
  if (layers_.size() > 1 && OnlyReshapes(layers_.back(), layers_[layers_.size() - 2])) {
    view.layers_.pop_back();
  }
  Layer& top = view.layers_.back();
  if (IsAllPadding(top) && !target.empty()) {
    top.shape = target;
    top.strides.assign(target.size(), 0);
    top.valid.assign(target.size(), {});
  } else if (IsAllPadding(top) || !TryReshape(top, target)) {
    TW_RETURN_IF_ERROR(view.Push(target));
  }
  return view;
}

absl::StatusOr<View> View::Permute(DimSpan axes) const {
  if (axes.size() != shape().size()) {
    return Invalid("permute: ", ToString(axes), " does not name each axis of ", ToString(shape()));
  }
  TW_ASSIGN_OR_RETURN(const Dims order, Annotate(DistinctAxes(axes, rank()), "permute"));
  View view = *this;
  const Layer& from = layers_.back();
  Layer& to = view.layers_.back();
  for (size_t axis = 0; axis < order.size(); ++axis) {
    to.shape[axis] = from.shape[order[axis]];
    to.strides[axis] = from.strides[order[axis]];
    to.valid[axis] = from.valid[order[axis]];
  }
  return view;
}

absl::StatusOr<View> View::Expand(DimSpan shape) const {
  const auto refuse = [&] {
    return Invalid("expand: ", ToString(this->shape()), " does not broadcast to ", ToString(shape));
  };
  if (shape.size() < this->shape().size() || shape.size() > kMaxRank) return refuse();
  const size_t added = shape.size() - this->shape().size();
  View view = *this;
  Layer& top = view.layers_.back();
  if (added > 0) {
    top.shape.insert(top.shape.begin(), added, 1);
    top.strides.insert(top.strides.begin(), added, 0);
    top.valid.insert(top.valid.begin(), added, {0, 1});
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t length = shape[axis];
    if (length == top.shape[axis] || (length == -1 && axis >= added)) continue;
    if (top.shape[axis] != 1 || length < 0) return refuse();
    top.shape[axis] = length;
    top.strides[axis] = 0;
    top.valid[axis].end *= length;
  }
  TW_RETURN_IF_ERROR(Annotate(CheckShape(top.shape), "expand"));
  view.Simplify();
  return view;
}

absl::StatusOr<View> View::Pad(absl::Span<const Padding> pads, const Scalar& value) const {
  TW_ASSIGN_OR_RETURN(const Dims padded, Annotate(PaddedShape(shape(), pads), "pad"));
  View view = *this;
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const int64_t first = std::max<int64_t>(-pads[axis].before, 0);
    const int64_t end = shape()[axis] + std::min<int64_t>(pads[axis].after, 0);
    Take(view.layers_.back(), axis, first, end - first, 1);
  }
  view.Simplify();
  if (view.shape() == padded) return view;

  if (const Layer& top = view.layers_.back(); top.padded() && !SameFill(top.fill, value)) {
    TW_RETURN_IF_ERROR(view.Push(Dims(top.shape)));
  }
  view.layers_.back().fill = value;
  TW_RETURN_IF_ERROR(Annotate(Widen(view.layers_.back(), padded, pads), "pad"));
  view.Simplify();
  return view;
}

absl::StatusOr<View> View::Slice(absl::Span<const Range> ranges) const {
  if (ranges.size() > shape().size()) {
    return Invalid("slice: ", ranges.size(), " ranges are too many for ", ToString(shape()));
  }
  View view = *this;
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    if (ranges[axis].step == 0) return Invalid("slice: the step on axis ", axis, " is 0");
    TakeRange(view.layers_.back(), axis, ranges[axis]);
  }
  view.Simplify();
  return view;
}

absl::StatusOr<View> View::Flip(DimSpan axes) const {
  TW_ASSIGN_OR_RETURN(const Dims flipped, Annotate(DistinctAxes(axes, rank()), "flip"));
  View view = *this;
  for (const int64_t axis : flipped) TakeRange(view.layers_.back(), axis, {.step = -1});
  view.Simplify();
  return view;
}

}  // namespace tilewire
