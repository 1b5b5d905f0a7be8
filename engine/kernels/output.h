// What a kernel is told about the output pipeline and about where its results go.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/output/activation.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// Rows of adjacent elements, `stride` bytes apart.
struct MutableRows {
  std::byte* data;
  int64_t stride;
};
struct ConstRows {
  const std::byte* data;
  int64_t stride;
};

struct ByteRange {
  const std::byte* data;
  int64_t size;
};

// The kinds of lowered stage. Below, a, b and c are a stage's numbers and A, B and C the entries of
// its lists.
enum class StageKind : uint8_t {
  // Light stages, which kernels run on their accumulators.
  kScale,            // x * a
  kAddFloats,        // x + A
  kAddTensor,        // x + a * tensor
  kMultiplyTensor,   // x * tensor
  kClampFloats,      // within [a, b]
  kAddIntegers,      // x + A, known not to overflow
  kClampIntegers,    // within [a, b]
  kRequantizeFloat,  // round(float(x) * A within [a, b]) + c
  kDequantize,       // float(x) * A
  // Heavy stages, which need registers of their own.
  kActivate,         // function(x), with slope a
  kAddChecked,       // x + A, reporting overflow
  kRequantizeFixed,  // x * A / 2^B with ties up, then / 2^C with ties away, within [a, b], + c
  kIntegerScale,     // (x + A) * B / 2^a with ties away
  kFixedPointTanh,   // with zero a and amplitude b
  kQuantize,         // round(x / A within [a, b]) + c
  kWhere,            // x where the tensor's bool is a, and else the next tensor
};

// What indexes a stage's lists.
enum class Along : uint8_t { kNothing, kRows, kColumns };

// Kernels load whole tiles from lists, so each has this many entries after its last. A list with
// Along::kNothing repeats its value through them.
inline constexpr int64_t kListPadding = 64;

struct KernelStage {
  StageKind kind;
  Along along;
  Activation function;
  uint8_t tensor;  // An index into BlockOutput::tensors.
  const void* lists[3];
  // The bits of each number, in the type in which the stage uses it.
  uint64_t numbers[3];
};

// Adds rows[r] * columns[c] to the sum at (r, c), wrapping. One null list stands for ones, and two
// for no correction.
struct Correction {
  const int32_t* rows;
  const int32_t* columns;
};

// How to finish one block of sums. Rows and columns count from the block's first.
struct BlockOutput {
  Correction corrections[2];
  const KernelStage* stages;
  int stage_count;
  // All stages are light, and the result has the sums' width or 8 bits.
  bool light;
  // Whether this is the pipeline of nearly every layer, for which some kernels have a fast path:
  // perhaps a bias, and then perhaps a clamp to a float32 result, or else a kRequantizeFloat to 8
  // bits.
  bool plain;
  // Where the block begins in the stages' lists.
  int64_t list_row;
  int64_t list_column;
  const ConstRows* tensors;
  // Integers that are narrower than 32 bits are truncated, so a stage must clamp them first.
  DType dtype;
  MutableRows result;
  bool* overflow;
};

// The part of a matrix that starts at (row, column).
struct Block {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

}  // namespace tilewire
