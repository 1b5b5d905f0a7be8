#include "tilewire/engine/pack/loop_nest.h"

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tilewire {

int64_t LoopNest::size() const {
  int64_t size = 1;
  for (const Loop& loop : loops) size *= loop.count;
  return size;
}

void LoopNest::Invert() {
  std::swap(from, to);
  for (Loop& loop : loops) std::swap(loop.from, loop.to);
}

void LoopNest::Simplify() {
  Loop* const sorted = loops.data();
  size_t kept = 0;
  for (Loop loop : loops) {
    if (loop.count == 1) continue;
    if (loop.to < 0) {
      from += (loop.count - 1) * loop.from;
      to += (loop.count - 1) * loop.to;
      loop = {loop.count, -loop.from, -loop.to};
    }
    size_t place = kept++;
    for (; place > 0 && sorted[place - 1].to < loop.to; --place) sorted[place] = sorted[place - 1];
    sorted[place] = loop;
  }

  size_t merged = 0;
  for (size_t i = 0; i < kept; ++i) {
    Loop loop = sorted[i];
    if (merged > 0 && sorted[merged - 1].from == loop.from * loop.count &&
        sorted[merged - 1].to == loop.to * loop.count) {
      loop.count *= sorted[--merged].count;
    }
    sorted[merged++] = loop;
  }
  loops.resize(merged);
}

}  // namespace tilewire
