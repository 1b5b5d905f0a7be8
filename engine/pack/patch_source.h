// Lazy im2col: a convolution's patch matrix as a left operand, without that matrix ever existing.
#pragma once

#include <cstdint>

#include "tilewire/engine/pack/image_window.h"
#include "tilewire/engine/pack/left_source.h"

namespace tilewire {

// Rows are output positions, depth runs through the taps and within each the channels, and a batch
// is a group of channels. Each task copies its window once, in the kernel's type, and the kernel
// reads every patch from there through two added offsets.
class PatchSource final : public LeftSource {
 public:
  // A group has `channels`, which take `pitch` places of the depth. Windows hold about `pixels`.
  PatchSource(ImageWindow window, int64_t channels, int64_t pitch, int64_t pixels);

  Dims row_axes() const override { return window_.output_shape(); }
  int64_t max_task_rows() const override { return window_.PositionsWithin(pixels_); }
  double cost() const override { return 2 + 8.0 / static_cast<double>(window_.taps()); }
  int64_t ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const override;
  void Open(const LeftTask& task) const override;
  LeftRows Fetch(const LeftTask& task, const Block& block) const override;

 private:
  // The window's size in the kernel's format.
  int64_t WindowBytes(const GemmKernel& kernel, int64_t pixels) const;

  ImageWindow window_;
  int64_t channels_;
  int64_t pitch_;
  int64_t pixels_;
};

}  // namespace tilewire
