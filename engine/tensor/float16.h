// Scalar conversions between floats and the bits of the two 16-bit float types.
#pragma once

#include <cstdint>

namespace tilewire {

float Float16ToFloat(uint16_t bits);
float BFloat16ToFloat(uint16_t bits);

// These functions round once, to nearest even, whether they are given a float or a double.
uint16_t ToFloat16(double value);
uint16_t ToBFloat16(double value);

}  // namespace tilewire
