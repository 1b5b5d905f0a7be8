// Nested loops over two sets of positions, and their simplest form.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"

namespace tilewire {

// Strides are in elements.
struct Loop {
  int64_t count = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Pairs the position from + sum(i * loop.from) with to + sum(i * loop.to). No count is 0, and the
// order of the loops does not matter.
struct LoopNest {
  int64_t from = 0;
  int64_t to = 0;
  absl::InlinedVector<Loop, 10> loops;

  int64_t size() const;

  // Swaps the two sets of positions.
  void Invert();

  // Drops and merges loops where it can, and turns and sorts them so that the `to` strides are
  // positive and fall.
  void Simplify();
};

}  // namespace tilewire
