// Describes one depth step of a panel in a GGUF format: each column's block, cut into words of four
// bytes, with a row of the panel for each word. A float16 that fills no word comes before them.
//
// A block is made of groups, in which a value is (level - kBias) * scale - minimum. All products
// here are exact in float32, so the order of the factors changes no bit.
#pragma once

#include "tilewire/engine/kernels/generic/vector.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire::TW_ISA {

inline constexpr int64_t kPanelColumns = kTileVectors * kLanes<F32>;
inline constexpr int64_t kPanelRowBytes = kTileVectors * kVectorBytes;

// Calls f.operator()<format>() for each block format.
template <typename F>
TW_INLINE void ForEachBlockFormat(F f) {
  using enum DType;
  [&]<DType... kFormat>() {
    (f.template operator()<kFormat>(), ...);
  }.template operator()<kQ8_0, kQ4_0, kQ4_K, kQ5_K, kQ6_K>();
}

// One vector of a step's columns.
template <DType kFormat>
class BlockPanel {
 public:
  static constexpr int64_t kBlockBytes = SizeOf(kFormat);
  static constexpr int64_t kWords = kBlockBytes / 4;
  static constexpr int64_t kStepBytes = kBlockBytes * kPanelColumns;
  // Where a block has its odd float16, if it has one, and its words.
  static constexpr int64_t kHalfAt = kFormat == DType::kQ6_K ? 4 * kWords : 0;
  static constexpr int64_t kWordsAt = kFormat == DType::kQ6_K ? 0 : kBlockBytes % 4;
  static constexpr int64_t kHalvesBytes = kBlockBytes % 4 * kPanelColumns;

  static constexpr int64_t kValues = BlockValues(kFormat);
  static constexpr int64_t kGroupValues = kFormat == DType::kQ6_K ? 16 : 32;
  static constexpr int64_t kGroups = kValues / kGroupValues;
  static constexpr int kLevelBits = 8 * kBlockBytes / kValues;  // The scales take less than one.
  static constexpr int kBias = kFormat == DType::kQ4_0 ? 8 : (kFormat == DType::kQ6_K ? 32 : 0);
  static constexpr bool kHasMinimums = kFormat == DType::kQ4_K || kFormat == DType::kQ5_K;

  TW_INLINE BlockPanel(const std::byte* step, int64_t vector) : step_(step), vector_(vector) {}

  // Returns the levels of a group's values 4 * quad to 4 * quad + 3, a byte each. They are signed
  // only in Q8_0.
  TW_INLINE I32 Quad(int64_t group, int64_t quad) const {
    if constexpr (kFormat == DType::kQ8_0) {
      return As<I32>(Word(quad));
    } else if constexpr (kFormat == DType::kQ4_0) {
      return Bits<4>(quad % 4, quad / 4 * 4);
    } else if constexpr (kFormat == DType::kQ6_K) {
      const int64_t half = group >> 3;
      return Bits<4>(16 * half + 4 * (group & 3) + quad, group & 4) |
             Bits<2, 4>(32 + 8 * half + 4 * (group & 1) + quad, group & 6);
    } else {
      const I32 low = Bits<4>(kWords - 32 + 8 * (group >> 1) + quad, 4 * (group & 1));
      return kFormat == DType::kQ4_K ? low : low | Bits<1, 4>(4 + quad, group);
    }
  }

  TW_INLINE F32 Scale(int64_t group) const {
    if constexpr (kHasMinimums) {
      return TimesSixBits(0, group);
    } else {
      const F32 common = LoadFloat16(step_ + vector_ * sizeof(Halves));
      if constexpr (kGroups == 1) return common;
      return common *
             Convert<F32>(As<I32>(Word(48 + (group >> 2)) << (24 - 8 * (group & 3))) >> 24);
    }
  }

  TW_INLINE F32 Minimum(int64_t group) const { return TimesSixBits(1, group); }

 private:
  TW_INLINE U32 Word(int64_t index) const {
    return Load<U32>(step_ + kHalvesBytes + index * kPanelRowBytes + vector_ * kVectorBytes);
  }

  // Returns kCount bits of each byte of a word, moved to bit kTo of that byte.
  template <int kCount, int kTo = 0>
  TW_INLINE I32 Bits(int64_t word, int64_t first) const {
    const auto shift = static_cast<int>(first - kTo);
    const U32 moved = kTo == 0 || shift >= 0 ? Word(word) >> shift : Word(word) << -shift;
    return As<I32>(moved) & (0x01010101 * ((1 << kCount) - 1) << kTo);
  }

  // The first word holds the common factors of the scales (0) and of the minimums (1). The first
  // four groups have their six bits in one place, and the others in two.
  TW_INLINE F32 TimesSixBits(int which, int64_t group) const {
    const I32 four =
        group < 4 ? Bits<6>(1 + which, 0) : Bits<4>(3, 4 * which) | Bits<2, 4>(1 + which, 6);
    const F32 common = FromFloat16(Narrow<uint16_t>(As<I32>(Word(0) >> 16 * which)));
    return common * Convert<F32>((four >> static_cast<int>(8 * (group & 3))) & 63);
  }

  const std::byte* step_;
  int64_t vector_;
};

}  // namespace tilewire::TW_ISA
