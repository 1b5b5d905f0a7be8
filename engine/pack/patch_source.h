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
  // A group has `channels`. Windows hold about `pixels`.
  PatchSource(ImageWindow window, int64_t channels, int64_t pixels, Isa isa);

  Dims row_axes() const override { return window_.output_shape(); }
  int64_t max_task_rows() const override { return window_.PositionsWithin(pixels_); }
  double cost() const override { return 2 + 8.0 / static_cast<double>(window_.taps()); }
  int64_t ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const override;
  void Open(const LeftTask& task) const override;
  LeftRows Fetch(const LeftTask& task, const Block& block) const override;

 private:
  // The window's size in the kernel's format.
  int64_t WindowBytes(const GemmKernel& kernel, int64_t pixels) const;

  // A step of depth may not span segments, so taps that end inside a step are copied into rows.
  bool Gathers(const GemmKernel& kernel) const { return channels_ % kernel.step_depth != 0; }
  LeftRows Gather(const LeftTask& task, const LeftRows& patches, int64_t depth,
                  std::byte* out) const;

  ImageWindow window_;
  int64_t channels_;
  int64_t pixels_;
  StridedCopyKernel copy_bytes_;
};

}  // namespace tilewire
