// Fast products on Q8_0 and Q4_0 panels, against activations that are quantized to 8 bits by block.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

struct ActivationBlock {
  int8_t values[kBlockValues];  // Never -128, so they can be negated.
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

// The sum over one block of each of a vector's columns of `weights` times one row's activations.
template <DType kFormat>
TW_INLINE I32 DotBlock(const Tile<I32, 8, 1>& weights, const std::byte* row) {
  const auto activations = [&](int64_t quad) TW_INLINE_LAMBDA {
    return Splat<I32>(Load<int32_t>(row + 4 * quad));
  };
  I32 sums{};
  if constexpr (kFormat == DType::kQ4_0) {
    sums = Splat<I32>(Load<int32_t>(row + offsetof(ActivationBlock, correction)));
#if TW_QUADS_SATURATE
    // Sixteen products of 4 and 8 bits fit in 16 bits, so a block is widened only once.
    I16 narrow = DotQuadsIn16Bits(weights.at(0, 0), activations(0));
    Unroll<7>([&](int64_t q) TW_INLINE_LAMBDA {
      narrow += DotQuadsIn16Bits(weights.at(q + 1, 0), activations(q + 1));
      Pin(narrow);
    });
    return DotPairs(sums, As<I32>(narrow), Splat<I32>(0x00010001));
#endif
  }
  Unroll<8>([&](int64_t q) TW_INLINE_LAMBDA {
    const I32 w = weights.at(q, 0);
#ifdef TW_UNSIGNED_QUADS
    if constexpr (kFormat == DType::kQ8_0) {
      // The unsigned side takes the weights' magnitudes, and two such products cannot saturate.
      sums = DotQuads(sums, CopySign(w, w), CopySign(activations(q), w));
      return;
    }
#endif
    sums = DotQuads(sums, w, activations(q));
  });
  return sums;
}

template <DType kFormat>
struct BlockFormat : BasicFormat<F32> {
  static constexpr int kRows = kTileRows < 4 ? kTileRows : 4;
  static constexpr int kUnroll = 1;
  static constexpr int64_t kLeftBytes = sizeof(ActivationBlock);

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    using Panel = BlockPanel<kFormat>;
    Unroll<T::kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
      const std::byte* step = operands.right(v, 0);
      const auto weights = Tile<I32, 8, 1>::From([&](int64_t quad, int64_t) TW_INLINE_LAMBDA {
        return Panel::Quad(step, v % kTileVectors, quad);
      });
      const F32 scales = Panel::Scales(step, v % kTileVectors);
      Unroll<T::kRows>([&](int64_t r) TW_INLINE_LAMBDA {
        const std::byte* row = operands.left(r);
        const F32 scale = scales * Load<float>(row + offsetof(ActivationBlock, scale));
        tile.registers[r][v] =
            Fma(Convert<F32>(DotBlock<kFormat>(weights, row)), scale, tile.at(r, v));
      });
      // Without this the compiler keeps every broadcast for the next vector, on the stack.
      asm volatile("" ::: "memory");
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
