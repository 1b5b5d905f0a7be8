// Checks, allocates and copies tensors in memory.
#include "tilewire/client/tensor.h"

#include <algorithm>

#include "tilewire/client/internal/copy.h"
#include "tilewire/client/internal/mapping.h"
#include "tilewire/engine/tensor/blocks.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// How far element [0, ..., 0] lies from the lowest one. Beyond kMaxElements, View refuses it.
int64_t OffsetOfFirst(DimSpan shape, DimSpan strides) {
  if (strides.size() != shape.size() || ElementCount(shape) == 0) return 0;
  constexpr int64_t kTooFar = kMaxElements + 1;
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t backwards = -std::clamp<int64_t>(strides[axis], -kTooFar, 0);
    offset += std::min(SaturatingProduct(shape[axis] - 1, backwards), kTooFar);
  }
  return offset;
}

absl::StatusOr<TensorSpec> StridedSpec(DType dtype, DimSpan shape, DimSpan strides) {
  TW_RETURN_IF_ERROR(CheckShape(shape));
  TensorSpec spec{dtype};
  TW_ASSIGN_OR_RETURN(spec.view, View::Strided(shape, strides, OffsetOfFirst(shape, strides)));
  TW_RETURN_IF_ERROR(CheckSpec(spec));
  return spec;
}

void ReadRow(const Tensor& matrix, int64_t row, std::span<float> out) {
  const int64_t size = SizeOf(matrix.dtype());
  const auto* element = static_cast<std::byte*>(matrix.data()) + row * matrix.strides()[0] * size;
  for (int64_t column = 0; column < std::ssize(out); ++column) {
    const Scalar value =
        DecodeScalar(element + column * matrix.strides()[1] * size, matrix.dtype());
    out[column] = static_cast<float>(ToDouble(value));
  }
}

}  // namespace

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, DimSpan shape, const ResultLayout& layout) {
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(dtype, shape, layout));
  TW_ASSIGN_OR_RETURN(internal::Block block, internal::AllocateBlock(result.bytes));
  return Tensor(dtype, shape, layout, block.bytes, std::move(block.owner));
}

Tensor::Tensor(DType dtype, DimSpan shape, const ResultLayout& layout, std::span<std::byte> storage,
               std::shared_ptr<const void> owner)
    : storage_(storage), owner_(std::move(owner)) {
  absl::StatusOr<ResultSpec> result = LayOut(dtype, shape, layout);
  if (!result.ok()) {
    Fail(result.status());
  } else if (result->bytes != std::ssize(storage)) {
    Fail(Invalid(Name(dtype), " ", ToString(shape), " takes ", result->bytes, " bytes but has ",
                 storage.size()));
  } else {
    spec_ = std::move(result->tensor);
    if (const auto* tiling = std::get_if<Tiling>(&layout)) tiling_ = *tiling;
  }
}

Tensor::Tensor(DType dtype, const void* first, DimSpan shape, DimSpan strides, bool writable,
               std::shared_ptr<const void> owner)
    : owner_(std::move(owner)), writable_(writable) {
  absl::StatusOr<TensorSpec> spec = StridedSpec(dtype, shape, strides);
  if (!spec.ok()) {
    Fail(spec.status());
  } else if (first == nullptr && spec->view.size() > 0) {
    Fail(Invalid("the pointer to ", Name(dtype), " ", ToString(shape), " is null"));
  } else {
    spec_ = *std::move(spec);
    // writable_ remembers the const that this drops.
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(first));
    storage_ = {bytes - BytesOf(dtype, spec_.view.offset()),
                static_cast<size_t>(StorageBytes(spec_))};
  }
}

void Tensor::Fail(absl::Status status) {
  status_ = std::move(status);
  spec_.view = View({0});
  storage_ = {};
}

absl::StatusOr<Tensor> Tensor::Copy() const {
  TW_RETURN_IF_ERROR(status_);
  if (tiling_) return Invalid("a tiled tensor has no strides to copy by; materialize it");
  if (IsBlockFormat(dtype()) && !HasBlocksInRows(spec_.view)) {
    return Invalid("a ", Name(dtype()), " tensor is stored as [N, K], not as its transpose");
  }
  TW_ASSIGN_OR_RETURN(Tensor copy, Allocate(dtype(), shape()));
  internal::CopyElements(*this, copy);
  return copy;
}

Tensor Tensor::AsTiled(DimSpan shape, const Tiling& tiling) const {
  if (!status_.ok()) return *this;
  Tensor tiled(dtype(), shape, tiling, storage_, owner_);
  tiled.writable_ = writable_;
  if (!is_row_major()) tiled.Fail(Invalid("the tiles are not row-major"));
  return tiled;
}

absl::StatusOr<Tensor> QuantizeWeights(const Tensor& weights, DType format) {
  TW_RETURN_IF_ERROR(Annotate(weights.status(), "weights"));
  if (!IsBlockFormat(format) || IsKQuant(format)) {
    return Invalid("format is ", Name(format), ", not q8_0 or q4_0",
                   IsKQuant(format) ? "; K-quants can be read, but not made" : "");
  }
  const Dims& shape = weights.shape();
  if (!IsFloat(weights.dtype()) || shape.size() != 2 || weights.tiling()) {
    return Invalid("weights is ", Name(weights.dtype()), " ", ToString(shape),
                   ", not a plain matrix of floats");
  }
  if (shape[1] % kBlockValues != 0) {
    return Invalid("weights is ", ToString(shape), ", and its depth ", shape[1],
                   " is no multiple of ", kBlockValues);
  }
  TW_ASSIGN_OR_RETURN(Tensor blocks, Tensor::Allocate(format, shape));
  if (const std::span<const float> values = weights.values<float>(); !values.empty()) {
    QuantizeBlocks(format, values.data(), std::ssize(values), blocks.storage().data());
  } else if (weights.size() > 0) {
    std::vector<float> row(shape[1]);
    for (int64_t i = 0; i < shape[0]; ++i) {
      ReadRow(weights, i, row);
      QuantizeBlocks(format, row.data(), shape[1],
                     &blocks.storage()[BytesOf(format, i * shape[1])]);
    }
  }
  return blocks;
}

}  // namespace tilewire
