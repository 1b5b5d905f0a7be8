// Packing into panels, and the row and column sums that zero points need.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/transpose.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V>
void PackFloatsAs(ConstRows in, int64_t depth, int64_t row_bytes, MutableRows out) {
  using Step = Tile<V, 1, kTileVectors>;
  // A band of rows at a time makes few streams of reads, and runs of writes.
  constexpr int64_t kBand = 8;
  for (int64_t band = 0; band < depth; band += kBand) {
    const int64_t end = Min(band + kBand, depth);
    std::byte* panel = out.data;
    int64_t at = 0;
    for (; at + Step::kColumns <= row_bytes; at += Step::kColumns, panel += out.stride) {
      for (int64_t k = band; k < end; ++k) {
        const std::byte* from = in.data + k * in.stride + at;
        __builtin_prefetch(from + kBand * in.stride, 0, 2);
        StoreTile(LoadTile<Step>(from, 0), panel + k * sizeof(Step), 0);
      }
    }
    for (int64_t k = band; at < row_bytes && k < end; ++k) {
      StoreTile(LoadTile<Step>(in.data + k * in.stride + at, 0, row_bytes - at),
                panel + k * sizeof(Step), 0);
    }
  }
}

void PackFloats(ConstRows in, int64_t depth, int64_t row_bytes, int64_t panel_step_bytes,
                MutableRows out) {
  if (panel_step_bytes == kPanelRowBytes)
    return PackFloatsAs<Vector<uint8_t>>(in, depth, row_bytes, out);
  if (panel_step_bytes == kPanelRowBytes / 2)
    return PackFloatsAs<Vector<uint8_t, kVectorBytes / 2>>(in, depth, row_bytes, out);
  PackFloatsAs<Vector<uint8_t, kVectorBytes / 4>>(in, depth, row_bytes, out);
}

TW_INLINE void InterleaveRows(const std::byte* in, int64_t stride, std::byte* out) {
  using Rows = Tile<Vector<uint8_t, 16>, 4, 1>;
  Unroll<kPanelColumns / 16>([&](int64_t i) TW_INLINE_LAMBDA {
    StoreTile(Interleave(LoadTile<Rows>(in + i * 16, stride)), out + i * sizeof(Rows), 16);
  });
}

void PackQuads(ConstRows in, int64_t depth, int64_t padded_depth, int64_t columns, uint8_t fill,
               MutableRows out) {
  for (int64_t k = 0; k < padded_depth; k += 4) {
    std::byte* to = out.data + k * kPanelColumns;
    for (int64_t column = 0; column < columns; column += kPanelColumns, to += out.stride) {
      if (k + 4 <= depth && column + kPanelColumns <= columns) {
        const std::byte* from = in.data + k * in.stride + column;
        __builtin_prefetch(from + (8 + column / kPanelColumns % 4) * in.stride, 0, 2);
        InterleaveRows(from, in.stride, to);
        continue;
      }
      std::byte edge[4 * kPanelColumns];
      __builtin_memset(edge, fill, sizeof(edge));
      for (int64_t row = k; row < Min(k + 4, depth); ++row) {
        CopyFew<kPanelColumns>(edge + (row - k) * kPanelColumns, in.data + row * in.stride + column,
                               Min(columns - column, kPanelColumns));
      }
      InterleaveRows(edge, kPanelColumns, to);
    }
  }
}

template <DType kFormat>
void PackBlocksAs(ConstRows in, int64_t columns, int64_t blocks, MutableRows out) {
  using Panel = BlockPanel<kFormat>;
  for (; columns > 0; columns -= kPanelColumns) {
    const int64_t count = Min(columns, kPanelColumns);
    if (count < kPanelColumns) __builtin_memset(out.data, 0, blocks * Panel::kStepBytes);
    for (int64_t block = 0; block < blocks; ++block) {
      const std::byte* from = in.data + block * Panel::kBlockBytes;
      std::byte* step = out.data + block * Panel::kStepBytes;
      for (int64_t c = 0; Panel::kHalvesBytes > 0 && c < count; ++c) {
        Store(step + 2 * c, Load<uint16_t>(from + Panel::kHalfAt + c * in.stride));
      }
      TransposeElements(4, from + Panel::kWordsAt, in.stride, step + Panel::kHalvesBytes,
                        kPanelRowBytes, count, Panel::kWords);
    }
    in.data += count * in.stride;
    out.data += out.stride;
  }
}

void PackBlocks(DType format, ConstRows in, int64_t columns, int64_t blocks, MutableRows out) {
  ForEachBlockFormat([&]<DType kFormat>() {
    if (format == kFormat) PackBlocksAs<kFormat>(in, columns, blocks, out);
  });
}

constexpr int32_t kOnes = 0x01010101;

bool FinishQuads(std::byte* panel, int64_t depth, uint8_t flip, int32_t* sums) {
  using Bytes = Vector<uint8_t>;
  Tile<I32, 1, kTileVectors> totals{};
  I16 outside{};
  for (int64_t k = 0; k < depth; k += 4, panel += kPanelRowBytes) {
    Unroll<kTileVectors>([&](int64_t v) TW_INLINE_LAMBDA {
      const Bytes bytes = Load<Bytes>(panel + v * kVectorBytes) ^ flip;
      Store(panel + v * kVectorBytes, bytes);
      const I16 pairs = (As<I16>(As<Vector<uint16_t>>(bytes) << 8) >> 8) + (As<I16>(bytes) >> 8);
      outside |= (pairs < -128) | (pairs > 128);
      totals.registers[0][v] = DotQuads(totals.at(0, v), Splat<I32>(kOnes), As<I32>(bytes));
    });
  }
  StoreTile(totals, reinterpret_cast<std::byte*>(sums), 0);
  return FoldLanes(As<U32>(outside), [](auto a, auto b) { return a | b; }) == 0;
}

void SumRows(const LeftRows& rows, int32_t* sums) {
  for (int64_t r = 0; r < rows.count; ++r) {
    const std::byte* row = rows.data + rows.offsets[r];
    I32 totals{};
    for (int64_t s = 0; s < rows.segment_count; ++s) {
      const auto [begin, end] = rows.segments[s];
      for (int64_t at = begin; at < end; at += kVectorBytes) {
        totals = DotQuads(totals, LoadFirst<I32>(row + at, (end - at) / 4), Splat<I32>(kOnes));
      }
    }
    sums[r] += FoldLanes(totals, [](auto a, auto b) { return a + b; });
  }
}

}  // namespace

void AddPanelKernels(Kernels& kernels) {
  kernels.gemm.pack_floats = PackFloats;
  kernels.gemm.pack_quads = PackQuads;
  kernels.gemm.pack_blocks = PackBlocks;
  kernels.gemm.finish_quads = FinishQuads;
  kernels.gemm.sum_rows = SumRows;
}

}  // namespace tilewire::TW_ISA
