// The loops of every product kernel: over panels, over tiles of rows, and over the depth.
//
// What differs between types is a Format, which says how to take one step of depth. BasicFormat
// lists what a format has.
#pragma once

#include "tilewire/engine/kernels/generic/lookahead.h"
#include "tilewire/engine/kernels/generic/plain_output.h"

namespace tilewire::TW_ISA {

// One depth step of the operands, as a format sees it.
struct StepOperands {
  const std::byte* depth;  // The address of this depth step in a row whose offset is zero.
  const int64_t* rows;
  const std::byte* panels;
  int64_t panel_stride;
  const float* column_scales;  // Those of the tile, for the format that has any.

  TW_INLINE const std::byte* left(int64_t row) const { return depth + rows[row]; }
  // Where a tile's vector has its `bytes`. A tile of few rows may span several panels.
  TW_INLINE const std::byte* right(int64_t vector, int64_t bytes) const {
    return panels + vector / kTileVectors * panel_stride + vector % kTileVectors * bytes;
  }
};

template <typename V>
struct BasicFormat {
  using Sum = V;
  static constexpr int kRows = kTileRows;
  // A depth step of a wide tile is long enough to hide the loop around it.
  static constexpr int kUnroll = kTileVectors > 2 ? 1 : 4;
  // Whether the tiles that do the bulk of the work get their own copy of the output stages.
  static constexpr bool kCommon = false;
  // Whether a tile of one or two rows should span panels, to keep enough additions in flight.
  static constexpr bool kWiden = true;
  // Whether a ragged last panel is worth narrower tiles, each of which is more code.
  static constexpr bool kNarrow = true;
  // Whether a last panel of one vector, whose tiles would wait on their own additions, should join
  // the panel before it.
  static constexpr bool kJoin = false;
  static constexpr int64_t kLeftBytes = sizeof(Lane<V>);
  // The size of one depth step of a panel, for formats that can also read a matrix where it lies.
  static constexpr int64_t kPanelBytes = kTileVectors * kVectorBytes;

  // A format adds: template <typename T> static void Step(T& tile, const StepOperands& operands).

  // Puts the accumulators in row-major order, if Step keeps them in another.
  template <typename T>
  TW_INLINE static void ToRowMajor(T& /*tile*/) {}
};

// tile = add(tile, a, b), where `a` is each row's lane at `left_offset` and b is right(vector).
template <typename T, typename Right, typename Add>
TW_INLINE void AddOuterProduct(T& tile, const StepOperands& operands, int64_t left_offset,
                               Right right, Add add) {
  using V = typename T::Register;
  const auto b = Tile<V, 1, T::kVectors>::From([&](int64_t, int64_t vector) TW_INLINE_LAMBDA {
    V loaded = right(vector);
    // Keeps the load from being repeated as each row's memory operand.
    if constexpr (T::kRows > 1) Pin(loaded);
    return loaded;
  });
  Unroll<T::kRows>([&](int64_t row) TW_INLINE_LAMBDA {
    const V a = Splat<V>(Load<Lane<V>>(operands.left(row) + left_offset));
    Unroll<T::kVectors>([&](int64_t vector) TW_INLINE_LAMBDA {
      V sum = add(tile.at(row, vector), a, b.at(0, vector));
      Pin(sum);
      tile.registers[row][vector] = sum;
    });
  });
}

// Where a tile lies in its block.
struct TilePlace {
  int64_t row;
  int64_t panel;
  int64_t columns;
};

template <typename Format, typename T>
TW_INLINE T Accumulate(const GemmBlock& block, const int64_t* offsets, const std::byte* panels,
                       const float* scales, Lookahead& lookahead) {
  int64_t rows[T::kRows];
  Unroll<T::kRows>([&](int64_t row) TW_INLINE_LAMBDA { rows[row] = offsets[row]; });
  const int64_t step_stride = block.right.step_stride;
  const int64_t panel_stride = block.right.panel_stride;
  // With nothing left to fetch, the prefetch stays on a line that costs nothing to ask for.
  const bool fetching = lookahead.next < lookahead.end;
  const std::byte* ahead = fetching ? lookahead.next : panels;
  const int64_t gap = fetching ? lookahead.gap : 0;

  constexpr uint64_t kPass = Format::kUnroll * Format::kLeftBytes;
  T tile = T::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return typename T::Register{}; });
  const Segment* segment = block.left.segments;
  const Segment* const last = segment + block.left.segment_count;
  do {
    const std::byte* depth = block.left.data + segment->begin;
    const auto bytes = static_cast<uint64_t>(segment->end - segment->begin);
    for (const std::byte* end = depth + (bytes - bytes % kPass); depth != end;) {
      __builtin_prefetch(ahead, 0, 2);
      __builtin_prefetch(ahead + gap, 0, 2);
      Advance(ahead, 2 * gap);
      Unroll<Format::kUnroll>([&](int64_t i) TW_INLINE_LAMBDA {
        Format::Step(
            tile, StepOperands{depth + i * Format::kLeftBytes, rows, panels, panel_stride, scales});
        Advance(panels, step_stride);
      });
      Advance(depth, kPass);
    }
    if constexpr (Format::kUnroll > 1) {
      for (const std::byte* end = block.left.data + segment->end; depth != end;) {
        Format::Step(tile, StepOperands{depth, rows, panels, panel_stride, scales});
        Advance(panels, step_stride);
        Advance(depth, Format::kLeftBytes);
      }
    }
  } while (++segment != last);
  if (gap != 0) lookahead.next = ahead;
  Format::ToRowMajor(tile);
  return tile;
}

// Computes `count` tiles, one below the other.
template <typename Format, int kRows, int kVectors>
void MultiplyTiles(const GemmBlock& block, TilePlace place, int64_t count, Lookahead& lookahead) {
  using V = typename Format::Sum;
  using T = Tile<V, kRows, kVectors>;
  constexpr bool kIntegers = std::is_same_v<V, I32>;
  // Unless a block has very few rows, none of its tiles is shorter than this.
  constexpr bool kTall = Format::kCommon && kRows > Format::kRows / 2;
  const int64_t column = place.panel * kTileVectors * kLanes<V>;
  const std::byte* panels = block.right.data + place.panel * block.right.panel_stride;
  const float* scales = block.column_scales == nullptr ? nullptr : block.column_scales + column;
  const BlockOutput* output = block.output;
  const std::byte* wanted =
      output == nullptr
          ? nullptr
          : output->result.data + column * SizeOf(output->dtype) + lookahead.result_lead;
  const bool is_plain = kTall && output != nullptr && IsPlainFor<T>(*output, place.columns);
  PlainOutput<T> plain;
  if constexpr (kTall) {
    if (is_plain) (plain = PlainOutput<T>(*output)).MoveTo(column);
  }

  for (int64_t row = place.row, end = row + count * kRows; row != end; row += kRows) {
    const auto sums_offset = [&](int64_t r, int64_t vector) TW_INLINE_LAMBDA {
      return (place.panel + vector / kTileVectors) * block.sums_stride +
             ((row + r) * kTileVectors + vector % kTileVectors) * kVectorBytes;
    };
    if (output != nullptr) {
      PrefetchResult<T>(wanted + row * output->result.stride, output->result.stride);
    }
    if (block.earlier != nullptr) {
      Unroll<kRows>([&](int64_t r) TW_INLINE_LAMBDA {
        __builtin_prefetch(block.earlier + sums_offset(r, 0));
      });
    }

    T tile = Accumulate<Format, T>(block, block.left.offsets + row, panels, scales, lookahead);
    if (block.earlier != nullptr) {
      tile = T::From([&](int64_t r, int64_t vector) TW_INLINE_LAMBDA {
        const V earlier = Load<V>(block.earlier + sums_offset(r, vector));
        if constexpr (kIntegers) {
          return WrappingAdd(earlier, tile.at(r, vector));
        } else {
          return earlier + tile.at(r, vector);
        }
      });
    }

    if (is_plain) {
      // With AVX-512's many registers, GCC would rather hold its numbers than all of the sums. This
      // makes it read them anew.
      if constexpr (kVectorBytes == 64) asm("" : "+m"(plain));
      if constexpr (kTall) plain.Finish(tile, row, place.columns);
    } else if (output != nullptr) {
      // The integer stages are long, so only the tallest integer tiles have their own copy.
      constexpr bool kOwnSteps = kTall && (!kIntegers || kRows == Format::kRows);
      FinishTile<kOwnSteps>(tile, *output, row, column, place.columns);
    } else {
      std::byte* sums = block.sums;
      T::ForEach([&](int64_t r, int64_t vector) TW_INLINE_LAMBDA {
        Store(sums + sums_offset(r, vector), tile.at(r, vector));
      });
    }
  }
}

using TileFunction = void (*)(const GemmBlock&, TilePlace, int64_t, Lookahead&);

template <typename Format, int kVectors, int kRows = Format::kRows>
TW_INLINE TileFunction TilesOfHeight(int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return TilesOfHeight<Format, kVectors, kRows - 1>(rows);
  }
  return MultiplyTiles<Format, kRows, kVectors>;
}

// Multiplies all rows by one panel, in tiles that are no wider than its columns need.
template <typename Format, int kVectors = kTileVectors>
void MultiplyPanel(const GemmBlock& block, int64_t panel, int64_t columns, Lookahead lookahead) {
  if constexpr (Format::kNarrow && kVectors > 1) {
    constexpr int kFewer = Format::kCommon ? kVectors - 1 : kVectors / 2;
    if (columns <= kFewer * kLanes<typename Format::Sum>) {
      return MultiplyPanel<Format, kFewer>(block, panel, columns, lookahead);
    }
  }
  // A very short tile waits on its own additions, so it shares the last whole tile's rows instead.
  constexpr int64_t kRows = Format::kRows;
  const int64_t rows = block.left.count;
  const int64_t left_over = rows % kRows;
  const int64_t whole = rows / kRows - (rows > kRows && left_over > 0 && left_over <= kRows / 2);
  if (whole > 0) {
    MultiplyTiles<Format, kRows, kVectors>(block, {0, panel, columns}, whole, lookahead);
  }
  for (int64_t row = whole * kRows; row < rows;) {
    const int64_t height = rows - row > kRows ? (rows - row + 1) / 2 : rows - row;
    TilesOfHeight<Format, kVectors>(height)(block, {row, panel, columns}, 1, lookahead);
    row += height;
  }
}

// Takes as many panels as it can in tiles that span several, and returns how many that was.
template <typename Format, int kRows>
TW_INLINE int64_t MultiplyWide(const GemmBlock& block) {
  constexpr int kPanels = 8 / (kRows * kTileVectors);
  int64_t panel = 0;
  if constexpr (Format::kWiden && kPanels > 1) {
    constexpr int64_t kColumns = kTileVectors * kLanes<typename Format::Sum>;
    Lookahead none{};
    for (; (panel + kPanels) * kColumns <= block.right.columns; panel += kPanels) {
      MultiplyTiles<Format, kRows, kPanels * kTileVectors>(block, {0, panel, kPanels * kColumns}, 1,
                                                           none);
    }
  }
  return panel;
}

// Calls visit(panel, columns, lookahead) from `first` on, for tiles of the given format.
template <typename Format, typename F>
TW_INLINE void ForEachPanel(const GemmBlock& block, int64_t first, F visit) {
  constexpr int64_t kColumns = PrefetchPlan<Format>::kColumns;
  const PrefetchPlan<Format> prefetches(block);
  for (int64_t panel = first; panel * kColumns < block.right.columns; ++panel) {
    visit(panel, Min(block.right.columns - panel * kColumns, kColumns), prefetches.During(panel));
  }
}

// Tiles of a panel and one more vector. More rows would leave no register to spare.
template <typename Format>
struct JoinedFormat : Format {
  static constexpr int kRows = Format::kRows / 2;
  static constexpr bool kNarrow = false;
};

template <typename Format>
void Multiply(const GemmBlock& block) {
  const int64_t first = block.left.count == 1   ? MultiplyWide<Format, 1>(block)
                        : block.left.count == 2 ? MultiplyWide<Format, 2>(block)
                                                : 0;
  ForEachPanel<Format>(block, first, [&](int64_t panel, int64_t columns, Lookahead lookahead) {
    if constexpr (Format::kJoin) {
      constexpr int64_t kWidth = kLanes<typename Format::Sum>;
      const int64_t rest = block.right.columns - panel * kTileVectors * kWidth;
      if (rest <= kWidth && panel > first) return;
      if (rest > columns && rest <= columns + kWidth) {
        return MultiplyPanel<JoinedFormat<Format>, kTileVectors + 1>(block, panel, rest, lookahead);
      }
    }
    MultiplyPanel<Format>(block, panel, columns, lookahead);
  });
}

// Multiplies by panels that are stored more compactly than Format reads them: expand(panel, out)
// widens each once, for all the rows to share.
template <typename Format, typename F>
TW_INLINE void MultiplyExpanded(const GemmBlock& block, F expand) {
  GemmBlock expanded = block;
  expanded.right = {block.scratch, block.right.columns, Format::kPanelBytes, 0};
  ForEachPanel<Format>(block, 0, [&](int64_t panel, int64_t columns, Lookahead lookahead) {
    expand(block.right.data + panel * block.right.panel_stride, block.scratch);
    MultiplyPanel<Format>(expanded, panel, columns, lookahead);
  });
}

}  // namespace tilewire::TW_ISA
