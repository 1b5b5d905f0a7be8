#include "tilewire/engine/ops/common/cell_io.h"

#include <cstddef>
#include <cstdint>

namespace tilewire {

CellIo::CellIo(const TensorSpec& spec, DType as, int64_t capacity, Isa isa, ScratchLayout& scratch)
    : view_(spec.view),
      strided_(view_.is_strided()),
      stored_(spec.dtype),
      as_(as),
      kernels_(&KernelsFor(isa)),
      copier_(spec, isa),
      gathered_(scratch.Add(BytesOf(stored_, capacity))),
      converted_(scratch.Add(as == stored_ ? 0 : BytesOf(as, capacity))) {}

bool CellIo::IsDense(const Cell& cell) const {
  int64_t expected = 1;
  for (size_t axis = cell.size.size(); axis-- > 0;) {
    if (cell.size[axis] > 1 && view_.strides()[axis] != expected) return false;
    expected *= cell.size[axis];
  }
  return strided_;
}

const std::byte* CellIo::Read(const std::byte* storage, const Cell& cell,
                              std::byte* scratch) const {
  const std::byte* elements = scratch + gathered_;
  if (IsDense(cell)) {
    elements = storage + ByteOffsetOf(cell);
  } else {
    copier_.Read(storage, cell.box(), scratch + gathered_, RowMajorStrides(cell.size));
  }
  if (as_ == stored_) return elements;
  kernels_->convert(stored_, elements, as_, scratch + converted_, cell.count());
  return scratch + converted_;
}

ConstRows CellIo::ReadRows(const std::byte* storage, const Cell& cell, size_t row_axes,
                           std::byte* scratch) const {
  const auto merged = [&](size_t begin, size_t end, int64_t step) {
    for (size_t axis = end; axis-- > begin; step *= cell.size[axis]) {
      if (cell.size[axis] > 1 && view_.strides()[axis] != step) return false;
    }
    return true;
  };
  if (strided_ && as_ == stored_ && row_axes > 0) {
    const int64_t stride = view_.strides()[row_axes - 1];
    if (merged(row_axes, cell.size.size(), 1) && merged(0, row_axes, stride)) {
      return {storage + ByteOffsetOf(cell), stride * SizeOf(as_)};
    }
  }
  return {Read(storage, cell, scratch),
          BytesOf(as_, ElementCount(DimSpan(cell.size).subspan(row_axes)))};
}

std::byte* CellIo::Target(std::byte* storage, const Cell& cell, std::byte* scratch) const {
  if (as_ != stored_) return scratch + converted_;
  return IsDense(cell) ? storage + ByteOffsetOf(cell) : scratch + gathered_;
}

void CellIo::Commit(std::byte* storage, const Cell& cell, std::byte* scratch) const {
  const bool dense = IsDense(cell);
  if (as_ != stored_) {
    std::byte* elements = dense ? storage + ByteOffsetOf(cell) : scratch + gathered_;
    kernels_->convert(as_, scratch + converted_, stored_, elements, cell.count());
  }
  if (!dense) copier_.Write(storage, cell.box(), scratch + gathered_, RowMajorStrides(cell.size));
}

}  // namespace tilewire
