#include "tilewire/engine/pack/image_window.h"

#include <algorithm>
#include <cstring>

namespace tilewire {
namespace {

using PerAxis = std::array<int64_t, ImageWindow::kAxes>;

// Returns which of the `count` input indices from `first`, `step` apart, lie in the image.
Interval Inside(const WindowAxis& axis, int64_t first, int64_t step, int64_t count) {
  const auto before = [&](int64_t bound) {
    return bound <= first ? 0 : std::min(CeilDiv(bound - first, step), count);
  };
  const bool ends_inside = first + (count - 1) * step < axis.input;
  return {before(0), ends_inside ? count : before(axis.input)};
}

int64_t FirstInput(const WindowAxis& axis, int64_t position) {
  return position * axis.stride - axis.pad.before;
}

// Advances through the indices of a box in row-major order. Returns false after the last.
bool Advance(PerAxis& index, const PerAxis& counts) {
  for (int a = ImageWindow::kAxes - 1; a >= 0; --a) {
    if (++index[a] < counts[a]) return true;
    index[a] = 0;
  }
  return false;
}

// Fills what lies outside `inside`, from `axis` inwards.
void FillAround(const ImageWindow::Layout& layout, const Interval* inside, int axis,
                int64_t pixel_bytes, uint8_t byte, std::byte* out) {
  const auto [begin, end] = inside[axis];
  const int64_t bytes = layout.stride[axis] * pixel_bytes;
  if (begin > 0) std::memset(out, byte, begin * bytes);
  if (end < layout.length[axis])
    std::memset(out + end * bytes, byte, (layout.length[axis] - end) * bytes);
  for (int64_t i = begin; axis + 1 < ImageWindow::kAxes && i < end; ++i) {
    FillAround(layout, inside, axis + 1, pixel_bytes, byte, out + i * bytes);
  }
}

}  // namespace

ImageWindow::ImageWindow(const TensorSpec& image, const Axes& axes, uint8_t pad_byte, Isa isa)
    : dtype_(image.dtype),
      copier_(image, isa),
      kernels_(&KernelsFor(isa)),
      axes_(axes),
      pad_byte_(pad_byte) {}

Dims ImageWindow::output_shape() const {
  return {axes_[0].output, axes_[1].output, axes_[2].output, axes_[3].output};
}

int64_t ImageWindow::taps() const { return axes_[1].kernel * axes_[2].kernel * axes_[3].kernel; }

ImageWindow::Layout ImageWindow::LayOutBox(DimSpan size) const {
  Layout layout{.pixels = 1};
  for (int a = kAxes - 1; a >= 0; --a) {
    const WindowAxis& axis = axes_[a];
    const int64_t span = (size[a] - 1) * axis.stride + axis.reach();
    const int64_t side_by_side = SaturatingProduct(size[a], axis.kernel);
    const bool whole_span = span <= side_by_side;
    layout.whole_span[a] = whole_span;
    layout.length[a] = std::min(span, side_by_side);
    layout.stride[a] = layout.pixels;
    // A position_step or tap_step is unused, and may be huge, where there is but one position or
    // one tap.
    layout.position_step[a] =
        SaturatingProduct(layout.pixels, whole_span ? axis.stride : axis.kernel);
    layout.tap_step[a] = SaturatingProduct(layout.pixels, whole_span ? axis.dilation : 1);
    layout.pixels = SaturatingProduct(layout.pixels, layout.length[a]);
  }
  return layout;
}

int64_t ImageWindow::PositionsWithin(int64_t pixels) const {
  Dims size(kAxes, 1);
  for (int a = kAxes - 1; a >= 0; --a) {
    int64_t fits = 1;
    for (int64_t too_many = std::min(axes_[a].output, pixels) + 1; too_many - fits > 1;) {
      size[a] = (fits + too_many) / 2;
      (LayOutBox(size).pixels <= pixels ? fits : too_many) = size[a];
    }
    size[a] = fits;
    if (fits < axes_[a].output) break;
  }
  return ElementCount(size);
}

void ImageWindow::Pad(const RowBox& box, const Layout& layout, const Channels& channels,
                      std::byte* out) const {
  const int64_t pixel_bytes = channels.count * SizeOf(dtype_);
  std::array<Interval, kAxes> inside;
  bool everywhere = false;
  for (int a = 0; a < kAxes; ++a) {
    const WindowAxis& axis = axes_[a];
    const int64_t span = (box.size[a] - 1) * axis.stride + axis.reach();
    inside[a] = Inside(axis, FirstInput(axis, box.begin[a]), 1, span);
    if (layout.whole_span[a]) continue;
    everywhere |= inside[a] != Interval{0, span};
    inside[a] = {0, layout.length[a]};
  }
  if (everywhere) inside[0] = {};
  FillAround(layout, inside.data(), 0, pixel_bytes, pad_byte_, out);
}

void ImageWindow::Read(const std::byte* storage, const RowBox& box, const Channels& channels,
                       std::byte* out) const {
  const Layout layout = LayOutBox(box.size);
  Pad(box, layout, channels, out);

  // A whole span is one strided copy, and taps side by side are one for each tap.
  PerAxis copies;
  for (int a = 0; a < kAxes; ++a) copies[a] = layout.whole_span[a] ? 1 : axes_[a].kernel;
  using Index = std::array<int64_t, kAxes + 1>;
  PerAxis tap{};
  do {
    Index begin{0, 0, 0, 0, channels.first};
    Index size{0, 0, 0, 0, channels.count};
    Index step{1, 1, 1, 1, 1};
    Index strides{0, 0, 0, 0, 1};
    int64_t offset = 0;
    for (int a = 0; a < kAxes; ++a) {
      const WindowAxis& axis = axes_[a];
      const bool whole = layout.whole_span[a];
      const int64_t first = FirstInput(axis, box.begin[a]) + tap[a] * axis.dilation;
      step[a] = whole ? 1 : axis.stride;
      const Interval inside = Inside(axis, first, step[a], whole ? layout.length[a] : box.size[a]);
      begin[a] = first + inside.begin * step[a];
      size[a] = inside.end - inside.begin;
      strides[a] = layout.stride[a] * channels.count * (whole ? 1 : axis.kernel);
      offset += tap[a] * layout.stride[a] * channels.count + inside.begin * strides[a];
    }
    if (std::ranges::find(size, 0) != size.end()) continue;
    copier_.Read(storage, {begin, size, step}, out + offset * SizeOf(dtype_), strides);
  } while (Advance(tap, copies));
}

void ImageWindow::ReadAs(const std::byte* storage, const RowBox& box, const Channels& channels,
                         DType as, std::byte* out, std::byte* staging) const {
  if (as == dtype_) return Read(storage, box, channels, out);
  Read(storage, box, channels, staging);
  kernels_->convert(dtype_, staging, as, out, LayOutBox(box.size).pixels * channels.count);
}

void ImageWindow::PositionOffsets(const Layout& layout, DimSpan size, int64_t first, int64_t count,
                                  int64_t scale, int64_t* offsets) {
  constexpr int kWidth = kAxes - 1;
  while (count > 0) {
    int64_t pixel = 0;
    int64_t rest = first;
    for (int a = kWidth; a >= 0; --a) {
      pixel += rest % size[a] * layout.position_step[a];
      rest /= size[a];
    }
    const int64_t run = std::min(count, size[kWidth] - first % size[kWidth]);
    for (int64_t i = 0; i < run; ++i)
      *offsets++ = (pixel + i * layout.position_step[kWidth]) * scale;
    first += run;
    count -= run;
  }
}

int64_t ImageWindow::PixelsReadBy(int64_t positions) const {
  int64_t pixel = 0;
  for (int64_t a = kAxes - 1, rest = positions - 1, stride = 1; a >= 0; --a) {
    const WindowAxis& axis = axes_[a];
    const int64_t last = FirstInput(axis, rest % axis.output) + axis.reach() - 1;
    pixel += std::max<int64_t>(std::min(last, axis.input - 1), 0) * stride;
    rest /= axis.output;
    stride *= axis.input;
  }
  return pixel + 1;
}

void ImageWindow::PointInto(const std::byte* origin, DimSpan strides, int64_t first, int64_t count,
                            const std::byte* padding, const std::byte** table) const {
  constexpr int kWidth = kAxes - 1;
  const WindowAxis& across = axes_[kWidth];
  const PerAxis kernel = {1, axes_[1].kernel, axes_[2].kernel, across.kernel};
  for (int64_t done = 0, run = 0; done < count; done += run) {
    PerAxis position;
    for (int64_t a = kWidth, rest = first + done; a >= 0; rest /= axes_[a--].output) {
      position[a] = rest % axes_[a].output;
    }
    run = std::min(count - done, across.output - position[kWidth]);
    const std::byte** out = table + done;
    PerAxis tap{};
    do {
      const auto input = [&](int a) {
        return FirstInput(axes_[a], position[a]) + tap[a] * axes_[a].dilation;
      };
      Interval inside = Inside(across, input(kWidth), across.stride, run);
      for (int a = 0; a < kWidth; ++a) {
        if (input(a) < 0 || input(a) >= axes_[a].input) inside = {};
      }
      std::fill(out, out + inside.begin, padding);
      if (inside.end > inside.begin) {
        int64_t offset = (input(kWidth) + inside.begin * across.stride) * strides[kWidth];
        for (int a = 0; a < kWidth; ++a) offset += input(a) * strides[a];
        const int64_t step =
            inside.end - inside.begin > 1 ? across.stride * strides[kWidth] * SizeOf(dtype_) : 0;
        const std::byte* pixel = origin + offset * SizeOf(dtype_);
#pragma GCC unroll 8
        for (int64_t i = inside.begin; i < inside.end; ++i, pixel += step) out[i] = pixel;
      }
      std::fill(out + inside.end, out + run, padding);
      out += count;
    } while (Advance(tap, kernel));
  }
}

int64_t ImageWindow::TapOffset(const Layout& layout, int64_t tap) const {
  int64_t pixel = 0;
  for (int a = kAxes - 1; tap > 0; --a) {
    pixel += tap % axes_[a].kernel * layout.tap_step[a];
    tap /= axes_[a].kernel;
  }
  return pixel;
}

}  // namespace tilewire
