// The kernels of the convolutions that are not one plain product. Images are float32, channels
// last.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/output.h"

namespace tilewire {

// sums[p][c] = the sum over t of (image + positions[p] + taps[t])[c] * weights[t][c], in order.
// Both the image and the weights are read up to kListPadding channels past the last.
struct ChannelwiseBlock {
  const std::byte* image;
  const int64_t* positions;
  int64_t position_count;
  const int64_t* taps;
  int64_t tap_count;
  ConstRows weights;
  int64_t channels;
  // The sums are whole numbers, and enter the pipeline as int32.
  bool integers;
  const BlockOutput* output;
};

// Winograd's F(m x m, 3 x 3). A tile is m x m outputs, and has (m + 2)^2 points once transformed.
// Each point has a matrix of its own, `point_stride` bytes after the last point's.
struct WinogradKernels {
  // From one panel of filters, [9 taps][channels], to one of [channels] for each point.
  void (*filter)(const std::byte* panel, int64_t channels, std::byte* out, int64_t point_stride);
  // From a tile's inputs, with `pixel_stride` between those of a row, to one row for each point.
  // Both sides are taken in whole vectors.
  void (*input)(ConstRows image, int64_t pixel_stride, int64_t channels, std::byte* out,
                int64_t point_stride);
  // From a tile's row in each point's sums, whose stride is that of their panels, to its outputs.
  void (*output)(ConstRows sums, int64_t point_stride, int64_t channels, MutableRows image,
                 int64_t pixel_stride);
};

struct ConvKernels {
  void (*channelwise)(const ChannelwiseBlock& block);
  // out[p][c] = in[p][sources[c]]. Rows of both are taken in whole vectors, as is `sources`.
  void (*gather_channels)(ConstRows in, int64_t pixels, const int32_t* sources, int64_t channels,
                          MutableRows out);
  // For m = 2, 4 and 6.
  WinogradKernels winograd[3];
};

}  // namespace tilewire
