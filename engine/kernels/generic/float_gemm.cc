// Products that sum in floats: on float32, float64, 16-bit and dequantized panels.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V, DType kPanel>
struct FloatFormat : BasicFormat<V> {
  static constexpr bool kCommon = kPanel == DType::kFloat32;
  static constexpr bool kJoin = kCommon && kTileVectors == 2;
  static constexpr int64_t kElementBytes = SizeOf(kPanel);
  static constexpr int64_t kRightBytes = kLanes<V> * kElementBytes;
  static constexpr int64_t kPanelBytes = kTileVectors * kRightBytes;

  TW_INLINE static V LoadRight(const std::byte* from) {
    if constexpr (kPanel == DType::kFloat16) {
      return LoadFloat16(from);
    } else if constexpr (kPanel == DType::kBFloat16) {
      return LoadBFloat16(from);
    } else {
      return Load<V>(from);
    }
  }

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0,
        [&](int64_t vector)
            TW_INLINE_LAMBDA { return LoadRight(operands.right(vector, kRightBytes)); },
        [](V sum, V a, V b) TW_INLINE_LAMBDA { return AddProduct(sum, a, b); });
  }
};

template <typename Format>
void PackPanel(ConstRows rows, int64_t steps, int64_t bytes, std::byte* panel) {
  using Step = Tile<Vector<uint8_t, Format::kRightBytes>, 1, kTileVectors>;
  if (bytes == Step::kColumns) {
#pragma GCC unroll 4
    for (; steps > 0; --steps, rows.data += rows.stride, panel += sizeof(Step)) {
      StoreTile(LoadTile<Step>(rows.data, 0), panel, 0);
    }
  }
  for (; steps > 0; --steps, rows.data += rows.stride, panel += sizeof(Step)) {
    StoreTile(LoadTile<Step>(rows.data, 0, bytes), panel, 0);
  }
}

template <typename Format>
void MultiplyFloats(const GemmBlock& block) {
  const ConstRows rows = block.unpacked.rows;
  if (rows.data == nullptr) return Multiply<Format>(block);
  const int64_t steps = RowBytes(block.left) / Format::kLeftBytes;
  ForEachPanel<Format>(block, 0, [&](int64_t panel, int64_t columns, Lookahead lookahead) {
    PackPanel<Format>({rows.data + panel * Format::kPanelBytes, rows.stride}, steps,
                      columns * Format::kElementBytes,
                      block.unpacked.panels + panel * block.right.panel_stride);
    MultiplyPanel<Format>(block, panel, columns, lookahead);
  });
}

// Here the registers hold kSteps of a panel, and the chains pass through them row by row.
template <typename Format, int kSteps>
TW_INLINE void SweepPanel(ConstRows panel, const std::byte* left, const int64_t* offsets,
                          int64_t rows, std::byte* sums) {
  using V = typename Format::Sum;
  using Chains = Tile<V, 1, kTileVectors>;
  const auto right =
      Tile<V, kSteps, kTileVectors>::From([&](int64_t k, int64_t v) TW_INLINE_LAMBDA {
        V loaded = Format::LoadRight(panel.data + k * panel.stride + v * Format::kRightBytes);
        Pin(loaded);
        return loaded;
      });
  for (int64_t row = 0; row < rows; ++row, sums += sizeof(Chains)) {
    const std::byte* steps = left + offsets[row];
    auto chains = LoadTile<Chains>(sums, 0);
    Unroll<kSteps>([&](int64_t k) TW_INLINE_LAMBDA {
      const V a = Splat<V>(Load<Lane<V>>(steps + k * Format::kLeftBytes));
      chains = Chains::From([&](int64_t, int64_t v) TW_INLINE_LAMBDA {
        return AddProduct(chains.at(0, v), a, right.at(k, v));
      });
    });
    StoreTile(chains, sums, 0);
  }
}

// Sweeps one row, whose kSteps values stay in registers while whole panels pass.
template <typename Format, int kSteps>
TW_INLINE void SweepRow(ConstRows matrix, int64_t panels, const std::byte* left, MutableRows sums) {
  using V = typename Format::Sum;
  using Chains = Tile<V, 1, kTileVectors>;
  const auto factors = ForRows<V, Tile<V, kSteps, 1>>(left);
  for (; panels > 0; --panels, matrix.data += Format::kPanelBytes, sums.data += sums.stride) {
    auto chains = LoadTile<Chains>(sums.data, 0);
    Unroll<kSteps>([&](int64_t k) TW_INLINE_LAMBDA {
      chains = Chains::From([&](int64_t, int64_t v) TW_INLINE_LAMBDA {
        return Fma(factors.at(k, 0),
                   Format::LoadRight(matrix.data + k * matrix.stride + v * Format::kRightBytes),
                   chains.at(0, v));
      });
    });
    StoreTile(chains, sums.data, 0);
  }
}

template <typename Format, int kSteps>
void SweepSteps(const GemmBlock& block, int64_t first_step) {
  constexpr int64_t kBytes = Format::kPanelBytes;
  constexpr int64_t kLines = (kBytes + 63) / 64;
  const std::byte* left =
      block.left.data + block.left.segments->begin + first_step * Format::kLeftBytes;
  const int64_t* offsets = block.left.offsets;
  const int64_t rows = block.left.count;
  const int64_t stride = block.right.step_stride;
  const int64_t sums_stride = block.sums_stride;
  const std::byte* from = block.right.data + first_step * stride;
  std::byte* sums = block.scratch;
  int64_t bytes = block.right.columns * Format::kElementBytes;
  if (rows == 1) {
    const int64_t panels = bytes / kBytes;
    SweepRow<Format, kSteps>({from, stride}, panels, left + offsets[0], {sums, sums_stride});
    bytes -= panels * kBytes;
    from += panels * kBytes;
    sums += panels * sums_stride;
  }
  for (; bytes >= kBytes; bytes -= kBytes, from += kBytes, sums += sums_stride) {
    // A few rows keep up a steady stream, which the hardware follows by itself.
    if (rows > 4) {
      Unroll<kSteps * kLines>([&](int64_t i) TW_INLINE_LAMBDA {
        __builtin_prefetch(from + (2 * kSteps + i / kLines) * stride + i % kLines * 64, 0, 2);
      });
    }
    SweepPanel<Format, kSteps>({from, stride}, left, offsets, rows, sums);
  }
  if (bytes == 0) return;
  std::byte edge[kSteps][kBytes] = {};
  for (int64_t k = 0; k < kSteps; ++k) CopyFew<kBytes / 2>(edge[k], from + k * stride, bytes);
  SweepPanel<Format, kSteps>({&edge[0][0], kBytes}, left, offsets, rows, sums);
}

template <typename Format>
void Sweep(const GemmBlock& block) {
  using V = typename Format::Sum;
  constexpr int64_t kColumns = kTileVectors * kLanes<V>;
  const int64_t panels = (block.right.columns + kColumns - 1) / kColumns;
  const int64_t steps = RowBytes(block.left) / Format::kLeftBytes;
  const int64_t bytes = block.left.count * kPanelRowBytes;
  __builtin_memset(block.scratch, 0, panels * block.sums_stride);
  int64_t step = 0;
  for (; step + kTileRows <= steps; step += kTileRows) SweepSteps<Format, kTileRows>(block, step);
  for (; step < steps; ++step) SweepSteps<Format, 1>(block, step);

  for (int64_t p = 0; p < panels; ++p) {
    const int64_t first = p * block.sums_stride;
    std::byte* totals = block.output == nullptr ? block.sums : block.scratch;
    for (int64_t at = first; at < first + bytes; at += kVectorBytes) {
      const V chain = Load<V>(block.scratch + at);
      Store(totals + at, block.earlier == nullptr ? chain : Load<V>(block.earlier + at) + chain);
    }
    if (block.output == nullptr) continue;
    const int64_t columns = Min(block.right.columns - p * kColumns, kColumns);
    FinishBlock(kDTypeOf<V>, {totals + first, kPanelRowBytes},
                {0, block.left.count, p * kColumns, columns}, *block.output);
  }
}

template <typename V, DType kPanel>
constexpr GemmKernel kFloatKernel = {
    .multiply = MultiplyFloats<FloatFormat<V, kPanel>>,
    .sweep = Sweep<FloatFormat<V, kPanel>>,
    .left = kDTypeOf<V>,
    .right = kPanel,
    .sums = kDTypeOf<V>,
    .tile_rows = kTileRows,
    .tile_columns = kTileVectors * kLanes<V>,
    .step_depth = 1,
    .left_step_bytes = sizeof(Lane<V>),
    .panel_step_bytes = FloatFormat<V, kPanel>::kPanelBytes,
};

// Dequantizes int8 in registers, with the rounding of the op dequantize.
struct ScaledInt8Format : BasicFormat<F32> {
  static constexpr int kUnroll = kTileVectors > 2 ? 1 : 2;
  static constexpr bool kNarrow = false;
  static constexpr int64_t kPanelBytes = kPanelColumns;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0,
        [&](int64_t vector) TW_INLINE_LAMBDA {
          return LoadAsFloats<int8_t>(operands.right(vector, kLanes<F32>)) *
                 Load<F32>(operands.column_scales + vector * kLanes<F32>);
        },
        [](F32 sum, F32 a, F32 b) TW_INLINE_LAMBDA { return AddProduct(sum, a, b); });
  }
};

constexpr GemmKernel kScaledInt8Kernel = {
    .multiply = Multiply<ScaledInt8Format>,
    .left = DType::kFloat32,
    .right = DType::kInt8,
    .sums = DType::kFloat32,
    .tile_rows = kTileRows,
    .tile_columns = kPanelColumns,
    .step_depth = 1,
    .left_step_bytes = sizeof(float),
    .panel_step_bytes = ScaledInt8Format::kPanelBytes,
};

template <typename Panel>
TW_INLINE void DequantizeGroup(const Panel& panel, int64_t group, std::byte* out) {
  const F32 scale = panel.Scale(group);
  const F32 minimum = Panel::kHasMinimums ? panel.Minimum(group) : F32{};
  Unroll<Panel::kGroupValues / 4>([&](int64_t quad) TW_INLINE_LAMBDA {
    const U32 levels = As<U32>(panel.Quad(group, quad));
    Unroll<4>([&](int64_t i) TW_INLINE_LAMBDA {
      const F32 value =
          Convert<F32>((As<I32>(levels << (24 - 8 * i)) >> 24) - Panel::kBias) * scale;
      Store(out + (4 * quad + i) * kPanelRowBytes, Panel::kHasMinimums ? value - minimum : value);
    });
  });
}

template <DType kFormat>
void Dequantize(const std::byte* step, int64_t blocks, std::byte* out) {
  using Panel = BlockPanel<kFormat>;
  for (; blocks > 0; --blocks, step += Panel::kStepBytes) {
    for (int64_t group = 0; group < Panel::kGroups; ++group) {
      for (int64_t vector = 0; vector < kTileVectors; ++vector) {
        DequantizeGroup(Panel(step, vector), group, out + vector * kVectorBytes);
      }
      out += Panel::kGroupValues * kPanelRowBytes;
    }
  }
}

template <DType kFormat>
void MultiplyDequantized(const GemmBlock& block) {
  const int64_t blocks = RowBytes(block.left) / (BlockPanel<kFormat>::kValues * sizeof(float));
  MultiplyExpanded<FloatFormat<F32, DType::kFloat32>>(
      block,
      [&](const std::byte* panel, std::byte* out) { Dequantize<kFormat>(panel, blocks, out); });
}

template <DType kFormat>
constexpr GemmKernel kDequantizingKernel = {
    .multiply = MultiplyDequantized<kFormat>,
    .left = DType::kFloat32,
    .right = kFormat,
    .sums = DType::kFloat32,
    .tile_rows = kTileRows,
    .tile_columns = kPanelColumns,
    .step_depth = BlockValues(kFormat),
    .left_step_bytes = BlockValues(kFormat) * sizeof(float),
    .panel_step_bytes = BlockPanel<kFormat>::kStepBytes,
    .expanded_step_bytes = BlockValues(kFormat) * kPanelRowBytes,
};

}  // namespace

void AddFloatGemmKernels(Kernels& kernels) {
  kernels.gemm.float32 = kFloatKernel<F32, DType::kFloat32>;
  kernels.gemm.float64 = kFloatKernel<F64, DType::kFloat64>;
  kernels.gemm.float16 = kFloatKernel<F32, DType::kFloat16>;
  kernels.gemm.bfloat16 = kFloatKernel<F32, DType::kBFloat16>;
  kernels.gemm.scaled_int8 = kScaledInt8Kernel;
  ForEachBlockFormat([&]<DType kFormat>() {
    kernels.gemm.strict_blocks[kBlockFormatIndex<kFormat>] = kDequantizingKernel<kFormat>;
  });
}

}  // namespace tilewire::TW_ISA
