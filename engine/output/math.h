// What the engine may trade for speed.
#pragma once

#include <cstdint>

namespace tilewire {

enum class Math : uint8_t {
  // Gives the same bits on every CPU, at every thread count and in every batch.
  kStrict,
  // Allows Winograd, Strassen, other orders of summation, flushed denormals, and 8-bit activations
  // against block-quantized weights.
  kFast,
};

}  // namespace tilewire
