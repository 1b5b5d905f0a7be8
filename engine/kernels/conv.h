// The kernels of the convolutions that are not one plain product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/output.h"

namespace tilewire {

// sums[p][c] = the sum over taps t and then inputs i of pixel(t, p)[i][c] * weights[t * inputs +
// i][c]. Pixels and weights are read in whole ConvKernels::channel_units.
struct ChannelwiseBlock {
  const std::byte* const* pixels;  // The pixels' addresses, as [tap][position].
  DType dtype;                     // The pixels' type: float32, int8 or uint8.
  int64_t positions;
  int64_t taps;
  int64_t inputs;  // Only float32 may have more than one input.
  int64_t input_stride;
  ConstRows weights;
  int64_t channels;
  // The sums are whole numbers, and enter the pipeline as int32.
  bool integers;
  const BlockOutput* output;
  ByteRange next;  // What the next block will read, if that is known.
};

// The positions of a row that the sliding kernels take at a time. No row is shorter.
inline constexpr int64_t kSlidingPositions = 7;

// A depthwise convolution of some whole rows of outputs, with at least a vector of channels.
struct SlidingBlock {
  // The address of each pixel that the rows read, padding included, `pitch` to a row of the image.
  const std::byte* const* pixels;
  int64_t pitch;
  int64_t rows;
  int64_t width;
  // The filter's height, and the rows of the image between outputs and between its taps.
  int64_t kernel_rows;
  int64_t row_stride;
  int64_t row_dilation;
  ConstRows weights;  // [tap][channel]
  int64_t channels;
  const BlockOutput* output;
};

using SlidingKernel = void (*)(const SlidingBlock& block);

// Copies `channels` x `rows` x `columns` elements into planes of floats, whose sizes are in floats.
struct PlaneCopy {
  ConstRows in;
  int64_t channel_stride;
  int64_t channels;
  int64_t rows;
  int64_t columns;
  float* out;
  int64_t pitch;
  int64_t plane;
};

// One vector of neighbouring outputs: where its first tap lies in a plane, and where it goes in the
// sums.
struct PlanarRun {
  int64_t input;
  int64_t output;
};

// Runs are taken up to this many at a time, so the last is repeated to fill them up.
inline constexpr int kPlanarTile = 8;

// sums[c][run.output + lane] = the sum over t of planes[run.input + taps[t] + lane] *
// weights[t][c], where the planes are those of output c's group. Runs are stored in order, so each
// may overwrite the spare lanes of the one before.
struct PlanarBlock {
  const float* planes;
  int64_t group_stride;  // The distance between groups, in floats.
  int64_t groups;
  int64_t outputs;  // The number of outputs in each group.
  const PlanarRun* runs;
  int64_t run_count;
  const int64_t* taps;
  int64_t tap_count;
  ConstRows weights;
  bool integers;  // Stores the sums as int32.
  MutableRows sums;
};

struct PlanarKernels {
  int64_t lanes;
  // Copies float32, int8 or uint8 elements into planes of floats.
  void (*stage)(DType dtype, const PlaneCopy& copy);
  // Copies `count` floats alternately to `even` and `odd`, in whole vectors.
  void (*split)(const float* in, int64_t count, float* even, float* odd);
  void (*convolve)(const PlanarBlock& block);
};

// How many bytes before and after each row of its image the 3 x 3 kernel may read.
inline constexpr int64_t kPlaneMargin = 192;

// Convolves `channels` planes of `rows` x `columns` into dense ones of `height` x `width`.
struct Planar3x3Block {
  DType dtype;  // float32, int8 or uint8.
  ConstRows image;
  int64_t channel_stride;
  int64_t channels;
  int64_t rows;
  int64_t columns;
  // The padding, 0 or 1 on each side, and its value. Any on the right follows from `columns`.
  int64_t top;
  int64_t bottom;
  int64_t left;
  float pad;
  int64_t stride;  // The stride is 1 or 2, along both axes.
  int64_t height;
  int64_t width;
  ConstRows weights;          // [tap][channel]
  const BlockOutput* output;  // A plain output pipeline. If null, the sums are stored as they are.
  MutableRows result;         // The result has a row for each channel.
};

// Winograd's F(m x m, 3 x 3). A tile is m x m outputs, and has (m + 2)^2 points once transformed.
// Each point has a matrix of its own, `point_stride` bytes after the last point's.
struct WinogradKernels {
  // Transforms one panel of filters, [9 taps][channels], to a panel of [channels] for each point.
  void (*filter)(const std::byte* panel, int64_t channels, std::byte* out, int64_t point_stride);
  // Transforms a tile's inputs, with `pixel_stride` between those of a row, to one row for each
  // point. Both sides are taken in whole vectors.
  void (*input)(ConstRows image, int64_t pixel_stride, int64_t channels, std::byte* out,
                int64_t point_stride);
  // Transforms a tile's row in each point's sums, whose stride is that of their panels, to the
  // tile's outputs.
  void (*output)(ConstRows sums, int64_t point_stride, int64_t channels, MutableRows image,
                 int64_t pixel_stride);
};

// The same for F(4 x 4, 3 x 3) on 8-bit integers, which become int16. The sums may wrap: an output
// is exact if it lies within kIntegerWinogradRange of 0.
inline constexpr int64_t kIntegerWinogradRange = int64_t{1} << 25;

struct IntegerWinogradKernels {
  // It takes whole numbers as floats, and writes panels of pairs of channels.
  void (*filter)(const std::byte* panel, int64_t channels, std::byte* out, int64_t point_stride);
  // Each byte is XORed with `flip` to make it unsigned, and then loses `zero_point`.
  void (*input)(ConstRows image, int64_t pixel_stride, int64_t channels, uint8_t flip,
                uint8_t zero_point, std::byte* out, int64_t point_stride);
  // With `adds`, it adds to what the image holds.
  void (*output)(ConstRows sums, int64_t point_stride, int64_t channels, bool adds,
                 MutableRows image, int64_t pixel_stride);
};

struct ConvKernels {
  int64_t channel_unit;
  void (*channelwise)(const ChannelwiseBlock& block);
  // out[p][c] = in[p][sources[c]]. Rows of both are taken in whole vectors, as is `sources`.
  void (*gather_channels)(ConstRows in, int64_t pixels, const int32_t* sources, int64_t channels,
                          MutableRows out);
  // Returns the kernel for float32, int8 or uint8 and a filter's width and stride, if there is one.
  SlidingKernel (*sliding)(DType dtype, int64_t kernel, int64_t stride);
  PlanarKernels planar;
  void (*planar_3x3)(const Planar3x3Block& block);
  // The transforms for m = 2, 4 and 6.
  WinogradKernels winograd[3];
  IntegerWinogradKernels integer_winograd;
};

}  // namespace tilewire
