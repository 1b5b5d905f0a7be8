#include "tilewire/engine/tensor/blocks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "tilewire/engine/tensor/float16.h"

namespace tilewire {
namespace {

constexpr int64_t kHalfBlock = kBlockValues / 2;
constexpr int64_t kScaleBytes = 2;

// The first value of the greatest magnitude, or the first NaN.
float Extreme(const float* values) {
  float extreme = values[0];
  for (int64_t i = 1; i < kBlockValues && !std::isnan(extreme); ++i) {
    if (!(std::abs(values[i]) <= std::abs(extreme))) extreme = values[i];
  }
  return extreme;
}

// Truncates. What is not finite gives 0, as NumPy's casts do on x86-64.
int ToLevel(float value) { return std::isfinite(value) ? static_cast<int>(value) : 0; }

// Returns what the values are to be multiplied by.
float StoreScale(float scale, std::byte* block) {
  const uint16_t bits = ToFloat16(scale);
  std::memcpy(block, &bits, kScaleBytes);
  return scale == 0 ? 0 : 1 / scale;
}

void QuantizeQ8(const float* values, std::byte* block) {
  const float inverse = StoreScale(std::abs(Extreme(values)) / 127, block);
  for (int64_t i = 0; i < kBlockValues; ++i) {
    block[kScaleBytes + i] = static_cast<std::byte>(ToLevel(std::round(values[i] * inverse)));
  }
}

void QuantizeQ4(const float* values, std::byte* block) {
  const float inverse = StoreScale(Extreme(values) / -8, block);
  const auto nibble = [&](float value) { return std::min(ToLevel(value * inverse + 8.5F), 15); };
  for (int64_t i = 0; i < kHalfBlock; ++i) {
    block[kScaleBytes + i] =
        static_cast<std::byte>(nibble(values[i]) | nibble(values[i + kHalfBlock]) << 4);
  }
}

float LoadScale(const std::byte* from) {
  uint16_t bits = 0;
  std::memcpy(&bits, from, kScaleBytes);
  return Float16ToFloat(bits);
}

int Bits(std::byte byte, int64_t first, int count) {
  return (std::to_integer<int>(byte) >> first) & ((1 << count) - 1);
}

// Q4_K and Q5_K have eight groups of 32 values. Two float16 come first, which multiply each group's
// 6-bit scale and minimum. Those follow, then Q5_K's fifth bits, and then the low four bits.
void DequantizeWithMinimums(DType format, const std::byte* block, float* values) {
  const std::byte* const six_bits = block + 2 * kScaleBytes;
  const std::byte* const fifths = six_bits + 12;
  const std::byte* const nibbles = block + SizeOf(format) - kKQuantValues / 2;
  const int fifth_bits = format == DType::kQ5_K ? 1 : 0;
  for (int64_t group = 0; group < 8; ++group) {
    const auto times_six_bits = [&](int64_t which) {
      const std::byte own = six_bits[4 * which + group % 4];
      const int number = group < 4 ? Bits(own, 0, 6)
                                   : Bits(six_bits[4 + group], 4 * which, 4) | Bits(own, 6, 2) << 4;
      return LoadScale(block + which * kScaleBytes) * static_cast<float>(number);
    };
    const float scale = times_six_bits(0);
    const float minimum = times_six_bits(1);
    for (int64_t i = 0; i < 32; ++i) {
      const int level = Bits(nibbles[group / 2 * 32 + i], group % 2 * 4, 4) |
                        Bits(fifths[i], group, fifth_bits) << 4;
      values[group * 32 + i] = scale * static_cast<float>(level) - minimum;
    }
  }
}

// Q6_K has the low four bits, the high two, an int8 scale for each 16 values, and the float16 that
// multiplies those.
void DequantizeQ6K(const std::byte* block, float* values) {
  const std::byte* const highs = block + kKQuantValues / 2;
  const std::byte* const scales = highs + kKQuantValues / 4;
  const float common = LoadScale(scales + 16);
  for (int64_t i = 0; i < kKQuantValues; ++i) {
    const int64_t half = i / 128;
    const int level = Bits(block[half * 64 + i % 64], i % 128 / 64 * 4, 4) |
                      Bits(highs[half * 32 + i % 32], i % 128 / 32 * 2, 2) << 4;
    const float scale = common * static_cast<float>(std::to_integer<int8_t>(scales[i / 16]));
    values[i] = scale * static_cast<float>(level - 32);
  }
}

void DequantizeBlock(DType format, const std::byte* block, float* values) {
  if (format == DType::kQ6_K) return DequantizeQ6K(block, values);
  if (IsKQuant(format)) return DequantizeWithMinimums(format, block, values);
  const float scale = LoadScale(block);
  const std::byte* levels = block + kScaleBytes;
  if (format == DType::kQ8_0) {
    for (int64_t i = 0; i < kBlockValues; ++i) {
      values[i] = static_cast<float>(std::to_integer<int8_t>(levels[i])) * scale;
    }
    return;
  }
  for (int64_t i = 0; i < kHalfBlock; ++i) {
    const int pair = std::to_integer<int>(levels[i]);
    values[i] = static_cast<float>((pair & 15) - 8) * scale;
    values[i + kHalfBlock] = static_cast<float>((pair >> 4) - 8) * scale;
  }
}

}  // namespace

void QuantizeBlocks(DType format, const float* values, int64_t count, std::byte* blocks) {
  const auto quantize = format == DType::kQ8_0 ? QuantizeQ8 : QuantizeQ4;
  for (int64_t i = 0; i < count; i += kBlockValues) {
    quantize(values + i, blocks + BytesOf(format, i));
  }
}

void DequantizeBlocks(DType format, const std::byte* blocks, int64_t count, float* values) {
  for (int64_t i = 0; i < count; i += BlockValues(format)) {
    DequantizeBlock(format, blocks + BytesOf(format, i), values + i);
  }
}

}  // namespace tilewire
