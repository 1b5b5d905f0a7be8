// Operands, a naive product and matchers for the client's tests.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tilewire/client/client.h"
#include "tilewire/tests/support/random.h"
#include "tilewire/tests/support/tensors.h"

namespace tilewire::test {

template <typename T = float>
Tensor Make(DimSpan shape, std::vector<T> values) {
  return {std::move(values), shape};
}

// Small integers, whose sums are exact in any order.
inline Tensor Small(DimSpan shape, uint64_t seed = 0) {
  Random random(seed + ElementCount(shape));
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = static_cast<float>(random.Int(-4, 4));
  return {std::move(values), shape};
}

// In row-major order, whatever the tensor's layout.
inline std::vector<double> Values(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32 && tensor.is_row_major()) {
    return {tensor.values<float>().begin(), tensor.values<float>().end()};
  }
  return Load(tensor.spec(), tensor.storage().data()).Values();
}
inline std::vector<double> Values(const absl::StatusOr<Tensor>& result) {
  return Values(Must(result));
}

inline std::vector<double> Product(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = Values(a);
  const std::vector<double> right = Values(b);
  const int64_t depth = b.shape()[0];
  const int64_t columns = b.shape()[1];
  std::vector<double> product(a.shape()[0] * columns);
  for (int64_t i = 0; i < std::ssize(product); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      product[i] += left[i / columns * depth + k] * right[k * columns + i % columns];
    }
  }
  return product;
}

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(Fails, code, text, "") {
  const absl::Status& status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && std::string(status.message()).find(text) != std::string::npos;
}

inline auto IsRefused(const std::string& text) {
  return Fails(absl::StatusCode::kInvalidArgument, text);
}

}  // namespace tilewire::test
