#include "tilewire/engine/tensor/float16.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tilewire {
namespace {

// Rounds to a 16-bit IEEE format, in integers so that the floating-point mode does not matter.
template <int kMantissaBits>
uint16_t Narrow(double value) {
  constexpr int kBias = (1 << (14 - kMantissaBits)) - 1;
  constexpr uint64_t kInfinity = uint64_t{2 * kBias + 1} << kMantissaBits;
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;

  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << 15;
  const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
  const uint64_t fraction = bits & (kHiddenBit - 1);
  if (exponent == 1024 && fraction != 0) {
    return static_cast<uint16_t>(sign | kInfinity | uint64_t{1} << (kMantissaBits - 1));
  }

  const int stored_exponent = std::max(exponent, 1 - kBias);
  const int dropped = std::min(52 - kMantissaBits + stored_exponent - exponent, 54);
  const uint64_t significand = kHiddenBit | fraction;
  const uint64_t odd = significand >> dropped & 1;
  const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The hidden bit, and any carry out of the mantissa, add to the exponent.
  const uint64_t magnitude =
      (static_cast<uint64_t>(stored_exponent + kBias - 1) << kMantissaBits) + rounded;
  return static_cast<uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace

float Float16ToFloat(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude < 0x400) {
    return std::bit_cast<float>(sign |
                                std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

float BFloat16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t ToFloat16(double value) { return Narrow<10>(value); }

uint16_t ToBFloat16(double value) { return Narrow<7>(value); }

}  // namespace tilewire
