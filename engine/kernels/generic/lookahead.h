// What a product's kernel asks the caches for while it works, so that later tiles find it there.
#pragma once

#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/vector.h"

namespace tilewire::TW_ISA {

// What to prefetch during the tiles of one panel.
struct Lookahead {
  // Each pass of the unrolled loop asks for two lines `gap` apart, until a tile begins past `end`.
  const std::byte* next;
  const std::byte* end;
  int64_t gap;
  // The distance from a tile's own place in the result to the place that it prefetches.
  int64_t result_lead;
};

TW_INLINE int64_t RowBytes(const LeftRows& left) {
  int64_t bytes = 0;
  for (int64_t s = 0; s < left.segment_count; ++s) {
    bytes += left.segments[s].end - left.segments[s].begin;
  }
  return bytes;
}

// Chooses the lookahead for each panel of a block. In order of need, it fetches the next columns of
// a right operand that is still a matrix, the next packed panel, or the next block's left rows.
template <typename Format>
class PrefetchPlan {
 public:
  static constexpr int64_t kColumns = kTileVectors * kLanes<typename Format::Sum>;

  TW_INLINE explicit PrefetchPlan(const GemmBlock& block)
      : block_(block), steps_(RowBytes(block.left) / Format::kLeftBytes), matrix_(MatrixOf(block)) {
    const int64_t panels = (block.right.columns + kColumns - 1) / kColumns;
    share_ = block.next_panel != nullptr ? block.right.panel_stride : block.left.next.size / panels;
    if (share_ == 0) return;
    const int64_t tiles = (block.left.count + Format::kRows - 1) / Format::kRows;
    gap_ = Min<int64_t>(share_ / (2 * tiles * (steps_ / Format::kUnroll) + 1) + 1, 64);
  }

  TW_INLINE Lookahead During(int64_t panel) const {
    const bool last = (panel + 1) * kColumns >= block_.right.columns;
    const int64_t lead = ResultLead(panel, last);
    if (matrix_.data != nullptr) {
      const std::byte* next = matrix_.data + (panel + 2) * Format::kPanelBytes - 1;
      return {next, next + steps_ * matrix_.stride, matrix_.stride, lead};
    }
    const std::byte* next = block_.next_panel;
    if (next == nullptr) {
      next = block_.left.next.data + panel * share_;
    } else if (!last) {
      next = block_.right.data + (panel + 1) * share_;
    }
    return {next, next + share_, gap_, lead};
  }

 private:
  // A tile with fewer depth steps ends before memory can answer, so it prefetches for a later tile.
  static constexpr int64_t kStepsToMemory = 128;

  // Panels that lie side by side are a matrix, read in place.
  TW_INLINE static ConstRows MatrixOf(const GemmBlock& block) {
    const Panels& right = block.right;
    const bool side_by_side = right.panel_stride > 0 && right.step_stride > right.panel_stride;
    return side_by_side ? ConstRows{right.data, right.step_stride} : block.unpacked.rows;
  }

  // Returns the distance in the result to the tile to prefetch for, which is in the next panel or,
  // where the result's rows end, in the next block.
  TW_INLINE int64_t ResultLead(int64_t panel, bool last) const {
    if (block_.output == nullptr || steps_ >= kStepsToMemory) return 0;
    const int64_t size = SizeOf(block_.output->dtype);
    const int64_t stride = block_.output->result.stride;
    if (!last || stride > block_.right.columns * size) return kColumns * size;
    return block_.left.count * stride - panel * kColumns * size;
  }

  const GemmBlock& block_;
  int64_t steps_;
  ConstRows matrix_;
  int64_t share_;  // The bytes to fetch during one panel.
  int64_t gap_ = 0;
};

}  // namespace tilewire::TW_ISA
