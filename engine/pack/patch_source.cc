#include "tilewire/engine/pack/patch_source.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/runtime/scratch.h"

namespace tilewire {
namespace {

int64_t ElementBytes(const GemmKernel& kernel) {
  return kernel.left_step_bytes / kernel.step_depth;
}

}  // namespace

PatchSource::PatchSource(ImageWindow window, int64_t channels, int64_t pitch, int64_t pixels)
    : window_(std::move(window)), channels_(channels), pitch_(pitch), pixels_(pixels) {}

int64_t PatchSource::WindowBytes(const GemmKernel& kernel, int64_t pixels) const {
  return RoundUp(pixels * pitch_ * ElementBytes(kernel), kAlignment);
}

// The window comes first. After it lie its unconverted form during Open, and the tables after that.
int64_t PatchSource::ScratchBytes(const GemmKernel& kernel, const LeftLimits& limits) const {
  const int64_t elements = SaturatingProduct(window_.LayOutBox(limits.box).pixels, pitch_);
  ScratchLayout scratch;
  scratch.Add(ElementBytes(kernel), elements);
  if (window_.dtype() != kernel.left || kernel.pack_left != nullptr) {
    scratch.Add(SizeOf(window_.dtype()), elements);
  }
  scratch.Add(sizeof(int64_t), limits.block_rows);
  scratch.Add(sizeof(Segment), limits.block_depth / pitch_ + 2);
  return scratch.bytes();
}

void PatchSource::Open(const LeftTask& task) const {
  const GemmKernel& kernel = *task.kernel;
  const ImageWindow::Channels channels{task.batch * channels_, channels_, pitch_};
  const int64_t pixels = window_.LayOutBox(task.rows.size).pixels;
  std::byte* raw = task.scratch + WindowBytes(kernel, pixels);
  if (IsFloat(kernel.left) || window_.dtype() == kernel.left) {
    return window_.ReadAs(task.storage, task.rows, channels, kernel.left, task.scratch, raw);
  }
  window_.Read(task.storage, task.rows, channels, raw);
  kernel.pack_left(raw, pixels * pitch_, LeftFlip(window_.dtype(), kernel), task.scratch);
}

LeftRows PatchSource::Fetch(const LeftTask& task, const Block& block) const {
  const ImageWindow::Layout layout = window_.LayOutBox(task.rows.size);
  const int64_t element_bytes = ElementBytes(*task.kernel);
  auto* offsets =
      reinterpret_cast<int64_t*>(task.scratch + WindowBytes(*task.kernel, layout.pixels));
  ImageWindow::PositionOffsets(layout, task.rows.size, block.row, block.rows,
                               pitch_ * element_bytes, offsets);

  auto* segments = reinterpret_cast<Segment*>(offsets + block.rows);
  int64_t count = 0;
  for (int64_t k = block.column, end = block.column + block.columns; k < end;) {
    const int64_t length = std::min(pitch_ - k % pitch_, end - k);
    const int64_t begin =
        (window_.TapOffset(layout, k / pitch_) * pitch_ + k % pitch_) * element_bytes;
    // Neighbouring taps often follow one another, which gives few channels a long run.
    if (count == 0 || segments[count - 1].end != begin) segments[count++] = {begin, begin};
    segments[count - 1].end += length * element_bytes;
    k += length;
  }
  return {task.scratch, offsets, block.rows, segments, count};
}

}  // namespace tilewire
