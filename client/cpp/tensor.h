// Tensors in this process's memory: operands that the caller owns, and results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// The dtype of a C++ number. The 16-bit floats and the block formats have no C++ type.
template <typename T>
constexpr DType DTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (sizeof(T) == 1) return kSigned ? DType::kInt8 : DType::kUInt8;
  if (sizeof(T) == 2) return kSigned ? DType::kInt16 : DType::kUInt16;
  if (sizeof(T) == 4) return kSigned ? DType::kInt32 : DType::kUInt32;
  return kSigned ? DType::kInt64 : DType::kUInt64;
}

// Elements in memory, with their type and layout. Copies share the elements.
//
// A tensor made from arguments that do not fit together is empty, and a call that is given it
// fails with its status().
class Tensor {
 public:
  // Uninitialized elements. Large blocks come from a pool, so that they cost no page faults.
  static absl::StatusOr<Tensor> Allocate(DType dtype, DimSpan shape,
                                         const ResultLayout& layout = RowMajorLayout{});

  // Takes over row-major values.
  template <typename T>
  Tensor(std::vector<T> values, DimSpan shape) {
    const auto owned = std::make_shared<std::vector<T>>(std::move(values));
    *this = Tensor(DTypeOf<T>(), shape, RowMajorLayout{}, std::as_writable_bytes(std::span(*owned)),
                   owned);
  }

  // Lays elements over `storage`, which is exactly as large as they need and which `owner`, if
  // there is one, keeps alive.
  Tensor(DType dtype, DimSpan shape, const ResultLayout& layout, std::span<std::byte> storage,
         std::shared_ptr<const void> owner = nullptr);

  const absl::Status& status() const { return status_; }
  const TensorSpec& spec() const { return spec_; }
  DType dtype() const { return spec_.dtype; }
  const Dims& shape() const { return spec_.shape(); }
  int64_t size() const { return spec_.view.size(); }
  // In elements. They mean nothing beside a tiling.
  const Dims& strides() const { return spec_.view.strides(); }
  const std::optional<Tiling>& tiling() const { return tiling_; }
  bool is_row_major() const { return !tiling_ && spec_.view.kind() == ViewKind::kContiguous; }
  bool is_writable() const { return writable_; }

  // From the lowest byte of any element to the highest.
  std::span<std::byte> storage() const { return storage_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // Element [0, ..., 0].
  void* data() const { return storage_.data() + BytesOf(dtype(), spec_.view.offset()); }

  // The elements of a row-major tensor of T, and otherwise nothing.
  template <typename T>
  std::span<T> values() const {
    if (!is_row_major() || dtype() != DTypeOf<T>()) return {};
    return {static_cast<T*>(data()), static_cast<size_t>(size())};
  }

  // A row-major copy of a tensor that has no tiling.
  absl::StatusOr<Tensor> Copy() const;

  // The matrix of `shape` that these row-major tiles hold, as Client::Pack made them.
  Tensor AsTiled(DimSpan shape, const Tiling& tiling) const;

 protected:
  Tensor(DType dtype, const void* first, DimSpan shape, DimSpan strides, bool writable,
         std::shared_ptr<const void> owner);

 private:
  void Fail(absl::Status status);

  absl::Status status_;
  TensorSpec spec_;
  std::optional<Tiling> tiling_;
  std::span<std::byte> storage_;
  std::shared_ptr<const void> owner_;
  bool writable_ = true;
};

// Wraps the caller's memory, as an operand or, unless it is const, as a call's `out`. The memory
// must outlive the calls that use it.
//
// `first` points at element [0, ..., 0]. Strides count elements and may be 0 or negative; without
// them the tensor is row-major.
class TensorRef : public Tensor {
 public:
  template <typename T>
  TensorRef(T* first, DimSpan shape, DimSpan strides = {})
      : TensorRef(DTypeOf<T>(), first, shape, strides) {}

  // For any dtype. GGUF blocks are a row-major [N, K], counted in values.
  template <typename T>
  TensorRef(DType dtype, T* first, DimSpan shape, DimSpan strides = {},
            std::shared_ptr<const void> owner = nullptr)
      : Tensor(dtype, first, shape, strides, !std::is_const_v<T>, std::move(owner)) {}
};

// Turns float weights [N, K] into DType::kQ8_0 or kQ4_0, with the bits of the gguf package. K is a
// multiple of 32. Multiply by the transpose of the result.
absl::StatusOr<Tensor> QuantizeWeights(const Tensor& weights, DType format);

}  // namespace tilewire
