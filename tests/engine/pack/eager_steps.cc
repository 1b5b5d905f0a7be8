#include "tilewire/tests/engine/pack/eager_steps.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

namespace tilewire::test {
namespace {

// Larger arrays are not made larger still.
constexpr int64_t kGrowthLimit = 600;

// The array of `shape` whose elements are those of `from` at source(index), or `fill` outside it.
Array Gather(const Array& from, const Dims& shape, const std::function<Dims(Dims)>& source,
             double fill = 0) {
  Array to(from.dtype, shape, {fill});
  const int64_t size = SizeOf(from.dtype);
  Dims index(shape.size());
  for (int64_t i = 0; i < to.size(); ++i, Advance(index, shape)) {
    const Dims at = source(index);
    int64_t position = 0;
    bool inside = true;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      inside = inside && at[axis] >= 0 && at[axis] < from.shape[axis];
      position = position * from.shape[axis] + at[axis];
    }
    if (inside) std::memcpy(&to.bytes[i * size], &from.bytes[position * size], size);
  }
  return to;
}

Stepped Reshape(Random& random, Array array) {
  int64_t left = array.size();
  array.shape.assign(random.Int(left == 1 ? 0 : 1, 4), 1);
  if (left == 0) array.shape[0] = 0;
  for (int64_t factor = 2; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor)
      array.shape[random.Int(0, std::ssize(array.shape) - 1)] *= factor;
  }
  return {ReshapeStep{array.shape}, array};
}

Stepped Permute(Random& random, const Array& array) {
  const Dims axes = random.Permutation(std::ssize(array.shape));
  Dims shape;
  for (const int64_t axis : axes) shape.push_back(array.shape[axis]);
  return {PermuteStep{axes}, Gather(array, shape, [&](const Dims& index) {
            Dims at(index.size());
            for (size_t i = 0; i < index.size(); ++i) at[axes[i]] = index[i];
            return at;
          })};
}

Stepped Expand(Random& random, const Array& array) {
  Dims shape = array.shape;
  const int64_t added = shape.size() < 4 ? random.Int(0, 1) : 0;
  shape.insert(shape.begin(), added, 1);
  for (int64_t& length : shape) length = length == 1 ? random.Int(1, 3) : length;
  return {ExpandStep{shape}, Gather(array, shape, [&](Dims index) {
            index.erase(index.begin(), index.begin() + added);
            for (size_t i = 0; i < index.size(); ++i) index[i] %= array.shape[i];
            return index;
          })};
}

Stepped Pad(Random& random, const Array& array) {
  const auto fill = static_cast<double>(random.Int(0, 2));
  std::vector<Padding> pads(array.shape.size());
  Dims shape = array.shape;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (random.OneIn(2)) continue;
    for (int64_t* amount : {&pads[i].before, &pads[i].after}) {
      *amount = random.Int(-std::min<int64_t>({shape[i], array.shape[i], 1}), 3);
      shape[i] += *amount;
    }
  }
  return {PadStep{pads, fill}, Gather(
                                   array, shape,
                                   [&](Dims index) {
                                     for (size_t i = 0; i < index.size(); ++i)
                                       index[i] -= pads[i].before;
                                     return index;
                                   },
                                   fill)};
}

Stepped Slice(Random& random, const Array& array) {
  std::vector<Range> ranges;
  std::vector<std::vector<int64_t>> taken;
  Dims shape;
  for (const int64_t length : array.shape) {
    const int64_t low = random.Int(0, length / 3);
    const int64_t high = length - random.Int(0, length / 3);
    const int64_t step = random.Pick<int64_t>({1, 1, 1, 2, 3, -1, -2});
    ranges.push_back(step > 0 ? Range{low, high, step} : Range{high - 1, low - 1 - length, step});
    taken.emplace_back();
    for (int64_t i = step > 0 ? low : high - 1; i >= low && i < high; i += step)
      taken.back().push_back(i);
    shape.push_back(std::ssize(taken.back()));
  }
  return {SliceStep{ranges}, Gather(array, shape, [&](Dims index) {
            for (size_t i = 0; i < index.size(); ++i) index[i] = taken[i][index[i]];
            return index;
          })};
}

Stepped Flip(Random& random, const Array& array) {
  Dims axes = random.Permutation(std::ssize(array.shape));
  axes.resize(random.Int(0, std::ssize(axes)));
  return {FlipStep{axes}, Gather(array, array.shape, [&](Dims index) {
            for (const int64_t axis : axes) index[axis] = array.shape[axis] - 1 - index[axis];
            return index;
          })};
}

}  // namespace

Stepped TakeRandomStep(Random& random, const Array& array) {
  switch (random.Int(0, array.size() > kGrowthLimit ? 5 : 8)) {
    case 0:
    case 1:
      return Reshape(random, array);
    case 2:
    case 3:
      return Permute(random, array);
    case 4:
      return Slice(random, array);
    case 5:
      return Flip(random, array);
    case 6:
      return Expand(random, array);
    default:
      return Pad(random, array);
  }
}

}  // namespace tilewire::test
