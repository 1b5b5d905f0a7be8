// The table of kernels that each instruction set fills, and through which all SIMD code is reached.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/attention.h"
#include "tilewire/engine/kernels/conv.h"
#include "tilewire/engine/kernels/element_kernels.h"
#include "tilewire/engine/kernels/gemm.h"
#include "tilewire/engine/kernels/output.h"
#include "tilewire/engine/kernels/reduce_kernels.h"
#include "tilewire/engine/kernels/strided_copy.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

enum class Isa : uint8_t;

// Strides are in bytes. No kernel needs aligned operands, or touches memory beyond them.
struct Kernels {
  GemmKernels gemm;
  ConvKernels conv;

  // Runs the output pipeline on float32, float64 or int32 sums, which begin at `block`'s corner.
  void (*finish)(DType dtype, ConstRows sums, const Block& block, const BlockOutput& output);

  // Runs a kActivate stage on `count` rows of float32 or float64, in place.
  void (*activate)(const KernelStage& stage, DType dtype, MutableRows rows, int64_t count,
                   int64_t columns);

  // out[c][r] = in[r][c] for a `rows` x `columns` input with elements of 1, 2, 4 or 8 bytes.
  void (*transpose)(int64_t element_bytes, const std::byte* in, int64_t in_stride, std::byte* out,
                    int64_t out_stride, int64_t rows, int64_t columns);

  // Converts a row, rounding once to nearest even: any type to itself, floats to floats, 8- and
  // 16-bit integers to floats or int32, and int32 to float32.
  void (*convert)(DType from, const std::byte* in, DType to, std::byte* out, int64_t count);

  StridedCopyKernel strided_copy[4];  // The copies for elements of 1, 2, 4 and 8 bytes.
  ElementKernels elements;
  LineKernels lines;
  ReduceKernels reduce;
  AttentionKernels attention;
};

// Returns the table for `isa`, which is one of SupportedIsas().
const Kernels& KernelsFor(Isa isa);

}  // namespace tilewire
