#include "tilewire/engine/tensor/shape.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include "absl/strings/str_join.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

int64_t SaturatingProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<int64_t>::max() : product;
}

absl::Status CheckShape(DimSpan shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("shape has ", shape.size(), " axes; the most is ", kMaxRank);
  }
  int64_t count = 1;
  for (const int64_t length : shape) {
    if (length < 0) return Invalid("shape ", ToString(shape), " has a negative length");
    count = SaturatingProduct(count, std::max<int64_t>(length, 1));
  }
  if (count > kMaxElements) {
    return Invalid("shape ", ToString(shape), " has more than 2^48 elements");
  }
  return absl::OkStatus();
}

int64_t ElementCount(DimSpan shape) {
  int64_t count = 1;
  for (const int64_t length : shape) count *= length;
  return count;
}

Dims RowMajorStrides(DimSpan shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

absl::StatusOr<Dims> BroadcastShapes(DimSpan a, DimSpan b) {
  Dims shape(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t left = back <= a.size() ? a[a.size() - back] : 1;
    const int64_t right = back <= b.size() ? b[b.size() - back] : 1;
    if (left != right && left != 1 && right != 1) {
      return Invalid(ToString(a), " and ", ToString(b), " do not broadcast; ", left, " ≠ ", right);
    }
    shape[shape.size() - back] = left == 1 ? right : left;
  }
  TW_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string ToString(DimSpan dims) {
  // A list from outside can be of any length, and a message must fit in a trailer.
  return absl::StrCat("[", absl::StrJoin(dims.subspan(0, kMaxRank), ","),
                      dims.size() > kMaxRank ? ",...]" : "]");
}

}  // namespace tilewire
