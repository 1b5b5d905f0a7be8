// The kernels of the matrix product, and the operand formats that they read.
//
// The left operand is rows, read an element at a time and broadcast, so they may lie anywhere. The
// right operand is panels, each as wide as the register tile and stored one step of depth after
// another. A step is one element of floats, four or eight of int8, or a GGUF block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/output.h"

namespace tilewire {

// Floats are summed in chains of this length, which are then added in order. Strict results depend
// on this number, so it is the same on every machine and must never change.
inline constexpr int64_t kStrictBlockDepth = 512;

// A run of whole depth steps, in bytes from the start of each row.
struct Segment {
  int64_t begin;
  int64_t end;
};

// Row r is the segments, one after another, of the bytes at data + offsets[r]. A matrix has one
// segment; a convolution's offsets are its positions and its segments are its taps.
struct LeftRows {
  const std::byte* data;
  const int64_t* offsets;
  int64_t count;
  const Segment* segments;
  int64_t segment_count;
  ByteRange next;    // What the rows after these will be read from, if that is known.
  std::byte* notes;  // Scratch for GemmKernel::prepare, which the function that it returns reads.
};

// The notes have this much room for each row and for one more, beside GemmKernel::notes_step_bytes.
inline constexpr int64_t kNotesRowBytes = 384;

// The right operand's panels. Strides are in bytes. Whole vectors are read, even where `columns`
// ends inside one.
struct Panels {
  const std::byte* data;
  int64_t columns;
  int64_t step_stride;
  int64_t panel_stride;
};

// Rows of depth in the panels' own float type, and the panels that they are to become.
struct Unpacked {
  ConstRows rows;
  std::byte* panels;
};

// The product of some rows and some panels over one block of the depth.
struct GemmBlock {
  LeftRows left;
  Panels right;
  // If set, the kernel packs each panel just before it is needed, and fetches the next meanwhile.
  Unpacked unpacked;
  // What scaled_int8 multiplies each column of the panels by. It reads whole panels of them.
  const float* column_scales;

  // An optional array of sums, as [panel][row][tile column] with this many bytes to a panel.
  int64_t sums_stride;
  const std::byte*
      earlier;      // `sums`, if that holds earlier depth blocks' for the chains to add to.
  std::byte* sums;  // Where the totals go if there is no output.
  const BlockOutput* output;

  // If not null, the panels come from beyond the core's caches, and this panel is read after them.
  const std::byte* next_panel;
  // Room for one expanded panel or, for a sweep, for another array of sums.
  std::byte* scratch;
};

using MultiplyFunction = void (*)(const GemmBlock& block);

struct GemmKernel {
  // Computes a block. It is null where the instruction set has no such kernel.
  MultiplyFunction multiply;
  // If set, it must see each block of rows before they meet their `columns`, and may replace them
  // with a copy. Where their values allow a faster way to the same bits, it returns that, to be
  // called in place of `multiply`. `tame` is what PanelSource::Pack said of all the panels.
  MultiplyFunction (*prepare)(LeftRows& left, int64_t columns, bool tame);
  // Computes the same float product as `multiply`, for a few rows of one segment against columns of
  // a row-major matrix. It reads the matrix once, in its own order, and nothing beyond those
  // columns.
  MultiplyFunction sweep;
  // Writes one row in a left format other than floats, and pads it to a whole depth step with
  // zeros. Integers are XORed with `flip` on the way; kQ8_0 takes float32.
  void (*pack_left)(const std::byte* in, int64_t count, uint8_t flip, std::byte* out);

  DType left;  // kQ8_0 is int8 in blocks with a scale.
  DType right;
  DType sums;
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t step_depth;
  int64_t left_step_bytes;
  int64_t panel_step_bytes;
  int64_t expanded_step_bytes;
  int64_t notes_step_bytes;
};

// sums[r] = the sum over k of matrix[r][k] * vector[k]. The vector has the type of the sums.
struct DotBlock {
  ConstRows matrix;
  int64_t rows;
  const std::byte* vector;
  int64_t depth;
  std::byte* sums;
  // Whether the depth continues, after whole blocks of kStrictBlockDepth, what `sums` already
  // holds.
  bool accumulate;
};

// The matrix-vector kernels, by the type of the matrix: float32 in the strict order or in any, and
// 8-bit integers.
struct DotKernels {
  void (*strict)(const DotBlock& block);
  void (*fast)(const DotBlock& block);
  void (*int8)(const DotBlock& block);
  void (*uint8)(const DotBlock& block);
  // These take the matrix as [k][r].
  void (*int8_transposed)(const DotBlock& block);
  void (*uint8_transposed)(const DotBlock& block);
};

template <DType kFormat>
inline constexpr int kBlockFormatIndex = static_cast<int>(kFormat) - static_cast<int>(DType::kQ8_0);
inline constexpr int kBlockFormats = kDTypeCount - static_cast<int>(DType::kQ8_0);

struct GemmKernels {
  // The product kernels, by the type of the panels.
  GemmKernel float32;
  GemmKernel float64;
  GemmKernel float16;
  GemmKernel bfloat16;
  GemmKernel int8;
  GemmKernel int16;  // Its sums wrap.
  // Floats times int8 panels, which it dequantizes by GemmBlock::column_scales.
  GemmKernel scaled_int8;
  // Both operands are bfloat16, and are summed in pairs. Only fast math may use it.
  GemmKernel bfloat16_pairs;
  // The kernels for the block formats, in the order of DType.
  GemmKernel strict_blocks[kBlockFormats];
  GemmKernel fast_blocks[kBlockFormats];
  DotKernels dot;

  // The three pack functions write panels, `out.stride` apart, with the spare lanes filled. This
  // one reads `depth` rows of floats.
  void (*pack_floats)(ConstRows in, int64_t depth, int64_t row_bytes, int64_t panel_step_bytes,
                      MutableRows out);
  // Packs `depth` rows of bytes, in groups of four rows.
  void (*pack_quads)(ConstRows in, int64_t depth, int64_t padded_depth, int64_t columns,
                     uint8_t fill, MutableRows out);
  // Packs one row of `blocks` GGUF blocks for each column.
  void (*pack_blocks)(DType format, ConstRows in, int64_t columns, int64_t blocks, MutableRows out);

  // XORs one int8 panel with `flip`, stores its columns' sums, and says whether each pair of
  // neighbouring weights adds up to no more than 128 either way.
  bool (*finish_quads)(std::byte* panel, int64_t depth, uint8_t flip, int32_t* sums);
  // It is set where float32 has a `prepare`.
  bool (*is_finite_panel)(const std::byte* panel, int64_t depth);
  // Adds the sum of each integer row to `sums`.
  void (*sum_rows)(const LeftRows& rows, int32_t* sums);
};

}  // namespace tilewire
