// The arithmetic of FixedPointTanhStage, which has gemmlowp's bits.
#pragma once

#include <cstdint>

namespace tilewire {

// Beyond this amplitude, the stage's intermediate values would not fit 32 bits.
inline constexpr int32_t kMaxTanhAmplitude = 1 << 27;

// Replaces each x with zero + amplitude * tanh((x - zero) / amplitude). zero +- amplitude must fit.
void FixedPointTanh(int32_t zero, int32_t amplitude, int32_t* values, int64_t count);

}  // namespace tilewire
