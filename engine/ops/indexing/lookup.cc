#include "tilewire/engine/ops/indexing/lookup.h"

#include <algorithm>
#include <numeric>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status Mismatch(DimSpan x, DimSpan indices, const auto&... cause) {
  return Invalid("x is ", ToString(x), " and indices is ", ToString(indices), ", but ", cause...);
}

absl::StatusOr<Picking> Checked(Picking picking) {
  TW_RETURN_IF_ERROR(Annotate(CheckShape(picking.shape()), "the picked elements"));
  return picking;
}

}  // namespace

absl::StatusOr<Picking> Picking::Slices(DimSpan x, DimSpan indices, int axis) {
  Picking picking;
  TW_ASSIGN_OR_RETURN(picking.first_indexed, ResolveAxis(axis, static_cast<int>(x.size())));
  for (int i = 0; i < std::ssize(x); ++i) {
    if (i != picking.first_indexed) {
      picking.axes.push_back({x[i], i});
      continue;
    }
    for (int j = 0; j < std::ssize(indices); ++j) picking.axes.push_back({indices[j], kNone, j});
  }
  return Checked(picking);
}

absl::StatusOr<Picking> Picking::Elements(DimSpan x, DimSpan indices, int axis) {
  if (x.size() != indices.size()) return Mismatch(x, indices, "they must have one rank");
  Picking picking;
  TW_ASSIGN_OR_RETURN(picking.first_indexed, ResolveAxis(axis, static_cast<int>(x.size())));
  for (int i = 0; i < std::ssize(x); ++i) {
    const bool is_indexed = i == picking.first_indexed;
    if (!is_indexed && indices[i] > x[i])
      return Mismatch(x, indices, "indices must not be longer on axis ", i);
    picking.axes.push_back({indices[i], is_indexed ? kNone : i, i});
  }
  return picking;
}

absl::StatusOr<Picking> Picking::Tuples(DimSpan x, DimSpan indices, int batch_axes) {
  if (batch_axes < 0 || batch_axes >= std::min(std::ssize(x), std::ssize(indices))) {
    return Mismatch(x, indices, "each needs an axis after the ", batch_axes, " batch axes");
  }
  if (x.first(batch_axes) != indices.first(batch_axes)) {
    return Mismatch(x, indices, "their batch axes must agree");
  }
  const int64_t most = std::ssize(x) - batch_axes;
  if (indices.back() < 1 || indices.back() > most) {
    return Mismatch(x, indices, "the last axis of indices must have a length from 1 to ", most);
  }
  Picking picking{.first_indexed = batch_axes, .tuple_size = static_cast<int>(indices.back())};
  for (int i = 0; i + 1 < std::ssize(indices); ++i) {
    picking.axes.push_back({indices[i], i < batch_axes ? i : kNone, i});
  }
  for (int i = batch_axes + picking.tuple_size; i < std::ssize(x); ++i)
    picking.axes.push_back({x[i], i});
  return Checked(picking);
}

Dims Picking::shape() const {
  Dims lengths;
  for (const Axis& axis : axes) lengths.push_back(axis.length);
  return lengths;
}

absl::Status CheckIndexing(absl::Span<const TensorSpec> operands) {
  TW_RETURN_IF_ERROR(CheckHoldsElements("x", operands[0]));
  const DType dtype = operands[1].dtype;
  if (dtype == DType::kInt32 || dtype == DType::kInt64 || IsByteInteger(dtype))
    return absl::OkStatus();
  return Invalid("indices is ", Name(dtype), " but must be int32, int64, int8 or uint8");
}

Lookup::Lookup(const Picking& picking, const View& x, const TensorSpec& indices, Isa isa,
               ScratchLayout& shared, ScratchLayout& scratch)
    : x_(x),
      first_indexed_(picking.first_indexed),
      tuple_size_(picking.tuple_size),
      index_type_(indices.dtype),
      index_strides_(RowMajorStrides(indices.shape())),
      grid_(indices.shape(), kCellElements),
      indices_(indices, index_type_, grid_.capacity(), isa, scratch),
      offsets_(shared.Add(sizeof(int64_t), indices.view.size() / tuple_size_)) {
  for (const auto [length, of_x, of_indices] : picking.axes) {
    x_strides_.push_back(of_x == Picking::kNone ? 0 : x.strides()[of_x]);
    tuple_strides_.push_back(
        of_indices == Picking::kNone ? 0 : index_strides_[of_indices] / tuple_size_);
  }
}

template <typename Index>
absl::Status Lookup::ResolveAs(const Index* indices, int64_t count, int64_t* offsets) const {
  const int64_t* const lengths = x_.shape().data() + first_indexed_;
  const int64_t* const strides = x_.strides().data() + first_indexed_;
  for (int64_t tuple = 0; tuple < count; ++tuple) {
    int64_t offset = 0;
    for (int i = 0; i < tuple_size_; ++i) {
      const int64_t index = *indices++;
      if (index < -lengths[i] || index >= lengths[i]) {
        return Invalid("index ", index, " is out of range for axis ", first_indexed_ + i, " of ",
                       ToString(x_.shape()));
      }
      offset += (index < 0 ? index + lengths[i] : index) * strides[i];
    }
    offsets[tuple] = offset;
  }
  return absl::OkStatus();
}

// The grid's cells follow one another in row-major order, and hold whole tuples.
absl::Status Lookup::Resolve(int64_t piece, const std::byte* indices, std::byte* shared,
                             std::byte* scratch) const {
  const Cell cell = grid_[piece];
  const int64_t first =
      std::inner_product(cell.begin.begin(), cell.begin.end(), index_strides_.begin(), int64_t{0});
  int64_t* const offsets = As<int64_t>(shared + offsets_) + first / tuple_size_;
  const std::byte* const values = indices_.Read(indices, cell, scratch);
  const int64_t count = cell.count() / tuple_size_;
  if (index_type_ == DType::kInt8) return ResolveAs(As<int8_t>(values), count, offsets);
  if (index_type_ == DType::kUInt8) return ResolveAs(As<uint8_t>(values), count, offsets);
  return index_type_ == DType::kInt32 ? ResolveAs(As<int32_t>(values), count, offsets)
                                      : ResolveAs(As<int64_t>(values), count, offsets);
}

void Lookup::ForEachRun(const Cell& cell, const std::byte* shared,
                        absl::FunctionRef<void(const Run&)> visit) const {
  // Runs follow the cell's last axis that is longer than 1, along which tuples are 0 or 1 apart.
  int64_t inner = std::ssize(cell.size) - 1;
  while (inner >= 0 && cell.size[inner] == 1 &&
         tuple_strides_[std::max<int64_t>(inner - 1, 0)] <= 1)
    --inner;
  const int64_t length = inner < 0 ? 1 : cell.size[inner];
  const bool is_one_tuple = length == 1 || tuple_strides_[inner] == 0;
  Dims index = cell.begin;
  for (int64_t first = 0, count = cell.count(); first < count; first += length) {
    const auto along = [&](const Dims& strides) {
      return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    };
    const int64_t* const offsets = As<int64_t>(shared + offsets_) + along(tuple_strides_);
    visit({first, length, x_.offset() + along(x_strides_) + (is_one_tuple ? *offsets : 0),
           length == 1 ? 1 : x_strides_[inner], is_one_tuple ? nullptr : offsets});
    for (int64_t axis = inner - 1; axis >= 0; --axis) {
      if (++index[axis] < cell.begin[axis] + cell.size[axis]) break;
      index[axis] = cell.begin[axis];
    }
  }
}

}  // namespace tilewire
