#include "tilewire/engine/pack/view_copy.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "tilewire/engine/kernels/kernels.h"

namespace tilewire {
namespace {

// Narrows a loop to its iterations from `begin` up to `end`.
void Narrow(LoopNest& nest, size_t loop, int64_t begin, int64_t end) {
  nest.from += begin * nest.loops[loop].from;
  nest.to += begin * nest.loops[loop].to;
  nest.loops[loop].count = end - begin;
}

// How many of `count` points, from 0 and `step` apart, lie below `limit`.
int64_t CountBelow(int64_t limit, int64_t step, int64_t count) {
  return std::clamp<int64_t>(step == 1 ? limit : CeilDiv(limit, step), 0, count);
}

// Moves the loop with this source stride to `place`, if one lies outside that.
bool BringInwards(LoopNest& nest, int64_t from, Loop* place) {
  Loop* const found =
      std::find_if(nest.loops.data(), place + 1, [&](Loop loop) { return loop.from == from; });
  if (found > place) return false;
  std::rotate(found, found + 1, place + 1);
  return true;
}

// Leaves innermost the loops that the kernel does best with.
void ChooseInnerLoops(LoopNest& nest) {
  constexpr int64_t kShortLoop = 4;
  constexpr int64_t kLongLoop = 16;
  if (nest.loops.size() < 2) return;
  Loop* const columns = &nest.loops.back();
  Loop* const rows = columns - 1;
  if (columns->to == 1) {
    if (std::abs(columns->from) <= 1 || (columns->from == 2 && columns->count >= kLongLoop)) return;
    if (BringInwards(nest, 1, rows)) {
      if (nest.loops.size() > 3 && rows->to == columns->count &&
          rows->count * columns->count <= kSmallTileElements) {
        BringInwards(nest, rows->count, rows - 1);
      }
      return;
    }
  }
  if (columns->count < kShortLoop && rows->count > columns->count) std::swap(*rows, *columns);
}

}  // namespace

// One copy. In its nests, `from` runs over a layer's positions and `to` over the plain memory.
class ViewCopier::Walker {
 public:
  // Copies to `out` from `in`, one of which is the view's storage.
  Walker(const ViewCopier& copier, const std::byte* in, std::byte* out, bool writes_view)
      : copier_(&copier), in_(in), out_(out), writes_view_(writes_view) {}

  void Run(const Box& box, DimSpan plain_strides) const {
    const LoweredLayer& top = copier_->top_;
    LoopNest nest = {.from = top.offset};
    bool padded = false;
    for (size_t i = 0; i < top.axes.size(); ++i) {
      const Axis& axis = top.axes[i];
      const int64_t count = box.size[i];
      if (count == 0) return;
      const int64_t step = box.step.empty() || count == 1 ? 1 : box.step[i];
      nest.from += box.begin[i] * axis.stride;
      nest.loops.push_back({count, step * axis.stride, plain_strides[i]});
      padded |=
          box.begin[i] < axis.valid.begin || box.begin[i] + (count - 1) * step >= axis.valid.end;
    }
    if (!padded || PeelPadding(box, nest)) Descend(0, nest);
  }

 private:
  // A nest on its way through a layer, whose axes are resolved from the outermost. `nest.from`
  // holds what is left of the positions in this layer, and the other two what is known of those
  // below.
  struct Part {
    LoopNest nest;
    size_t level = 0;
    size_t axis = 0;
    int64_t offset = 0;
    absl::InlinedVector<int64_t, 10> strides;
  };

  // Where to split a part: before iteration `at` of `loop`.
  struct Cut {
    size_t loop;
    int64_t at;
  };

  // Fills the box's slabs of top-layer padding. Returns whether anything is left.
  bool PeelPadding(const Box& box, LoopNest& nest) const {
    const LoweredLayer& top = copier_->top_;
    for (size_t i = 0; i < top.axes.size(); ++i) {
      const int64_t count = box.size[i];
      const int64_t step = box.step.empty() || count == 1 ? 1 : box.step[i];
      const int64_t begin = CountBelow(top.axes[i].valid.begin - box.begin[i], step, count);
      const int64_t end = CountBelow(top.axes[i].valid.end - box.begin[i], step, count);
      for (const Interval slab : {Interval{0, begin}, Interval{end, count}}) {
        if (slab.begin == slab.end) continue;
        LoopNest padding = nest;
        Narrow(padding, i, slab.begin, slab.end);
        Fill(top, padding);
      }
      if (begin == end) return false;
      Narrow(nest, i, begin, end);
    }
    return true;
  }

  void Fill(const LoweredLayer& layer, LoopNest& nest) const {
    if (writes_view_) return;
    nest.from = 0;
    for (Loop& loop : nest.loops) loop.from = 0;
    copier_->Copy(reinterpret_cast<const std::byte*>(&layer.fill), out_, nest);
  }

  // Takes a nest over the row-major positions of below_[level], or past the last over the storage.
  void Descend(size_t level, LoopNest& nest) const {
    if (level == copier_->below_.size()) {
      if (writes_view_) nest.Invert();
      copier_->Copy(in_, out_, nest);
      return;
    }
    nest.Invert();
    nest.Simplify();
    nest.Invert();
    Part part = {.nest = nest, .level = level, .offset = copier_->below_[level].offset};
    part.strides.resize(nest.loops.size());
    Resolve(part);
  }

  void Resolve(Part& part) const {
    const LoweredLayer& layer = copier_->below_[part.level];
    while (part.axis < layer.axes.size()) {
      const Axis& axis = layer.axes[part.axis];
      std::optional<Cut> cut = CutAtCarry(part, axis.weight);
      if (!cut.has_value() && axis.valid != Interval{0, axis.length}) {
        cut = CutAtPadding(part.nest, axis);
      }
      if (cut.has_value()) {
        ResolveSmallerSide(part, *cut);
      } else if (!Absorb(part, axis)) {
        Fill(layer, part.nest);
        return;
      }
    }
    part.nest.from = part.offset;
    for (size_t i = 0; i < part.strides.size(); ++i) part.nest.loops[i].from = part.strides[i];
    Descend(part.level + 1, part.nest);
  }

  // Leaves the larger side in `part`, which keeps the depth of recursion logarithmic.
  void ResolveSmallerSide(Part& part, Cut cut) const {
    const int64_t count = part.nest.loops[cut.loop].count;
    Part smaller = part;
    const bool head_is_smaller = 2 * cut.at <= count;
    Part& head = head_is_smaller ? smaller : part;
    Part& tail = head_is_smaller ? part : smaller;
    Narrow(head.nest, cut.loop, 0, cut.at);
    Narrow(tail.nest, cut.loop, cut.at, count);
    tail.offset += cut.at * tail.strides[cut.loop];
    Resolve(smaller);
  }

  // Moves the index of `axis` into the positions below. Returns false if it lies in the padding.
  static bool Absorb(Part& part, const Axis& axis) {
    const int64_t index = part.nest.from / axis.weight;
    if (index < axis.valid.begin || index >= axis.valid.end) return false;
    part.nest.from -= index * axis.weight;
    part.offset += index * axis.stride;
    for (size_t i = 0; i < part.strides.size(); ++i) {
      Loop& loop = part.nest.loops[i];
      if (loop.count == 1 || loop.from < axis.weight) continue;
      part.strides[i] = loop.from / axis.weight * axis.stride;
      loop.from = 0;
    }
    ++part.axis;
    return true;
  }

  // The span of some of a nest's loops, and the one with the longest stride.
  struct Spread {
    int64_t span = 0;
    size_t widest = 0;

    // The longest head of the widest loop whose span is less than `room`, or else one iteration.
    Cut CutWithin(const LoopNest& nest, int64_t room) const {
      const Loop& loop = nest.loops[widest];
      const int64_t others = span - (loop.count - 1) * loop.from;
      return {widest, std::max<int64_t>(CeilDiv(room - others, loop.from), 1)};
    }
  };

  // Returns the spread of the loops whose strides are whole multiples of `weight`, or of the other
  // loops.
  static Spread SpreadOf(const LoopNest& nest, int64_t weight, bool multiples) {
    Spread spread;
    int64_t longest = 0;
    for (size_t i = 0; i < nest.loops.size(); ++i) {
      const Loop& loop = nest.loops[i];
      if (loop.count == 1 || loop.from == 0) continue;
      if ((loop.from >= weight && loop.from % weight == 0) != multiples) continue;
      spread.span += (loop.count - 1) * loop.from;
      if (loop.from > longest) spread.widest = i;
      longest = std::max(longest, loop.from);
    }
    return spread;
  }

  // Sees to it that each loop either steps along the axis of this weight or never leaves one index
  // of it. A loop that crosses indices again and again becomes two loops, one of each sort.
  static std::optional<Cut> CutAtCarry(Part& part, int64_t weight) {
    if (weight == 1) return std::nullopt;
    const int64_t phase = part.nest.from % weight;
    while (true) {
      const Spread spread = SpreadOf(part.nest, weight, /*multiples=*/false);
      if (phase + spread.span < weight) return std::nullopt;

      const Loop loop = part.nest.loops[spread.widest];
      const int64_t period = weight / std::gcd(loop.from, weight);
      if (phase >= loop.from || loop.count < 2 * period) {
        return spread.CutWithin(part.nest, weight - phase);
      }
      if (loop.count % period != 0) return Cut{spread.widest, RoundDown(loop.count, period)};
      part.nest.loops[spread.widest].count = period;
      part.nest.loops.push_back({loop.count / period, loop.from * period, loop.to * period});
      part.strides.push_back(0);
    }
  }

  // Sees to it that the indices on `axis` are all valid or all on one side of the valid ones.
  static std::optional<Cut> CutAtPadding(const LoopNest& nest, const Axis& axis) {
    const int64_t index = nest.from / axis.weight;
    if (index >= axis.valid.end) return std::nullopt;
    const int64_t border = index < axis.valid.begin ? axis.valid.begin : axis.valid.end;
    const int64_t room = (border - index) * axis.weight;
    const Spread spread = SpreadOf(nest, axis.weight, /*multiples=*/true);
    if (spread.span < room) return std::nullopt;
    return spread.CutWithin(nest, room);
  }

  const ViewCopier* copier_;
  const std::byte* in_;
  std::byte* out_;
  bool writes_view_;
};

ViewCopier::ViewCopier(const TensorSpec& spec, Isa isa)
    : element_size_(SizeOf(spec.dtype)),
      kernel_(KernelsFor(isa).strided_copy[std::countr_zero(static_cast<uint64_t>(element_size_))]),
      top_(Lower(spec.view.layers().back(), spec.dtype, /*merge_axes=*/false)) {
  const absl::Span<const Layer> layers = spec.view.layers();
  for (size_t level = layers.size() - 1; level-- > 0;) {
    below_.push_back(Lower(layers[level], spec.dtype, /*merge_axes=*/true));
  }
}

ViewCopier::LoweredLayer ViewCopier::Lower(const Layer& layer, DType dtype, bool merge_axes) {
  LoweredLayer lowered = {.offset = layer.offset};
  if (layer.padded()) lowered.fill = EncodeScalar(layer.fill, dtype).value_or(0);
  for (size_t i = 0; i < layer.shape.size(); ++i) {
    Axis axis = {layer.shape[i], layer.strides[i], layer.valid[i], 1};
    if (merge_axes && !lowered.axes.empty() && axis.valid == Interval{0, axis.length}) {
      if (axis.length == 1) continue;
      if (const Axis outer = lowered.axes.back(); outer.stride == axis.stride * axis.length) {
        axis.valid = {outer.valid.begin * axis.length, outer.valid.end * axis.length};
        axis.length *= outer.length;
        lowered.axes.pop_back();
      }
    }
    for (Axis& outer : lowered.axes) outer.weight *= layer.shape[i];
    lowered.axes.push_back(axis);
  }
  return lowered;
}

void ViewCopier::Read(const std::byte* storage, const Box& box, std::byte* out,
                      DimSpan out_strides) const {
  Walker(*this, storage, out, /*writes_view=*/false).Run(box, out_strides);
}

void ViewCopier::Write(std::byte* storage, const Box& box, const std::byte* in,
                       DimSpan in_strides) const {
  Walker(*this, in, storage, /*writes_view=*/true).Run(box, in_strides);
}

void ViewCopier::Copy(const std::byte* from, std::byte* to, LoopNest& nest) const {
  nest.Simplify();
  ChooseInnerLoops(nest);
  CopyBlock block;
  for (CopyLoop* inner : {&block.columns, &block.rows, &block.planes}) {
    if (nest.loops.empty()) break;
    const Loop loop = nest.loops.back();
    *inner = {loop.count, loop.from, loop.to};
    nest.loops.pop_back();
  }

  absl::InlinedVector<int64_t, 7> index(nest.loops.size());
  while (true) {
    kernel_(from + nest.from * element_size_, to + nest.to * element_size_, block);
    size_t i = index.size();
    for (; i > 0 && ++index[i - 1] == nest.loops[i - 1].count; --i) {
      const Loop& finished = nest.loops[i - 1];
      nest.from -= (finished.count - 1) * finished.from;
      nest.to -= (finished.count - 1) * finished.to;
      index[i - 1] = 0;
    }
    if (i == 0) return;
    nest.from += nest.loops[i - 1].from;
    nest.to += nest.loops[i - 1].to;
  }
}

}  // namespace tilewire
