// Copies the part of an image that a box of output positions reads into dense, channels-last
// memory.
//
// The copy holds its padding, so in it tap t of position p is simply pixel position[p] + tap[t]. On
// each axis it holds either the whole span that the box covers or, if stride or dilation would
// leave most of that unused, each position's taps side by side. So its size follows the box and the
// kernel, never the image.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tilewire/engine/pack/left_source.h"
#include "tilewire/engine/pack/view_copy.h"
#include "tilewire/engine/tensor/window.h"

namespace tilewire {

class ImageWindow {
 public:
  // The axes are batch, depth, height and width. The batch is an axis with one tap.
  static constexpr int kAxes = 4;
  using Axes = std::array<WindowAxis, kAxes>;

  // Where things lie in the copy for a box of some size, in pixels.
  struct Layout {
    std::array<int64_t, kAxes> length;
    std::array<int64_t, kAxes> stride;
    std::array<int64_t, kAxes> position_step;
    std::array<int64_t, kAxes> tap_step;
    std::array<bool, kAxes> whole_span;
    int64_t pixels;
  };

  // The channels to copy.
  struct Channels {
    int64_t first;
    int64_t count;
  };

  // `image` is [batch, depth, height, width, channels]. Every byte of padding holds `pad_byte`.
  ImageWindow(const TensorSpec& image, const Axes& axes, uint8_t pad_byte, Isa isa);

  DType dtype() const { return dtype_; }
  Dims output_shape() const;
  int64_t taps() const;

  Layout LayOutBox(DimSpan size) const;
  // The most positions whose copy has at most about `pixels`, and at least one.
  int64_t PositionsWithin(int64_t pixels) const;

  void Read(const std::byte* storage, const RowBox& box, const Channels& channels,
            std::byte* out) const;
  // Reads the copy as floats of type `as`. If that is not the image's type, `staging` must have
  // room for the copy in the image's type.
  void ReadAs(const std::byte* storage, const RowBox& box, const Channels& channels, DType as,
              std::byte* out, std::byte* staging) const;

  // Writes the pixel of each of `count` positions of a box, from its `first`, times `scale`.
  static void PositionOffsets(const Layout& layout, DimSpan size, int64_t first, int64_t count,
                              int64_t scale, int64_t* offsets);
  int64_t TapOffset(const Layout& layout, int64_t tap) const;

  // One past the last pixel, in row-major order, that the output's first `positions` read.
  int64_t PixelsReadBy(int64_t positions) const;

  // Writes, without copying the image, the address in a strided image of each tap of `count`
  // positions from the `first` of the whole output, as [tap][position]. `origin` is the address of
  // the image's first element, and taps in the padding get `padding`.
  void PointInto(const std::byte* origin, DimSpan strides, int64_t first, int64_t count,
                 const std::byte* padding, const std::byte** table) const;

 private:
  void Pad(const RowBox& box, const Layout& layout, const Channels& channels, std::byte* out) const;

  DType dtype_;
  ViewCopier copier_;
  const Kernels* kernels_;
  Axes axes_;
  uint8_t pad_byte_;
};

}  // namespace tilewire
