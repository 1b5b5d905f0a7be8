// The kernel that copies elements between any strides.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewire {

// Strides are in elements.
struct CopyLoop {
  int64_t count = 1;
  int64_t from = 1;
  int64_t to = 1;
};

// Three nested loops, the innermost last.
struct CopyBlock {
  CopyLoop planes;
  CopyLoop rows;
  CopyLoop columns;
};

// Transposes of up to this many elements are fastest where the planes continue the source's rows or
// the destination's columns.
inline constexpr int64_t kSmallTileElements = 64;

// A copy is vectorized where the columns are adjacent in `to`, and in `from` either they are 1, 2,
// 0 or -1 apart or the rows are adjacent. It may read between the source's elements, but not beyond
// them.
using StridedCopyKernel = void (*)(const std::byte* from, std::byte* to, const CopyBlock& block);

}  // namespace tilewire
