// The C++ client. This is the one header that a program needs.
//
//   auto client = tilewire::Client::Connect("127.0.0.1:50051");
//   auto weights = client->Put(w);
//   auto y = client->MatMul(x, *weights, {.bias = b, .activation = tilewire::Activation::kRelu});
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/future.h"
#include "tilewire/client/graph.h"
#include "tilewire/client/info.h"
#include "tilewire/client/model.h"
#include "tilewire/client/operation.h"
#include "tilewire/client/options.h"
#include "tilewire/client/program.h"
#include "tilewire/client/requantize.h"
#include "tilewire/client/tensor.h"
#include "tilewire/client/tensor_view.h"

namespace tilewire {

// Chooses a replica and a transport for each call, and retries what fails in passing. Copies share
// the connections, and any number of threads may use one.
class Client {
 public:
  struct Quantized {
    Tensor values;
    Quantization quantization;
  };

  // `addresses` is HOST:PORT or unix:PATH, or several with commas between them. Each address of a
  // host name is a replica. Only the arguments are checked here: the first call connects.
  static absl::StatusOr<Client> Connect(std::string_view addresses, ClientOptions options = {});

  // a @ b, with the shapes and broadcasting of numpy.matmul.
  absl::StatusOr<Tensor> MatMul(TensorView a, TensorView b, ProductOptions options = {}) const {
    return Execute(Operation::MatMul(std::move(a), std::move(b), std::move(options)));
  }

  // x is [batch, channels, ...spatial] and w is [output channels, channels / groups, ...kernel].
  absl::StatusOr<Tensor> Conv(TensorView x, TensorView w, Convolution convolution = {},
                              ProductOptions options = {}) const {
    return Execute(
        Operation::Conv(std::move(x), std::move(w), std::move(convolution), std::move(options)));
  }

  // Cuts the last two axes into tiles.
  absl::StatusOr<Tensor> Pack(TensorView x, Tiling tiling, Scalar pad_value = int64_t{0},
                              ResultOptions options = {}) const {
    return Execute(Operation::Pack(std::move(x), std::move(tiling), pad_value, std::move(options)));
  }

  // Joins tiles into a tensor of `shape`. Only the tiling's transposes count; x has the sizes.
  absl::StatusOr<Tensor> Unpack(TensorView x, Dims shape, Tiling tiling = {},
                                ResultOptions options = {}) const {
    return Execute(
        Operation::Unpack(std::move(x), std::move(shape), std::move(tiling), std::move(options)));
  }

  // Writes out the elements of a view.
  absl::StatusOr<Tensor> Materialize(TensorView x, ResultOptions options = {}) const {
    return Execute(Operation::Materialize(std::move(x), std::move(options)));
  }

  // Floats to integers, with the scales and zero points that were used.
  absl::StatusOr<Quantized> Quantize(TensorView x, QuantizeTarget target = {},
                                     ResultOptions options = {}) const;

  // Integers, or a block format without a quantization, to floats.
  absl::StatusOr<Tensor> Dequantize(TensorView x, Quantization quantization = {},
                                    DType dtype = DType::kFloat32,
                                    ResultOptions options = {}) const {
    return Execute(
        Operation::Dequantize(std::move(x), std::move(quantization), dtype, std::move(options)));
  }

  // The options' output pipeline on int32 sums.
  absl::StatusOr<Tensor> Requantize(TensorView sums, ProductOptions options) const {
    return Execute(Operation::Requantize(std::move(sums), std::move(options)));
  }

  absl::StatusOr<Tensor> Execute(const Operation& operation) const;
  Future<Tensor> Start(Operation operation) const;
  // Sends the operands' dtypes and layouts, but not their elements.
  absl::StatusOr<CallPlan> Explain(const Operation& operation) const;

  // Makes the view's elements resident. A large upload is skipped where the server has them.
  absl::StatusOr<Resident> Put(const TensorView& tensor, const CallOptions& options = {}) const;
  // A tensor that is resident already. It has no snapshot, so it lasts only while a replica keeps
  // it.
  absl::StatusOr<Resident> LookUp(const std::string& handle, const CallOptions& options = {}) const;
  absl::StatusOr<Tensor> Get(const Resident& tensor, const ResultOptions& options = {}) const;
  // What any replica in reach holds, in the order of the handles.
  absl::StatusOr<std::vector<TensorInfo>> ListTensors(const CallOptions& options = {}) const;
  // Drops a tensor or a program from every replica in reach, and says whether any held it. The
  // first form also drops the snapshot, so that the tensor does not come back.
  absl::StatusOr<bool> Delete(const Resident& tensor, const CallOptions& options = {}) const;
  absl::StatusOr<bool> Delete(const std::string& handle, const CallOptions& options = {}) const;

  // Checks the graph and uploads its constants.
  absl::StatusOr<Program> Load(const GraphBuilder& graph, const NamedTensors& outputs,
                               const CallOptions& options = {}) const;
  // The same for a file from Program::Save or from the Python client. The file stays mapped, and
  // its weights serve as snapshots until someone writes to it.
  absl::StatusOr<Program> LoadFile(const std::string& path, const CallOptions& options = {}) const;

  // The programs that any replica in reach holds, in the order of their handles.
  absl::StatusOr<std::vector<ProgramInfo>> ListPrograms(const CallOptions& options = {}) const;

  // The models that one replica serves, in the order of their names and versions.
  absl::StatusOr<std::vector<ModelInfo>> ListModels(const CallOptions& options = {}) const;
  // Makes no call. Version 0 stands for the highest that is ready.
  ServedModel Model(std::string name, int64_t version = 0) const {
    return {session_, std::move(name), version};
  }

  // An uninitialized tensor that a server on this host reads and writes in place, as it does any
  // part of it. For other servers it is an ordinary tensor.
  absl::StatusOr<Tensor> AllocateShared(DType dtype, DimSpan shape,
                                        const ResultLayout& layout = RowMajorLayout{}) const;

  // These two ask one replica. The standard gRPC health check is OK only for SERVING.
  absl::StatusOr<ServerInfo> GetInfo(const CallOptions& options = {}) const;
  absl::Status CheckHealth(const std::string& service = "", const CallOptions& options = {}) const;

 private:
  explicit Client(std::shared_ptr<internal::Session> session) : session_(std::move(session)) {}

  std::shared_ptr<internal::Session> session_;
};

}  // namespace tilewire
