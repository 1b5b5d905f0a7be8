// Products of two bfloat16 operands, on a set whose instruction multiplies them in pairs. Panels
// hold two steps of depth for each column.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

// A lane of floats carries a pair's bits.
struct BFloat16Format : BasicFormat<F32> {
  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0,
        [&](int64_t v) TW_INLINE_LAMBDA { return Load<F32>(operands.right(v, kVectorBytes)); },
        [](F32 sums, F32 a, F32 b) TW_INLINE_LAMBDA { return DotBFloat16Pairs(sums, a, b); });
  }
};

void PackPairs(const std::byte* in, int64_t count, uint8_t /*flip*/, std::byte* out) {
  __builtin_memcpy(out, in, 2 * count);
  if (count % 2 == 1) Store<uint16_t>(out + 2 * count, 0);
}

}  // namespace

void AddBFloat16GemmKernels(Kernels& kernels) {
  kernels.gemm.bfloat16_pairs = {
      .multiply = Multiply<BFloat16Format>,
      .pack_left = PackPairs,
      .left = DType::kBFloat16,
      .right = DType::kBFloat16,
      .sums = DType::kFloat32,
      .tile_rows = kTileRows,
      .tile_columns = kPanelColumns,
      .step_depth = 2,
      .left_step_bytes = 4,
      .panel_step_bytes = kPanelRowBytes,
  };
}

}  // namespace tilewire::TW_ISA
