// Products that sum in floats: on float32, float64, 16-bit and dequantized block panels.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V, DType kPanel>
struct FloatFormat : BasicFormat<V> {
  static constexpr bool kCommon = kPanel == DType::kFloat32;
  static constexpr int64_t kRightBytes = kLanes<V> * SizeOf(kPanel);

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    const auto right = [&](int64_t vector) TW_INLINE_LAMBDA {
      const std::byte* from = operands.right(vector, kRightBytes);
      if constexpr (kPanel == DType::kFloat16) {
        return LoadFloat16(from);
      } else if constexpr (kPanel == DType::kBFloat16) {
        return LoadBFloat16(from);
      } else {
        return Load<V>(from);
      }
    };
    AddOuterProduct(tile, operands, 0, right,
                    [](V sum, V a, V b) TW_INLINE_LAMBDA { return Fma(a, b, sum); });
  }
};

template <typename V, DType kPanel>
constexpr GemmKernel kFloatKernel = {
    .multiply = Multiply<FloatFormat<V, kPanel>>,
    .left = kDTypeOf<V>,
    .right = kPanel,
    .sums = kDTypeOf<V>,
    .tile_rows = kTileRows,
    .tile_columns = kTileVectors * kLanes<V>,
    .step_depth = 1,
    .left_step_bytes = sizeof(Lane<V>),
    .panel_step_bytes = kTileVectors * FloatFormat<V, kPanel>::kRightBytes,
};

// An 8-bit integer times a float16 is exact in float32, so these are the dequantized weights' bits.
template <DType kFormat>
void Dequantize(const std::byte* panel, int64_t blocks, std::byte* out) {
  using Panel = BlockPanel<kFormat>;
  for (; blocks > 0; --blocks, panel += Panel::kStepBytes, out += kBlockValues * kPanelRowBytes) {
    for (int64_t vector = 0; vector < kTileVectors; ++vector) {
      const F32 scales = Panel::Scales(panel, vector);
      Unroll<kBlockValues>([&](int64_t k) TW_INLINE_LAMBDA {
        const U32 quad = As<U32>(Panel::Quad(panel, vector, k / 4));
        const I32 value = (As<I32>(quad << (24 - k % 4 * 8)) >> 24) - Panel::kBias;
        Store(out + k * kPanelRowBytes + vector * kVectorBytes, Convert<F32>(value) * scales);
      });
    }
  }
}

template <DType kFormat>
void MultiplyDequantized(const GemmBlock& block) {
  const int64_t blocks = RowBytes(block.left) / (kBlockValues * sizeof(float));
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
    .step_depth = kBlockValues,
    .left_step_bytes = kBlockValues * sizeof(float),
    .panel_step_bytes = BlockPanel<kFormat>::kStepBytes,
    .expanded_step_bytes = kBlockValues * kPanelRowBytes,
};

}  // namespace

void AddFloatGemmKernels(Kernels& kernels) {
  kernels.gemm.float32 = kFloatKernel<F32, DType::kFloat32>;
  kernels.gemm.float64 = kFloatKernel<F64, DType::kFloat64>;
  kernels.gemm.float16 = kFloatKernel<F32, DType::kFloat16>;
  kernels.gemm.bfloat16 = kFloatKernel<F32, DType::kBFloat16>;
  kernels.gemm.q8_strict = kDequantizingKernel<DType::kQ8_0>;
  kernels.gemm.q4_strict = kDequantizingKernel<DType::kQ4_0>;
}

}  // namespace tilewire::TW_ISA
