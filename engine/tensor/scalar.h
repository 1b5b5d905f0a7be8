// One number of any dtype, such as the value that padding holds.
#pragma once

#include <cstdint>
#include <variant>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

using Scalar = std::variant<int64_t, uint64_t, double>;

// The bits of `value` as an element of `dtype`, in the low bytes. Floats round to nearest even; a
// value that an integer type cannot hold exactly is an error.
absl::StatusOr<uint64_t> EncodeScalar(const Scalar& value, DType dtype);

// Returns the element at `element`, which need not be aligned. It takes no block formats.
Scalar DecodeScalar(const void* element, DType dtype);

double ToDouble(const Scalar& value);

}  // namespace tilewire
