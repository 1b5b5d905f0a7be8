// Fast products on panels in GGUF's formats, against activations that are quantized to 8 bits group
// by group.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

template <int64_t kCount>
struct ActivationGroup {
  int8_t values[kCount];  // The values are never -128, so they can be negated.
  float scale;
  // What undoes a format's bias: the values' sum times -kBias. Against a format with minimums, it
  // is a float instead: the sum times -scale.
  int32_t correction;
};

template <typename Panel>
void QuantizeActivations(const std::byte* in, int64_t count, uint8_t /*flip*/, std::byte* out) {
  using Group = ActivationGroup<Panel::kGroupValues>;
  using Values = Tile<F32, 1, Panel::kGroupValues / kLanes<F32>>;
  for (; count > 0; count -= Panel::kGroupValues, in += sizeof(Values), out += sizeof(Group)) {
    const auto values = LoadTile<Values>(in, 0);
    // Compared as integers, NaN is the largest magnitude, and so reaches the result by the scale.
    I32 magnitudes{};
    Values::ForEach([&](int64_t, int64_t v) TW_INLINE_LAMBDA {
      magnitudes = Max(magnitudes, As<I32>(Abs(values.at(0, v))));
    });
    const auto largest = As<float>(FoldLanes(magnitudes, [](auto a, auto b) { return Max(a, b); }));
    const float scale = largest / 127;
    const F32 inverse = Splat<F32>(1 / scale);
    I32 sums{};
    Values::ForEach([&](int64_t, int64_t v) TW_INLINE_LAMBDA {
      const F32 scaled = values.at(0, v) * inverse;
      const I32 rounded = RoundToInt(Abs(scaled) < 127.5F ? scaled : F32{});
      sums += rounded;
      Store(out + v * kLanes<F32>, Narrow<uint8_t>(rounded));
    });
    const int32_t sum = FoldLanes(sums, [](auto a, auto b) { return a + b; });
    Store(out + offsetof(Group, scale), scale);
    Store(out + offsetof(Group, correction), Panel::kHasMinimums
                                                 ? As<int32_t>(-scale * static_cast<float>(sum))
                                                 : -Panel::kBias * sum);
  }
}

// One group of a K-quant with its bits unpacked: a row of the panel for each four levels, one of
// scales, and any minimums.
template <DType kFormat>
class UnpackedPanel {
 public:
  using Packed = BlockPanel<kFormat>;
  static constexpr int64_t kGroupValues = Packed::kGroupValues;
  static constexpr int64_t kGroups = 1;
  static constexpr int kLevelBits = Packed::kLevelBits;
  static constexpr int kBias = Packed::kBias;
  static constexpr bool kHasMinimums = Packed::kHasMinimums;
  static constexpr int64_t kQuads = kGroupValues / 4;
  static constexpr int64_t kStepBytes = (kQuads + 1 + kHasMinimums) * kPanelRowBytes;

  TW_INLINE UnpackedPanel(const std::byte* step, int64_t vector)
      : rows_(step + vector * kVectorBytes) {}

  TW_INLINE I32 Quad(int64_t /*group*/, int64_t quad) const {
    return Load<I32>(rows_ + quad * kPanelRowBytes);
  }
  TW_INLINE F32 Scale(int64_t group) const { return As<F32>(Quad(group, kQuads)); }
  TW_INLINE F32 Minimum(int64_t group) const { return As<F32>(Quad(group, kQuads + 1)); }

  static void Unpack(const std::byte* __restrict step, int64_t blocks, std::byte* __restrict out) {
    for (; blocks > 0; --blocks, step += Packed::kStepBytes, out += Packed::kGroups * kStepBytes) {
      for (int64_t vector = 0; vector < kTileVectors; ++vector) {
        const Packed packed(step, vector);
        Unroll<Packed::kGroups>([&](int64_t group) TW_INLINE_LAMBDA {
          std::byte* const rows = out + group * kStepBytes + vector * kVectorBytes;
          Unroll<kQuads>([&](int64_t quad) TW_INLINE_LAMBDA {
            Store(rows + quad * kPanelRowBytes, packed.Quad(group, quad));
          });
          Store(rows + kQuads * kPanelRowBytes, packed.Scale(group));
          if constexpr (kHasMinimums) {
            Store(rows + (kQuads + 1) * kPanelRowBytes, packed.Minimum(group));
          }
        });
      }
    }
  }

 private:
  const std::byte* rows_;
};

// The registers go to a group's integer sums. The float tile, touched once a group, may wait in
// memory.
template <DType kFormat, typename Panel = BlockPanel<kFormat>>
struct BlockFormat : BasicFormat<F32> {
  using Group = ActivationGroup<Panel::kGroupValues>;

  // An unpacked panel needs no temporaries, so three rows keep both tiles in AVX2's registers, or
  // two where its short groups make the spills of a third count.
  static constexpr int kUnpackedRows = TW_QUADS_SATURATE != 0 && Panel::kGroupValues < 32 ? 2 : 3;
  static constexpr int kMostRows =
      kVectorBytes == 32 && std::is_same_v<Panel, UnpackedPanel<kFormat>> ? kUnpackedRows : 4;
  static constexpr int kRows = kTileRows < kMostRows ? kTileRows : kMostRows;
  static constexpr int kUnroll = 1;
  static constexpr bool kWiden = !IsKQuant(kFormat);
  static constexpr bool kNarrow = !IsKQuant(kFormat);
  static constexpr int64_t kPanelBytes = Panel::kStepBytes;
  static constexpr int64_t kLeftBytes = Panel::kGroups * sizeof(Group);
  static constexpr int kQuads = Panel::kGroupValues / 4;

  // Adds the products of kCount quads, from the first, to `sums`.
  template <int kCount, typename Sums, typename F>
  TW_INLINE static void AddQuads(Sums& sums, const StepOperands& operands, const std::byte* step,
                                 int64_t group, int64_t first, F add) {
    Unroll<kCount>([&](int64_t i) TW_INLINE_LAMBDA {
      AddOuterProduct(
          sums, operands, group * static_cast<int64_t>(sizeof(Group)) + 4 * (first + i),
          [&](int64_t v) TW_INLINE_LAMBDA { return Panel(step, v).Quad(group, first + i); }, add);
    });
  }

  TW_INLINE static I32 AddQuad(I32 sums, I32 activations, I32 weights) {
#ifdef TW_UNSIGNED_QUADS
    if constexpr (kFormat == DType::kQ8_0) {
      // The unsigned side takes the weights' magnitudes, and two such products cannot saturate.
      return DotQuads(sums, CopySign(weights, weights), CopySign(activations, weights));
    }
#endif
    return DotQuads(sums, weights, activations);
  }

  template <typename Sums>
  TW_INLINE static Sums SumGroup(const StepOperands& operands, const std::byte* step,
                                 int64_t group) {
    Sums sums{};
#if TW_QUADS_SATURATE
    // Sums of narrow levels stay in pairs of int16 for as many quads as cannot overflow those.
    // Several such runs take a third tile, for which the wide tiles of AVX-512 have no room.
    constexpr int kRun = 128 >> Panel::kLevelBits;
    if constexpr (kRun == kQuads || (kRun > 0 && kVectorBytes == 32)) {
      Unroll<kQuads / kRun>([&](int64_t run) TW_INLINE_LAMBDA {
        Sums pairs{};
        AddQuads<kRun>(pairs, operands, step, group, run * kRun,
                       [](I32 sum, I32 a, I32 w) TW_INLINE_LAMBDA {
                         return As<I32>(As<I16>(sum) + DotQuadsIn16Bits(w, a));
                       });
        sums = Map([](I32 sum, I32 x) TW_INLINE_LAMBDA { return sum + AddPairs(x); }, sums, pairs);
      });
      return sums;
    }
#endif
    AddQuads<kQuads>(sums, operands, step, group, 0,
                     [](I32 sum, I32 a, I32 w) TW_INLINE_LAMBDA { return AddQuad(sum, a, w); });
    return sums;
  }

  // Adds one group of one panel to the tile.
  template <typename Sums, typename T>
  TW_INLINE static void AddGroup(T& tile, const StepOperands& operands, int64_t panel,
                                 int64_t group) {
    const std::byte* step = operands.panels + panel * operands.panel_stride;
    const int64_t at = group * static_cast<int64_t>(sizeof(Group));
    const Sums sums = SumGroup<Sums>(operands, step, group);
    Unroll<Sums::kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
      const F32 scale = Panel(step, v).Scale(group);
      const F32 minimum = Panel::kHasMinimums ? Panel(step, v).Minimum(group) : F32{};
      Unroll<Sums::kRows>([&](int64_t r) TW_INLINE_LAMBDA {
        const std::byte* row = operands.left(r) + at;
        const auto correction = Splat<I32>(Load<int32_t>(row + offsetof(Group, correction)));
        F32& total = tile.registers[r][panel * Sums::kVectors + v];
        total = Fma(Convert<F32>(Panel::kBias == 0 ? sums.at(r, v) : sums.at(r, v) + correction),
                    scale * Load<float>(row + offsetof(Group, scale)), total);
        if constexpr (Panel::kHasMinimums) total = Fma(minimum, As<F32>(correction), total);
      });
    });
  }

  // One step of a K-quant is too long for the two lines that the loop around it prefetches.
  template <typename T>
  TW_INLINE static void PrefetchNextStep(const StepOperands& operands, int64_t panel,
                                         int64_t group) {
    if constexpr (Panel::kGroups > 1 && T::kRows < kRows) {
      constexpr int64_t kLines = (Panel::kStepBytes / Panel::kGroups + 63) / 64;
      const std::byte* next = operands.panels + panel * operands.panel_stride + Panel::kStepBytes;
      Unroll<kLines>([&](int64_t line) TW_INLINE_LAMBDA {
        __builtin_prefetch(next + (group * kLines + line) * 64, 0, 2);
      });
    }
  }

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& given) {
    // If the rows' offsets seem constant, GCC adds each place to them and keeps all on the stack.
    int64_t rows[T::kRows];
    Unroll<T::kRows>([&](int64_t row) TW_INLINE_LAMBDA {
      int64_t offset = given.rows[row];
      if constexpr (IsKQuant(kFormat)) asm("" : "+r"(offset) : "r"(given.depth));
      rows[row] = offset;
    });
    const StepOperands operands = {given.depth, rows, given.panels, given.panel_stride};
    using Sums = Tile<I32, T::kRows, (T::kVectors < kTileVectors ? T::kVectors : kTileVectors)>;
    const auto add = [&](int64_t group) TW_INLINE_LAMBDA {
      Unroll<T::kVectors / Sums::kVectors>([&](int64_t panel) TW_INLINE_LAMBDA {
        PrefetchNextStep<T>(operands, panel, group);
        AddGroup<Sums>(tile, operands, panel, group);
      });
    };
    // One row spends most of its time on unpacking, which is shorter where the group is a constant.
    if constexpr (T::kRows == 1 && Panel::kGroups > 1) {
      Unroll<Panel::kGroups>([&](int64_t group) TW_INLINE_LAMBDA {
        add(group);
        asm volatile("" :);  // Keeps the prefetches from being moved into one burst.
      });
    } else {
      for (int64_t group = 0; group < Panel::kGroups; ++group) add(group);
    }
  }
};

// A K-quant takes longer to unpack than to multiply by, so several tiles of rows share that work.
template <DType kFormat>
void MultiplyBlocks(const GemmBlock& block) {
  using Format = BlockFormat<kFormat>;
  if constexpr (IsKQuant(kFormat)) {
    if (block.left.count > Format::kRows) {
      using Panel = UnpackedPanel<kFormat>;
      const int64_t blocks = RowBytes(block.left) / Format::kLeftBytes;
      return MultiplyExpanded<BlockFormat<kFormat, Panel>>(
          block,
          [&](const std::byte* panel, std::byte* out) { Panel::Unpack(panel, blocks, out); });
    }
  }
  Multiply<Format>(block);
}

template <DType kFormat>
constexpr GemmKernel kBlockKernel = {
    .multiply = MultiplyBlocks<kFormat>,
    .pack_left = QuantizeActivations<BlockPanel<kFormat>>,
    .left = DType::kQ8_0,
    .right = kFormat,
    .sums = DType::kFloat32,
    .tile_rows = BlockFormat<kFormat>::kRows,
    .tile_columns = kPanelColumns,
    .step_depth = BlockValues(kFormat),
    .left_step_bytes = BlockFormat<kFormat>::kLeftBytes,
    .panel_step_bytes = BlockPanel<kFormat>::kStepBytes,
    .expanded_step_bytes =
        IsKQuant(kFormat) ? BlockPanel<kFormat>::kGroups * UnpackedPanel<kFormat>::kStepBytes : 0,
};

}  // namespace

void AddBlockGemmKernels(Kernels& kernels) {
  ForEachBlockFormat([&]<DType kFormat>() {
    kernels.gemm.fast_blocks[kBlockFormatIndex<kFormat>] = kBlockKernel<kFormat>;
  });
}

}  // namespace tilewire::TW_ISA
