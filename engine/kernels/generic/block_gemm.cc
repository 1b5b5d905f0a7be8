// Fast products on Q8_0 and Q4_0 panels, against activations that are quantized to 8 bits by block.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

struct ActivationBlock {
  int8_t values[kBlockValues];  // The values are never -128, so they can be negated.
  float scale;
  int32_t correction;  // -8 times the values' sum, which undoes the bias of Q4_0.
};

void QuantizeActivations(const std::byte* in, int64_t count, uint8_t /*flip*/, std::byte* out) {
  using Values = Tile<F32, 1, kBlockValues / kLanes<F32>>;
  for (; count > 0; count -= kBlockValues, in += sizeof(Values), out += sizeof(ActivationBlock)) {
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
    Store(out + offsetof(ActivationBlock, scale), scale);
    Store<int32_t>(out + offsetof(ActivationBlock, correction),
                   -8 * FoldLanes(sums, [](auto a, auto b) { return a + b; }));
  }
}

// Adds one quad of a block to `sums`. Where quads saturate, sixteen products of 4 and 8 bits still
// fit in 16, so the sums of Q4_0 stay in pairs of int16 until the block ends.
template <DType kFormat>
TW_INLINE I32 AddQuad(I32 sums, I32 activations, I32 weights) {
#if TW_QUADS_SATURATE
  if constexpr (kFormat == DType::kQ4_0) {
    return As<I32>(As<I16>(sums) + DotQuadsIn16Bits(weights, activations));
  }
#endif
#ifdef TW_UNSIGNED_QUADS
  if constexpr (kFormat == DType::kQ8_0) {
    // The unsigned side takes the weights' magnitudes, and two such products cannot saturate.
    return DotQuads(sums, CopySign(weights, weights), CopySign(activations, weights));
  }
#endif
  return DotQuads(sums, weights, activations);
}

template <DType kFormat>
TW_INLINE I32 EndBlock(I32 sums, const std::byte* row) {
  if constexpr (kFormat == DType::kQ8_0) return sums;
  const auto correction = Splat<I32>(Load<int32_t>(row + offsetof(ActivationBlock, correction)));
#if TW_QUADS_SATURATE
  return DotPairs(correction, sums, Splat<I32>(0x00010001));
#else
  return correction + sums;
#endif
}

// The registers go to a block's integer sums. The float tile, touched once a block, may wait in
// memory.
template <DType kFormat>
struct BlockFormat : BasicFormat<F32> {
  static constexpr int kRows = kTileRows < 4 ? kTileRows : 4;
  static constexpr int kUnroll = 1;
  static constexpr int64_t kLeftBytes = sizeof(ActivationBlock);

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    using Panel = BlockPanel<kFormat>;
    using Sums = Tile<I32, T::kRows, (T::kVectors < kTileVectors ? T::kVectors : kTileVectors)>;
    Unroll<T::kVectors / Sums::kVectors>([&](int64_t panel) TW_INLINE_LAMBDA {
      const std::byte* step = operands.panels + panel * operands.panel_stride;
      Sums sums = Sums::From([](int64_t, int64_t) TW_INLINE_LAMBDA { return I32{}; });
      Unroll<kBlockValues / 4>([&](int64_t quad) TW_INLINE_LAMBDA {
        AddOuterProduct(
            sums, operands, 4 * quad,
            [&](int64_t v) TW_INLINE_LAMBDA { return Panel::Quad(step, v, quad); },
            [](I32 sum, I32 a, I32 w) TW_INLINE_LAMBDA { return AddQuad<kFormat>(sum, a, w); });
      });
      Sums::ForEach([&](int64_t r, int64_t v) TW_INLINE_LAMBDA {
        const std::byte* row = operands.left(r);
        const F32 scale =
            Panel::Scales(step, v) * Load<float>(row + offsetof(ActivationBlock, scale));
        F32& total = tile.registers[r][panel * Sums::kVectors + v];
        total = Fma(Convert<F32>(EndBlock<kFormat>(sums.at(r, v), row)), scale, total);
      });
    });
  }
};

template <DType kFormat>
constexpr GemmKernel kBlockKernel = {
    .multiply = Multiply<BlockFormat<kFormat>>,
    .pack_left = QuantizeActivations,
    .left = DType::kQ8_0,
    .right = kFormat,
    .sums = DType::kFloat32,
    .tile_rows = BlockFormat<kFormat>::kRows,
    .tile_columns = kPanelColumns,
    .step_depth = kBlockValues,
    .left_step_bytes = sizeof(ActivationBlock),
    .panel_step_bytes = BlockPanel<kFormat>::kStepBytes,
};

}  // namespace

void AddBlockGemmKernels(Kernels& kernels) {
  kernels.gemm.q8_fast = kBlockKernel<DType::kQ8_0>;
  kernels.gemm.q4_fast = kBlockKernel<DType::kQ4_0>;
}

}  // namespace tilewire::TW_ISA
