// Shapes, and arithmetic on sizes that come from outside.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace tilewire {

// One number for each axis: a shape, strides, an index.
using Dims = absl::InlinedVector<int64_t, 6>;
using DimSpan = absl::Span<const int64_t>;

inline constexpr int kMaxRank = 32;

// No shape has more elements, counting its empty axes as 1, and no stride or offset reaches
// further. That leaves room to turn any count into bytes and to add such sizes without overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return CeilDiv(value, unit) * unit; }
constexpr int64_t RoundDown(int64_t value, int64_t unit) { return value / unit * unit; }

// Returns a * b for numbers that are not negative, or the largest int64 if that overflows.
int64_t SaturatingProduct(int64_t a, int64_t b);

// Refuses negative lengths and shapes beyond kMaxRank or kMaxElements.
absl::Status CheckShape(DimSpan shape);

// ElementCount and RowMajorStrides take a shape that has passed CheckShape.
int64_t ElementCount(DimSpan shape);
Dims RowMajorStrides(DimSpan shape);

// The shape that NumPy broadcasts both to.
absl::StatusOr<Dims> BroadcastShapes(DimSpan a, DimSpan b);

// Returns `axis` as a number in [0, rank). Negative axes count from the end.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);

// Resolves an axis that has already been checked, as ResolveAxis would.
constexpr int FromFront(int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// Formats the numbers like "[3,4]".
std::string ToString(DimSpan dims);

}  // namespace tilewire
