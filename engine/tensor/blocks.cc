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

void DequantizeBlock(DType format, const std::byte* block, float* values) {
  uint16_t bits = 0;
  std::memcpy(&bits, block, kScaleBytes);
  const float scale = Float16ToFloat(bits);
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
  for (int64_t i = 0; i < count; i += kBlockValues) {
    DequantizeBlock(format, blocks + BytesOf(format, i), values + i);
  }
}

}  // namespace tilewire
