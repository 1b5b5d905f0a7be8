// Strided copies, which run along the destination's innermost axis.
#include "tilewire/client/internal/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tilewire/wire/bytes.h"

namespace tilewire::internal {
namespace {

// Strides are in bytes.
struct Loop {
  int64_t count;
  int64_t from;
  int64_t to;
};

template <int64_t kSize>
void CopyLoops(std::span<const Loop> loops, const std::byte* from, std::byte* to) {
  const Loop loop = loops.front();
  if (loops.size() > 1) {
    for (int64_t i = 0; i < loop.count; ++i) {
      CopyLoops<kSize>(loops.subspan(1), from + i * loop.from, to + i * loop.to);
    }
  } else if (loop.from == kSize && loop.to == kSize) {
    std::memcpy(to, from, loop.count * kSize);
  } else {
    for (int64_t i = 0; i < loop.count; ++i) {
      std::memcpy(to + i * loop.to, from + i * loop.from, kSize);
    }
  }
}

std::vector<Loop> LoopsOf(const Tensor& from, const Tensor& to) {
  const int64_t size = SizeOf(to.dtype());
  std::vector<Loop> loops;
  for (const int64_t axis : AxesByStride(to)) {
    if (to.shape()[axis] == 1 || to.strides()[axis] == 0) continue;
    loops.push_back({to.shape()[axis], from.strides()[axis] * size, to.strides()[axis] * size});
  }
  if (loops.empty()) loops.push_back({1, size, size});
  return loops;
}

// Whether `holds` is true of the address of any byte of any element.
bool AnyByte(const Tensor& tensor, absl::FunctionRef<bool(const std::byte*)> holds) {
  if (tensor.tiling() || tensor.is_row_major() || tensor.size() == 0) {
    return std::ranges::any_of(tensor.storage(),
                               [&](const std::byte& byte) { return holds(&byte); });
  }
  const int64_t size = SizeOf(tensor.dtype());
  for (int64_t index = 0; index < tensor.size() * size; ++index) {
    const std::byte* byte = static_cast<const std::byte*>(tensor.data()) + index % size;
    int64_t rest = index / size;
    for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
      byte += rest % tensor.shape()[axis] * tensor.strides()[axis] * size;
      rest /= tensor.shape()[axis];
    }
    if (holds(byte)) return true;
  }
  return false;
}

Dims CompactStrides(const Tensor& tensor) {
  const Dims order = AxesByStride(tensor);
  Dims strides(order.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (tensor.strides()[*axis] == 0) continue;
    strides[*axis] = stride;
    stride *= tensor.shape()[*axis];
  }
  return strides;
}

}  // namespace

Dims AxesByStride(const Tensor& tensor) {
  Dims axes(tensor.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(
      axes, {}, [&](int64_t axis) { return std::pair(-std::abs(tensor.strides()[axis]), axis); });
  return axes;
}

bool HasGaps(const Tensor& tensor) {
  if (tensor.tiling() || tensor.size() == 0) return false;
  if (tensor.is_row_major()) return tensor.spec().view.offset() != 0;
  const Dims order = AxesByStride(tensor);
  int64_t covered = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const int64_t steps = tensor.shape()[*axis] - 1;
    const int64_t stride = std::abs(tensor.strides()[*axis]);
    if (steps > 0 && stride > covered) return true;
    covered += steps * stride;
  }
  return covered != tensor.spec().view.extent();
}

bool SameLayout(const Tensor& a, const Tensor& b) {
  if (a.storage().size() != b.storage().size()) return false;
  if (a.is_row_major() && b.is_row_major()) return a.shape() == b.shape();
  return a.spec().view.Fingerprint() == b.spec().view.Fingerprint();
}

bool Overlap(const Tensor& a, const Tensor& b) {
  const auto precedes = [](std::span<std::byte> first, std::span<std::byte> second) {
    return std::less_equal()(first.data() + first.size(), second.data());
  };
  return !precedes(a.storage(), b.storage()) && !precedes(b.storage(), a.storage());
}

bool ElementsOverlap(const Tensor& a, const Tensor& b) {
  if (!Overlap(a, b)) return false;
  const std::byte* first = a.storage().data();
  std::vector<bool> in_a(a.storage().size());
  AnyByte(a, [&](const std::byte* byte) {
    in_a[byte - first] = true;
    return false;
  });
  return AnyByte(b, [&](const std::byte* byte) {
    return byte >= first && byte - first < std::ssize(in_a) && in_a[byte - first];
  });
}

void CopyElements(const Tensor& from, const Tensor& to) {
  if (SameLayout(from, to) && !HasGaps(to)) {
    wire::CopyBytes(from.storage(), to.storage().data());
    return;
  }
  if (to.size() == 0) return;
  const std::vector<Loop> loops = LoopsOf(from, to);
  const auto* source = static_cast<const std::byte*>(from.data());
  auto* target = static_cast<std::byte*>(to.data());
  switch (SizeOf(to.dtype())) {
    case 1:
      return CopyLoops<1>(loops, source, target);
    case 2:
      return CopyLoops<2>(loops, source, target);
    case 4:
      return CopyLoops<4>(loops, source, target);
    default:
      return CopyLoops<8>(loops, source, target);
  }
}

int64_t CompactBytes(const Tensor& tensor) {
  if (!HasGaps(tensor)) return std::ssize(tensor.storage());
  int64_t count = 1;
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    if (tensor.strides()[axis] != 0) count *= tensor.shape()[axis];
  }
  return BytesOf(tensor.dtype(), count);
}

Tensor CopyCompactly(const Tensor& tensor, const Block& block) {
  const DType dtype = tensor.dtype();
  if (HasGaps(tensor)) {
    TensorRef copy(dtype, block.bytes.data(), tensor.shape(), CompactStrides(tensor), block.owner);
    CopyElements(tensor, copy);
    return copy;
  }
  wire::CopyBytes(tensor.storage(), block.bytes.data());
  if (tensor.tiling()) return {dtype, tensor.shape(), *tensor.tiling(), block.bytes, block.owner};
  std::byte* first = block.bytes.data() + BytesOf(dtype, tensor.spec().view.offset());
  return TensorRef(dtype, first, tensor.shape(), tensor.strides(), block.owner);
}

}  // namespace tilewire::internal
