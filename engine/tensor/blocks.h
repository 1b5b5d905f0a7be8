// Scalar conversions between floats and GGUF's block formats, with the bits of the gguf package.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// `count` is a multiple of BlockValues(format). The blocks take BytesOf(format, count) bytes, and
// need not be aligned. The K-quants can only be dequantized.
void QuantizeBlocks(DType format, const float* values, int64_t count, std::byte* blocks);
void DequantizeBlocks(DType format, const std::byte* blocks, int64_t count, float* values);

}  // namespace tilewire
