// One op with its operands and options, which a client can run, start or explain.
#pragma once

#include <memory>
#include <utility>

#include "tilewire/client/options.h"
#include "tilewire/client/tensor_view.h"

namespace tilewire {
namespace internal {
struct OperationState;
}  // namespace internal

// Nothing is checked or read until the operation is used. Client's methods of the same names
// describe each op.
class Operation {
 public:
  static Operation MatMul(TensorView a, TensorView b, ProductOptions options = {});
  static Operation Conv(TensorView x, TensorView w, Convolution convolution = {},
                        ProductOptions options = {});
  static Operation Pack(TensorView x, Tiling tiling, Scalar pad_value = int64_t{0},
                        ResultOptions options = {});
  static Operation Unpack(TensorView x, Dims shape, Tiling tiling = {}, ResultOptions options = {});
  static Operation Materialize(TensorView x, ResultOptions options = {});
  static Operation Quantize(TensorView x, QuantizeTarget target = {}, ResultOptions options = {});
  static Operation Dequantize(TensorView x, Quantization quantization = {},
                              DType dtype = DType::kFloat32, ResultOptions options = {});
  static Operation Requantize(TensorView sums, ProductOptions options);

  const internal::OperationState& state() const { return *state_; }

 private:
  explicit Operation(internal::OperationState state);

  std::shared_ptr<const internal::OperationState> state_;
};

}  // namespace tilewire
