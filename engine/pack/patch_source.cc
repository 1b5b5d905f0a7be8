#include "tilewire/engine/pack/patch_source.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "tilewire/engine/runtime/scratch.h"

namespace tilewire {
namespace {

int64_t ElementBytes(const GemmKernel& kernel) {
  return kernel.left_step_bytes / kernel.step_depth;
}

}  // namespace

PatchSource::PatchSource(ImageWindow window, int64_t channels, int64_t pixels, Isa isa)
    : window_(std::move(window)),
      channels_(channels),
      pixels_(pixels),
      copy_bytes_(KernelsFor(isa).strided_copy[0]) {}

int64_t PatchSource::WindowBytes(const GemmKernel& kernel, int64_t pixels) const {
  return RoundUp(pixels * channels_ * ElementBytes(kernel), kAlignment);
}

// The window comes first. After it lie its unconverted form during Open, and the tables after that.
int64_t PatchSource::ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const {
  const int64_t elements = SaturatingProduct(window_.LayOutBox(limits.box).pixels, channels_);
  ScratchLayout scratch;
  scratch.Add(ElementBytes(kernel), elements);
  if (window_.dtype() != kernel.left || kernel.pack_left != nullptr) {
    scratch.Add(SizeOf(window_.dtype()), elements);
  }
  scratch.Add(sizeof(int64_t), limits.block_rows);
  scratch.Add(sizeof(Segment), limits.block_depth / channels_ + 2);
  if (Gathers(kernel)) {
    scratch.Add(sizeof(Segment) + sizeof(int64_t) * limits.block_rows);
    scratch.Add(MaxPaddedStride(limits.block_depth), limits.block_rows);
  }
  return scratch.bytes();
}

void PatchSource::Open(const LeftTask& task) const {
  const GemmKernel& kernel = *task.kernel;
  const ImageWindow::Channels channels{task.batch * channels_, channels_};
  const int64_t pixels = window_.LayOutBox(task.rows.size).pixels;
  std::byte* raw = task.scratch + WindowBytes(kernel, pixels);
  if (IsFloat(kernel.left) || window_.dtype() == kernel.left) {
    return window_.ReadAs(task.storage, task.rows, channels, kernel.left, task.scratch, raw);
  }
  window_.Read(task.storage, task.rows, channels, raw);
  kernel.pack_left(raw, pixels * channels_, LeftFlip(window_.dtype(), kernel), task.scratch);
}

LeftRows PatchSource::Fetch(const LeftTask& task, const Block& block) const {
  const ImageWindow::Layout layout = window_.LayOutBox(task.rows.size);
  const int64_t element_bytes = ElementBytes(*task.kernel);
  auto* offsets =
      reinterpret_cast<int64_t*>(task.scratch + WindowBytes(*task.kernel, layout.pixels));
  ImageWindow::PositionOffsets(layout, task.rows.size, block.row, block.rows,
                               channels_ * element_bytes, offsets);

  auto* segments = reinterpret_cast<Segment*>(offsets + block.rows);
  int64_t count = 0;
  for (int64_t k = block.column, end = block.column + block.columns; k < end;) {
    const int64_t length = std::min(channels_ - k % channels_, end - k);
    const int64_t begin =
        (window_.TapOffset(layout, k / channels_) * channels_ + k % channels_) * element_bytes;
    // Neighbouring taps often follow one another, which gives few channels a long run.
    if (count == 0 || segments[count - 1].end != begin) segments[count++] = {begin, begin};
    segments[count - 1].end += length * element_bytes;
    k += length;
  }
  const LeftRows patches = {task.scratch, offsets, block.rows, segments, count};
  if (!Gathers(*task.kernel)) return patches;
  return Gather(task, patches, block.columns, reinterpret_cast<std::byte*>(segments + count));
}

// The elements are bytes. The rows' segment and offsets come first in `out`.
LeftRows PatchSource::Gather(const LeftTask& task, const LeftRows& patches, int64_t depth,
                             std::byte* out) const {
  auto* const whole = new (out) Segment{0, RoundUp(depth, task.kernel->step_depth)};
  auto* const offsets = reinterpret_cast<int64_t*>(whole + 1);
  const int64_t start =
      RoundUp(reinterpret_cast<std::byte*>(offsets + patches.count) - task.scratch, kAlignment);
  const int64_t stride = PaddedStride(depth);
  for (int64_t row = 0; row < patches.count; ++row) offsets[row] = start + row * stride;
  std::memset(task.scratch + start, 0, patches.count * stride);

  for (int64_t first = 0, end = 0; first < patches.count; first = end) {
    // The patches along a row of the image are evenly spaced.
    const int64_t* const from = patches.offsets;
    const int64_t step = first + 1 < patches.count ? from[first + 1] - from[first] : 0;
    for (end = first + 1; end < patches.count && from[end] - from[end - 1] == step;) ++end;
    std::byte* to = task.scratch + offsets[first];
    for (const auto [begin, stop] : std::span(patches.segments, patches.segment_count)) {
      copy_bytes_(patches.data + from[first] + begin, to,
                  {.rows = {end - first, step, stride}, .columns = {stop - begin}});
      to += stop - begin;
    }
  }
  return {task.scratch, offsets, patches.count, whole, 1};
}

}  // namespace tilewire
