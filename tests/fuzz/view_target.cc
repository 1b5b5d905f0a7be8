// Applies view steps with any arguments, and checks the elements of the views that are accepted.
#include <algorithm>
#include <numeric>
#include <vector>

#include "tilewire/engine/pack/view_copy.h"
#include "tilewire/engine/tensor/index_expression.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/tests/fuzz/choices.h"

namespace tilewire::fuzz {
namespace {

constexpr int64_t kLargestStorage = 1 << 14;
constexpr int64_t kLargestBox = 200;

int64_t Number(Choices& choices, int64_t low, int64_t high) {
  return choices.Wild() ? choices.Extreme() : choices.Int(low, high);
}

Dims DrawReshape(Choices& choices, int64_t count) {
  Dims shape;
  for (int left = choices.Index(4); left > 0 && count > 0; --left) {
    shape.push_back(std::gcd(count, choices.Length()));
    count /= shape.back();
  }
  shape.push_back(choices.OneIn(2) ? Number(choices, -1, -1) : count);
  return shape;
}

ViewStep DrawStep(Choices& choices, const Dims& shape) {
  const int64_t rank = std::ssize(shape);
  switch (choices.Index(6)) {
    case 0:
      return ReshapeStep{DrawReshape(choices, ElementCount(shape))};
    case 1:
      return PermuteStep{choices.Permutation(rank)};
    case 2: {
      ExpandStep step{choices.Shape(choices.Index(2))};
      for (const int64_t length : shape) step.shape.push_back(length == 1 ? choices.Length() : -1);
      return step;
    }
    case 3: {
      PadStep step{std::vector<Padding>(rank), -choices.Int(1, 2)};
      for (Padding& pad : step.pads) {
        if (choices.OneIn(2)) pad = {Number(choices, -2, 3), Number(choices, -2, 3)};
      }
      return step;
    }
    case 4: {
      SliceStep step{std::vector<Range>(choices.Index(rank + 1))};
      for (Range& range : step.ranges) {
        if (choices.OneIn(3)) range.start = Number(choices, -4, 4);
        if (choices.OneIn(3)) range.stop = Number(choices, -4, 9);
        if (choices.OneIn(2)) range.step = Number(choices, -3, 3);
      }
      return step;
    }
    default:
      return FlipStep{{Number(choices, -rank, std::max<int64_t>(rank - 1, 0))}};
  }
}

Dims Unravel(int64_t position, DimSpan shape) {
  Dims index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

int64_t Dot(DimSpan a, DimSpan b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

// As in Python.
int64_t FirstIndex(const Range& range, int64_t length) {
  const bool backwards = range.step < 0;
  if (!range.start) return backwards ? length - 1 : 0;
  const int64_t start = *range.start < 0 ? *range.start + length : *range.start;
  return std::clamp<int64_t>(start, 0, backwards ? length - 1 : length);
}

struct Applied {
  ViewStep step;
  Dims before;
  Dims after;
};

// The index before the step. For padding, it lies outside the shape.
Dims StepBack(const Applied& applied, const Dims& index) {
  const Dims& shape = applied.before;
  Dims from = index;
  std::visit(Overloaded{[&](const ReshapeStep&) {
                          from = Unravel(Dot(index, RowMajorStrides(applied.after)), shape);
                        },
                        [&](const PermuteStep& step) {
                          for (size_t i = 0; i < index.size(); ++i) from[step.axes[i]] = index[i];
                        },
                        [&](const ExpandStep&) {
                          from.erase(from.begin(), from.end() - shape.size());
                          for (size_t i = 0; i < shape.size(); ++i) from[i] %= shape[i];
                        },
                        [&](const PadStep& step) {
                          for (size_t i = 0; i < shape.size(); ++i) from[i] -= step.pads[i].before;
                        },
                        [&](const SliceStep& step) {
                          for (size_t i = 0; i < step.ranges.size(); ++i) {
                            from[i] = FirstIndex(step.ranges[i], shape[i]) +
                                      index[i] * step.ranges[i].step;
                          }
                        },
                        [&](const FlipStep& step) {
                          const int64_t axis =
                              (step.axes[0] + std::ssize(shape)) % std::ssize(shape);
                          from[axis] = shape[axis] - 1 - index[axis];
                        }},
             applied.step);
  return from;
}

// A view over storage in which each element holds its own position.
struct Chain {
  int64_t ElementAt(Dims index) const {
    for (auto applied = steps.rbegin(); applied != steps.rend(); ++applied) {
      index = StepBack(*applied, index);
      for (size_t i = 0; i < index.size(); ++i) {
        if (index[i] >= 0 && index[i] < applied->before[i]) continue;
        return std::get<int64_t>(std::get<PadStep>(applied->step).value);
      }
    }
    return offset + Dot(index, strides);
  }

  Dims strides;
  int64_t offset = 0;
  std::vector<Applied> steps;
};

void CheckBox(Choices& choices, const View& view, const Chain& chain, int64_t extent) {
  Dims begin;
  Dims size;
  Dims step;
  for (const int64_t length : view.shape()) {
    const int64_t anywhere = choices.Int(0, length - 1);
    begin.push_back(choices.Pick<int64_t>({0, 0, anywhere, length - 1 - anywhere % 4}));
    step.push_back(choices.Pick({1, 1, 1, 2, 3}));
    const int64_t most = std::min(kLargestBox / ElementCount(size), choices.Int(2, 20));
    size.push_back(std::min(most, CeilDiv(length - begin.back(), step.back())));
  }
  std::vector<int32_t> storage(extent);
  std::iota(storage.begin(), storage.end(), 0);
  std::vector<int32_t> box(ElementCount(size));
  static const Isa isa = DetectCpu().isa;
  ViewCopier({DType::kInt32, view}, isa)
      .Read(reinterpret_cast<const std::byte*>(storage.data()), {begin, size, step},
            reinterpret_cast<std::byte*>(box.data()), RowMajorStrides(size));
  for (int64_t position = 0; position < std::ssize(box); ++position) {
    Dims index = Unravel(position, size);
    for (size_t i = 0; i < index.size(); ++i) index[i] = begin[i] + index[i] * step[i];
    if (box[position] != chain.ElementAt(index)) Require(false, "wrong at " + ToString(index));
  }
}

}  // namespace

bool FuzzView(Bytes bytes) {
  Choices choices(bytes);
  const Dims shape = choices.Shape(choices.Index(5));
  if (!CheckShape(shape).ok()) return false;
  Chain chain{.strides = RowMajorStrides(shape)};
  if (choices.OneIn(2)) {
    for (int64_t& stride : chain.strides) stride = Number(choices, -3, 12);
    chain.offset = Number(choices, 0, 250);
  }
  absl::StatusOr<View> view = View::Strided(shape, chain.strides, chain.offset);
  if (!view.ok()) return false;
  const int64_t extent = view->extent();

  for (int left = choices.Index(12); left > 0; --left) {
    const ViewStep step = DrawStep(choices, view->shape());
    absl::StatusOr<View> next = view->Apply(step);
    if (!next.ok()) continue;
    Require(next->extent() <= extent, "a step reaches beyond the storage");
    chain.steps.push_back({step, view->shape(), next->shape()});
    view = std::move(next);
  }
  Require(!IndexExpression(*view).empty(), "a view has no index expression");
  if (view->size() == 0 || extent > kLargestStorage) return false;
  CheckBox(choices, *view, chain, extent);
  return true;
}

}  // namespace tilewire::fuzz
