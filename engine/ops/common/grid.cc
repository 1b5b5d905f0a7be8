#include "tilewire/engine/ops/common/grid.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>

namespace tilewire {

Grid::Grid(DimSpan shape, int64_t budget, const View* across)
    : shape_(shape.begin(), shape.end()), cell_size_(shape.size(), 1) {
  int64_t capacity = 1;
  const auto grow = [&](size_t axis, int64_t limit) {
    const int64_t others = capacity / cell_size_[axis];
    cell_size_[axis] = std::max(cell_size_[axis], std::min(shape_[axis], limit / others));
    capacity = others * cell_size_[axis];
  };
  if (across != nullptr && ElementCount(shape) > budget && !Broadcasts(*across)) {
    const int64_t side = int64_t{1} << (std::bit_width(static_cast<uint64_t>(budget)) - 1) / 2;
    const Dims order = MemoryOrder(*across);
    for (size_t i = order.size(); i-- > 0;) grow(order[i], side);
  }
  for (size_t axis = shape.size(); axis-- > 0;) grow(axis, budget);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    cells_ *= CeilDiv(shape[axis], cell_size_[axis]);
}

Cell Grid::operator[](int64_t index) const {
  Cell cell = {Dims(shape_.size()), cell_size_};
  for (size_t axis = shape_.size(); axis-- > 0 && index > 0;) {
    if (cell_size_[axis] == shape_[axis]) continue;
    const int64_t along = CeilDiv(shape_[axis], cell_size_[axis]);
    cell.begin[axis] = index % along * cell_size_[axis];
    cell.size[axis] = std::min(cell_size_[axis], shape_[axis] - cell.begin[axis]);
    index /= along;
  }
  return cell;
}

Grid GridOfLines(DimSpan shape, int64_t budget) {
  Dims line(shape.begin(), shape.end());
  line[0] = 1;
  return {line, budget};
}

Dims MemoryOrder(const View& view) {
  const auto key = [&](int64_t axis) {
    const int64_t stride = std::abs(view.strides()[axis]);
    return std::pair(stride == 0 ? std::numeric_limits<int64_t>::min() : -stride, axis);
  };
  Dims order(view.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, key);
  return order;
}

Dims OrderEndingIn(const View& view, int axis) {
  Dims order = MemoryOrder(view);
  order.erase(std::ranges::find(order, axis));
  order.push_back(axis);
  return order;
}

Dims OrderStartingWith(const View& view, int axis) {
  Dims order = OrderEndingIn(view, axis);
  std::ranges::rotate(order, order.end() - 1);
  return order;
}

TensorSpec Permuted(const TensorSpec& spec, DimSpan order) {
  if (std::ranges::is_sorted(order)) return spec;
  return {spec.dtype, *spec.view.Permute(order), spec.resident};
}

bool Broadcasts(const View& view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides()[axis] == 0 && view.shape()[axis] > 1) return true;
  }
  return false;
}

int64_t OffsetOf(const View& view, const Cell& cell) {
  return std::inner_product(cell.begin.begin(), cell.begin.end(), view.strides().begin(),
                            view.offset());
}

}  // namespace tilewire
