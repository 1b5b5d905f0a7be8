#include "tilewire/engine/ops/common/product_types.h"

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status CheckFactor(const NamedSpec& factor) {
  TW_RETURN_IF_ERROR(Annotate(CheckSpec(factor.spec), factor.name));
  const DType dtype = factor.spec.dtype;
  if (IsFloat(dtype) || IsByteInteger(dtype) || IsBlockFormat(dtype)) return absl::OkStatus();
  const char* cast = dtype == DType::kBool ? "uint8 or float32"
                     : SizeOf(dtype) == 2  ? "float32, or to int8 or uint8 if its values fit"
                                           : "float64, or to int8 or uint8 if its values fit";
  return Invalid(factor.name, " is ", Name(dtype), ", which has no product; cast it to ", cast);
}

}  // namespace

absl::StatusOr<ProductTypes> ResolveProductTypes(const NamedSpec& left, const NamedSpec& right) {
  TW_RETURN_IF_ERROR(CheckFactor(left));
  TW_RETURN_IF_ERROR(CheckFactor(right));
  const DType a = left.spec.dtype;
  const DType b = right.spec.dtype;
  if (IsBlockFormat(a)) {
    return Invalid(left.name, " is ", Name(a), ", which only the weights of x @ w.T can be");
  }
  if (IsByteInteger(a) && IsByteInteger(b)) return ProductTypes{DType::kInt32, DType::kInt32};
  if (IsFloat(a) && IsFloat(b)) {
    const DType promoted = PromoteFloats(a, b);
    return ProductTypes{PromoteFloats(promoted, DType::kFloat32), promoted};
  }
  if (IsBlockFormat(b) && IsFloat(a) && a != DType::kFloat64)
    return ProductTypes{DType::kFloat32, a};
  const bool cast_left = IsBlockFormat(b) || IsFloat(b);
  return Invalid(left.name, " is ", Name(a), " but ", right.name, " is ", Name(b), "; cast ",
                 cast_left ? left.name : right.name, " to ",
                 IsBlockFormat(b) ? "float32" : Name(cast_left ? b : a));
}

const GemmKernel& ChooseKernel(const GemmKernels& kernels, DType sums, const TensorSpec& right,
                               int64_t rows, Math math) {
  const bool fast = math == Math::kFast;
  if (sums == DType::kInt32) return kernels.int8;
  if (sums == DType::kFloat64) return kernels.float64;
  if (IsBlockFormat(right.dtype)) {
    const int index = static_cast<int>(right.dtype) - static_cast<int>(DType::kQ8_0);
    return fast ? kernels.fast_blocks[index] : kernels.strict_blocks[index];
  }
  // 16-bit panels halve what is kept and what is read, at a conversion for each tile of rows.
  if (right.resident || rows <= 4 * kernels.float32.tile_rows) {
    if (right.dtype == DType::kFloat16) return kernels.float16;
    if (right.dtype == DType::kBFloat16) return kernels.bfloat16;
  }
  return kernels.float32;
}

}  // namespace tilewire
