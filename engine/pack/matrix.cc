#include "tilewire/engine/pack/matrix.h"

#include <algorithm>
#include <cstring>

#include "tilewire/engine/runtime/buffer.h"

namespace tilewire {
namespace {

TensorSpec MergeRowAxes(const TensorSpec& spec) {
  const View& view = spec.view;
  if (view.rank() == 2) return spec;
  if (view.size() == 0 || view.rank() == 1) {
    const int64_t rows = ElementCount(DimSpan(view.shape()).first(view.rank() - 1));
    return {spec.dtype, *view.Reshape({rows, view.shape().back()})};
  }
  if (!view.is_strided()) return spec;
  Dims shape = {1};
  Dims strides = {0};
  for (int axis = 0; axis < view.rank() - 1; ++axis) {
    const int64_t length = view.shape()[axis];
    const int64_t stride = view.strides()[axis];
    if (length == 1) continue;
    if (shape.back() == 1 || strides.back() == stride * length) {
      shape.back() *= length;
      strides.back() = stride;
    } else {
      shape.push_back(length);
      strides.push_back(stride);
    }
  }
  shape.push_back(view.shape().back());
  strides.push_back(view.strides().back());
  return {spec.dtype, *View::Strided(shape, strides, view.offset())};
}

}  // namespace

int64_t PaddedStride(int64_t bytes) {
  const int64_t stride = RoundUp(bytes, kAlignment);
  return stride % 512 == 0 ? stride + kAlignment : stride;
}

int64_t MaxPaddedStride(int64_t bytes) { return RoundUp(bytes, kAlignment) + kAlignment; }

bool ConvertRow(const Kernels& kernels, DType from, const std::byte* in, DType to, std::byte* out,
                int64_t count) {
  if (from == to || IsFloat(from) || (IsInteger(from) && SizeOf(from) <= 2)) {
    kernels.convert(from, in, to, out, count);
    return true;
  }
  for (int64_t i = 0; i < count; ++i) {
    const absl::StatusOr<uint64_t> bits =
        EncodeScalar(DecodeScalar(in + i * SizeOf(from), from), to);
    if (!bits.ok()) return false;
    std::memcpy(out + i * SizeOf(to), &*bits, SizeOf(to));
  }
  return true;
}

Matrix::Matrix(const TensorSpec& spec, Isa isa)
    : spec_(MergeRowAxes(spec)),
      copier_(spec_, isa),
      kernels_(&KernelsFor(isa)),
      run_(std::max<int64_t>(spec_.shape()[spec_.rank() - 2], 1)),
      dense_rows_(spec_.view.is_strided() &&
                  (column_stride() == SizeOf(dtype()) || spec_.shape().back() <= 1)),
      dense_columns_(spec_.view.is_strided() && !dense_rows_ && row_stride() == SizeOf(dtype())) {}

bool Matrix::IsRegular(const Block& block) const {
  return spec_.rank() == 2 || block.row % run_ + block.rows <= run_;
}

int64_t Matrix::Offset(int64_t row, int64_t column) const {
  const View& view = spec_.view;
  int64_t offset = view.offset() + column * view.strides().back();
  for (int axis = view.rank() - 2; axis > 0; --axis) {
    offset += row % view.shape()[axis] * view.strides()[axis];
    row /= view.shape()[axis];
  }
  return (offset + row * view.strides()[0]) * SizeOf(dtype());
}

template <typename F>
void Matrix::ForEachRun(const Block& block, int64_t stride, F copy) const {
  if (block.columns == 0) return;
  const int inner = spec_.rank() - 2;
  Dims begin(spec_.rank(), block.column);
  Dims size(spec_.rank(), 1);
  Dims strides(spec_.rank(), stride / SizeOf(dtype()));
  size.back() = block.columns;
  strides.back() = 1;
  for (int64_t done = 0; done < block.rows; done += size[inner]) {
    int64_t row = block.row + done;
    for (int axis = inner; axis >= 0; --axis) {
      begin[axis] = row % spec_.shape()[axis];
      row /= spec_.shape()[axis];
    }
    size[inner] = std::min(block.rows - done, run_ - begin[inner]);
    copy(Box{begin, size}, done, strides);
  }
}

void Matrix::Read(const std::byte* storage, const Block& block, MutableRows out) const {
  ForEachRun(block, out.stride, [&](const Box& box, int64_t done, DimSpan strides) {
    copier_.Read(storage, box, out.data + done * out.stride, strides);
  });
}

void Matrix::Write(std::byte* storage, const Block& block, ConstRows in) const {
  ForEachRun(block, in.stride, [&](const Box& box, int64_t done, DimSpan strides) {
    copier_.Write(storage, box, in.data + done * in.stride, strides);
  });
}

ConstRows Matrix::Fetch(const std::byte* storage, const Block& block, DType as,
                        std::byte* staging) const {
  // Short rows are left without gaps, so that they can be converted in one go.
  const int64_t row_bytes = block.columns * SizeOf(dtype());
  ConstRows rows{staging, row_bytes < 4 * kAlignment ? row_bytes : PaddedStride(row_bytes)};
  if (IsRowMajor(block)) {
    rows = {storage + Offset(block.row, block.column), row_stride()};
  } else {
    Read(storage, block, {staging, rows.stride});
    staging += RoundUp(block.rows * rows.stride, kAlignment);
  }
  if (as == dtype()) return rows;
  const int64_t stride = PaddedStride(block.columns * SizeOf(as));
  for (int64_t r = 0; r < block.rows; ++r) {
    ConvertRow(*kernels_, dtype(), rows.data + r * rows.stride, as, staging + r * stride,
               block.columns);
  }
  return {staging, stride};
}

int64_t Matrix::FetchBytes(int64_t rows, int64_t columns, DType as) const {
  const bool in_place = dense_rows_ && spec_.rank() == 2;
  return rows * ((in_place ? 0 : MaxPaddedStride(columns * SizeOf(dtype()))) +
                 (as == dtype() ? 0 : MaxPaddedStride(columns * SizeOf(as))));
}

}  // namespace tilewire
