// Writes operands and options into messages, for single calls and for the nodes of a graph alike.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/client/internal/resident_state.h"
#include "tilewire/client/options.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/v1/program.pb.h"
#include "tilewire/wire/options.h"

namespace tilewire::internal {

// Decides how each kind of operand travels. A message's steps are written for it.
class Binder {
 public:
  // Errors start with `name`.
  absl::Status Bind(absl::string_view name, const TensorView& view, v1::Tensor* message);

 protected:
  ~Binder() = default;

 private:
  absl::Status Dispatch(const TensorView& view, v1::Tensor* message);

  virtual absl::Status BindMemory(const Tensor& tensor, v1::Tensor* message) = 0;
  virtual absl::Status BindResident(const ResidentPtr& resident, v1::Tensor* message) = 0;
  virtual absl::Status BindSymbol(const Symbol& symbol, v1::Tensor* message) = 0;
};

using Describer = std::function<absl::Status(Binder& binder, v1::Node& node)>;

struct OperationState {
  const char* name;
  int64_t result_bytes;  // A guess, good enough to choose a transport.
  ResultOptions result;
  Describer describe;
};

// A tensor in memory after as many of the steps as leave it strided, which are removed from
// `steps`. What they slice away then need not travel.
absl::StatusOr<Tensor> FoldSteps(const Tensor& tensor, absl::Span<const ViewStep>& steps);

// The layout that reads the tensor from its storage().
ResultLayout LayoutOf(const Tensor& tensor);

// Sets the dtype and that layout.
void DescribeElements(const Tensor& tensor, v1::Tensor* message);

// Spells out the options' output pipeline, for an op with these operands.
absl::Status DescribeStages(std::initializer_list<const TensorView*> operands,
                            const ProductOptions& options, Binder& binder,
                            wire::StageMessages* out);

// These two move long lists into tensors, which no limit on a request's header touches.
absl::Status DescribeZeroPoints(const ProductOptions& options, Binder& binder,
                                v1::MatMulRequest& out);
absl::Status DescribeQuantization(const Quantization& quantization, Binder& binder,
                                  v1::Quantization& out);

// For ops that have no zero points to subtract.
absl::Status RefuseZeroPoints(const ProductOptions& options);

// The fields that ConvRequest and ConvTranspose share.
template <typename Message>
absl::Status DescribeConvolution(const TensorView& x, const TensorView& w,
                                 const Convolution& convolution, const ProductOptions& options,
                                 Binder& binder, Message& message) {
  TW_RETURN_IF_ERROR(binder.Bind("x", x, message.mutable_x()));
  TW_RETURN_IF_ERROR(binder.Bind("w", w, message.mutable_w()));
  *message.mutable_window() = wire::ToProto(
      Window{convolution.strides, convolution.dilations, convolution.pads, convolution.auto_pad});
  message.set_groups(convolution.groups);
  message.set_channels_last(convolution.channels_last);
  if (options.math) message.set_math(wire::ToProto(*options.math));
  return DescribeStages({&x, &w}, options, binder, message.mutable_stages());
}

}  // namespace tilewire::internal
