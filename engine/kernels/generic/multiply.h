// The loops of every product kernel: over panels, over tiles of rows, and over the depth.
//
// What differs between types is a Format, which says how to take one step of depth. BasicFormat
// lists what a format has.
#pragma once

#include "tilewire/engine/kernels/generic/output.h"

namespace tilewire::TW_ISA {

// One step of the operands, as a format sees it.
struct StepOperands {
  const std::byte* const* rows;
  int64_t offset;
  const std::byte* panels;
  int64_t panel_stride;

  TW_INLINE const std::byte* left(int64_t row) const { return rows[row] + offset; }
  // Where a tile's vector has its `bytes`. A tile of few rows may span several panels.
  TW_INLINE const std::byte* right(int64_t vector, int64_t bytes) const {
    return panels + vector / kTileVectors * panel_stride + vector % kTileVectors * bytes;
  }
};

template <typename V>
struct BasicFormat {
  using Sum = V;
  static constexpr int kRows = kTileRows;
  // A step of a wide tile is long enough to hide the loop around it.
  static constexpr int kUnroll = kTileVectors > 2 ? 1 : 4;
  // Whether whole tiles get their own copy of the output steps.
  static constexpr bool kCommon = false;
  // Whether a tile of one or two rows should span panels, to keep enough additions in flight.
  static constexpr bool kWiden = true;
  static constexpr int64_t kLeftBytes = sizeof(Lane<V>);

  // A format adds: template <typename T> static void Step(T& tile, const StepOperands& operands).

  // Puts the accumulators in row-major order, if Step keeps them in another.
  template <typename T>
  TW_INLINE static void Settle(T& /*tile*/) {}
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

// A stream of prefetches, spread evenly over the work on the panel before the one that it fetches.
struct Lookahead {
  const std::byte* next;
  int64_t pace;  // Bytes for each pass of the unrolled loop.
};

// Where a tile lies in its block.
struct TilePlace {
  int64_t row;
  int64_t panel;
  int64_t columns;
};

template <typename Format, typename T>
TW_INLINE void Accumulate(T& tile, const GemmBlock& block, const TilePlace& place,
                          Lookahead& lookahead) {
  const std::byte* rows[T::kRows];
  Unroll<T::kRows>([&](int64_t row) TW_INLINE_LAMBDA {
    rows[row] = block.left.data + block.left.offsets[place.row + row];
  });
  const int64_t step_stride = block.right.step_stride;
  const int64_t panel_stride = block.right.panel_stride;
  const std::byte* panels = block.right.data + place.panel * panel_stride;
  const auto step = [&](int64_t offset) TW_INLINE_LAMBDA {
    Format::Step(tile, StepOperands{rows, offset, panels, panel_stride});
    panels += step_stride;
    // Otherwise each unrolled step gets a pointer of its own, and they crowd out the rows'.
    asm("" : "+r"(panels));
  };

  constexpr int64_t kPass = Format::kUnroll * Format::kLeftBytes;
  auto [ahead, pace] = lookahead;
  for (int64_t s = 0; s < block.left.segment_count; ++s) {
    auto [offset, end] = block.left.segments[s];
    for (; offset + kPass <= end; offset += kPass) {
      __builtin_prefetch(ahead, 0, 2);
      __builtin_prefetch(ahead + 64, 0, 2);
      ahead += pace;
      asm("" : "+r"(ahead));
      Unroll<Format::kUnroll>([&](int64_t i)
                                  TW_INLINE_LAMBDA { step(offset + i * Format::kLeftBytes); });
    }
    if constexpr (Format::kUnroll > 1) {
      for (; offset < end; offset += Format::kLeftBytes) step(offset);
    }
  }
  lookahead.next = ahead;
  Format::Settle(tile);
}

// Computes `count` tiles, one below the other.
template <typename Format, int kRows, int kVectors>
void MultiplyTiles(const GemmBlock& block, TilePlace place, int64_t count, Lookahead& lookahead) {
  using V = typename Format::Sum;
  using T = Tile<V, kRows, kVectors>;
  const int64_t column = place.panel * kTileVectors * kLanes<V>;
  const int64_t result_bytes = block.output == nullptr ? 0 : SizeOf(block.output->dtype);
  for (; count > 0; --count, place.row += kRows) {
    const auto sums_offset = [&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
      return (place.panel + vector / kTileVectors) * block.sums_stride +
             ((place.row + row) * kTileVectors + vector % kTileVectors) * kVectorBytes;
    };
    if (block.output != nullptr) PrefetchResult<T>(*block.output, result_bytes, place.row, column);
    if (block.earlier != nullptr) {
      Unroll<kRows>([&](int64_t row) TW_INLINE_LAMBDA {
        __builtin_prefetch(block.earlier + sums_offset(row, 0));
      });
    }

    T tile = T::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return V{}; });
    Accumulate<Format>(tile, block, place, lookahead);
    if (block.earlier != nullptr) {
      const auto add = [](V earlier, V chain) TW_INLINE_LAMBDA {
        if constexpr (std::is_same_v<V, I32>) {
          return WrappingAdd(earlier, chain);
        } else {
          return earlier + chain;
        }
      };
      tile = T::From([&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
        return add(Load<V>(block.earlier + sums_offset(row, vector)), tile.at(row, vector));
      });
    }

    if (block.output != nullptr) {
      FinishTile<Format::kCommon && kRows == Format::kRows>(tile, *block.output, place.row, column,
                                                            place.columns);
    } else {
      std::byte* sums = block.sums;
      T::ForEach([&](int64_t row, int64_t vector) TW_INLINE_LAMBDA {
        Store(sums + sums_offset(row, vector), tile.at(row, vector));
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

// All rows against one panel, in tiles that are no wider than its columns need.
template <typename Format, int kVectors = kTileVectors>
void MultiplyPanel(const GemmBlock& block, int64_t panel, int64_t columns, Lookahead lookahead) {
  if constexpr (kVectors > 1) {
    if (columns <= kVectors / 2 * kLanes<typename Format::Sum>) {
      return MultiplyPanel<Format, kVectors / 2>(block, panel, columns, lookahead);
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
    Lookahead none{block.right.data, 0};
    for (; (panel + kPanels) * kColumns <= block.right.columns; panel += kPanels) {
      MultiplyTiles<Format, kRows, kPanels * kTileVectors>(block, {0, panel, kPanels * kColumns}, 1,
                                                           none);
    }
  }
  return panel;
}

TW_INLINE int64_t RowBytes(const LeftRows& left) {
  int64_t bytes = 0;
  for (int64_t s = 0; s < left.segment_count; ++s) {
    bytes += left.segments[s].end - left.segments[s].begin;
  }
  return bytes;
}

// Calls visit(panel, columns, lookahead) from `first` on, for tiles of the given format.
template <typename Format, typename F>
TW_INLINE void ForEachPanel(const GemmBlock& block, int64_t first, F visit) {
  constexpr int64_t kColumns = kTileVectors * kLanes<typename Format::Sum>;
  const Panels& right = block.right;
  int64_t pace = 0;
  if (block.next_panel != nullptr) {
    const int64_t tiles = (block.left.count + Format::kRows - 1) / Format::kRows;
    const int64_t passes = tiles * (RowBytes(block.left) / (Format::kUnroll * Format::kLeftBytes));
    pace = Min<int64_t>(right.panel_stride / (passes + 1) + 1, 128);
  }
  for (int64_t panel = first; panel * kColumns < right.columns; ++panel) {
    const int64_t columns = right.columns - panel * kColumns;
    const std::byte* next = pace == 0            ? right.data
                            : columns > kColumns ? right.data + (panel + 1) * right.panel_stride
                                                 : block.next_panel;
    visit(panel, Min(columns, kColumns), Lookahead{next, pace});
  }
}

template <typename Format>
void Multiply(const GemmBlock& block) {
  const int64_t first = block.left.count == 1   ? MultiplyWide<Format, 1>(block)
                        : block.left.count == 2 ? MultiplyWide<Format, 2>(block)
                                                : 0;
  ForEachPanel<Format>(block, first, [&](int64_t panel, int64_t columns, Lookahead lookahead) {
    MultiplyPanel<Format>(block, panel, columns, lookahead);
  });
}

// For panels that are stored more compactly than Format reads them: expand(panel, out) widens each
// once, for all the rows to share.
template <typename Format, typename F>
TW_INLINE void MultiplyExpanded(const GemmBlock& block, F expand) {
  GemmBlock expanded = block;
  expanded.right = {block.scratch, block.right.columns, kTileVectors * kVectorBytes, 0};
  ForEachPanel<Format>(block, 0, [&](int64_t panel, int64_t columns, Lookahead lookahead) {
    expand(block.right.data + panel * block.right.panel_stride, block.scratch);
    MultiplyPanel<Format>(expanded, panel, columns, lookahead);
  });
}

}  // namespace tilewire::TW_ISA
