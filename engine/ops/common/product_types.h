// Which element types multiply, into what, and on which kernel.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

struct NamedSpec {
  const char* name;
  const TensorSpec& spec;
};

struct ProductTypes {
  DType sums;
  DType result;  // The result's type, unless a stage changes it.
};

// Checks both operands. Only the right one may be a block format.
absl::StatusOr<ProductTypes> ResolveProductTypes(const NamedSpec& left, const NamedSpec& right);

// The kernel for `rows` rows against the right operand.
const GemmKernel& ChooseKernel(const GemmKernels& kernels, DType sums, const TensorSpec& right,
                               int64_t rows, Math math);

}  // namespace tilewire
