// Describes one depth step of a Q8_0 or Q4_0 panel: each column's float16 scale, then the GGUF
// block's bytes in rows of four for each column.
#pragma once

#include "tilewire/engine/kernels/generic/vector.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire::TW_ISA {

inline constexpr int64_t kPanelColumns = kTileVectors * kLanes<F32>;
inline constexpr int64_t kPanelRowBytes = kTileVectors * kVectorBytes;

template <DType kFormat>
struct BlockPanel {
  static constexpr int64_t kScaleBytes = kPanelColumns * 2;
  static constexpr int kByteRows = (SizeOf(kFormat) - 2) / 4;
  static constexpr int64_t kStepBytes = kScaleBytes + kByteRows * kPanelRowBytes;
  // What Quad adds to each value.
  static constexpr int kBias = kFormat == DType::kQ4_0 ? 8 : 0;

  TW_INLINE static F32 Scales(const std::byte* step, int64_t vector) {
    return LoadFloat16(step + vector * sizeof(Halves));
  }

  // Returns values 4 * quad to 4 * quad + 3 of each column, a byte each.
  TW_INLINE static I32 Quad(const std::byte* step, int64_t vector, int64_t quad) {
    const auto bytes =
        Load<I32>(step + kScaleBytes + quad % kByteRows * kPanelRowBytes + vector * kVectorBytes);
    if constexpr (kFormat == DType::kQ8_0) {
      return bytes;
    } else {
      return (quad < kByteRows ? bytes : bytes >> 4) & 0x0f0f0f0f;
    }
  }
};

}  // namespace tilewire::TW_ISA
