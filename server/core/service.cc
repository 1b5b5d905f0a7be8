// Sends each request to the code that answers it.
#include "tilewire/server/core/service.h"

#include <exception>
#include <new>
#include <system_error>
#include <type_traits>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/core/computation.h"
#include "tilewire/server/core/exchange.h"
#include "tilewire/server/core/store_calls.h"

namespace tilewire::server {
namespace {

using Request = v1::ExecuteRequest;

template <typename OpRequest, typename OpResponse>
absl::Status ServeOp(const OpRequest& request, OpResponse* response, Call& call,
                     Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(Task task, MakeOpTask(request));
  task.identity = exchange.request_cost().outline;
  Computation computation(call, exchange, std::move(task));
  return computation.Serve([&] {
    computation.outputs().Deliver(0, *response->mutable_result());
    if constexpr (std::is_same_v<OpRequest, v1::QuantizeRequest>) {
      const auto& results = computation.plan_info().results;
      const absl::Span<std::byte* const> storage = computation.outputs().storage();
      v1::Quantization& used = *response->mutable_quantization();
      ReadNumbers(results[1], storage[1], *used.mutable_scales());
      ReadNumbers(results[2], storage[2], *used.mutable_zero_points());
      if (request.quantization().has_axis()) used.set_axis(request.quantization().axis());
    }
  });
}

absl::Status Run(Call& call, Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(Task task, MakeRunTask(exchange.request().run(), call));
  Computation computation(call, exchange, std::move(task));
  return computation.Serve([&] {
    v1::RunResponse& response = *exchange.response().mutable_run();
    const std::vector<Output>& outputs = computation.task().graph->outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      computation.outputs().Deliver(i, (*response.mutable_outputs())[outputs[i].name]);
    }
    response.set_handle(computation.kept_program());
  });
}

absl::StatusOr<Task> MakeTask(const v1::ExplainRequest& request, Call& call) {
  switch (request.call_case()) {
    case v1::ExplainRequest::kMatmul:
      return MakeOpTask(request.matmul());
    case v1::ExplainRequest::kConv:
      return MakeOpTask(request.conv());
    case v1::ExplainRequest::kPack:
      return MakeOpTask(request.pack());
    case v1::ExplainRequest::kUnpack:
      return MakeOpTask(request.unpack());
    case v1::ExplainRequest::kMaterialize:
      return MakeOpTask(request.materialize());
    case v1::ExplainRequest::kQuantize:
      return MakeOpTask(request.quantize());
    case v1::ExplainRequest::kDequantize:
      return MakeOpTask(request.dequantize());
    case v1::ExplainRequest::kRequantize:
      return MakeOpTask(request.requantize());
    case v1::ExplainRequest::kRun:
      return MakeRunTask(request.run(), call);
    case v1::ExplainRequest::CALL_NOT_SET:
      break;
  }
  return Invalid("explain: the request holds no call that this server knows");
}

absl::Status Explain(Call& call, Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(Task task, MakeTask(exchange.request().explain(), call));
  return Computation(call, exchange, std::move(task))
      .Explain(*exchange.response().mutable_explain());
}

absl::Status GetInfo(Call& call, Exchange& exchange) {
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  const Resources& resources = call.resources;
  v1::GetInfoResponse& response = *exchange.response().mutable_get_info();
  response.set_version(Version());
  response.set_isa(Name(resources.cpu.isa));
  for (const Isa isa : SupportedIsas()) response.add_supported_isas(Name(isa));
  response.set_threads(resources.cpu.threads);
  for (const auto& [flag, value] : resources.limits.ByFlag()) {
    (*response.mutable_limits())[flag] = value;
  }
  response.set_store_bytes(resources.store.BytesOf(call.caller.tenant));
  response.set_shared_memory_socket(resources.shared_memory_socket);
  return exchange.Finish();
}

absl::Status Dispatch(Call& call, Exchange& exchange) {
  const Request& request = exchange.request();
  v1::ExecuteResponse& response = exchange.response();
  switch (request.part_case()) {
    case Request::kMatmul:
      return ServeOp(request.matmul(), response.mutable_matmul(), call, exchange);
    case Request::kConv:
      return ServeOp(request.conv(), response.mutable_conv(), call, exchange);
    case Request::kPack:
      return ServeOp(request.pack(), response.mutable_pack(), call, exchange);
    case Request::kUnpack:
      return ServeOp(request.unpack(), response.mutable_unpack(), call, exchange);
    case Request::kMaterialize:
      return ServeOp(request.materialize(), response.mutable_materialize(), call, exchange);
    case Request::kQuantize:
      return ServeOp(request.quantize(), response.mutable_quantize(), call, exchange);
    case Request::kDequantize:
      return ServeOp(request.dequantize(), response.mutable_dequantize(), call, exchange);
    case Request::kRequantize:
      return ServeOp(request.requantize(), response.mutable_requantize(), call, exchange);
    case Request::kRun:
      return Run(call, exchange);
    case Request::kLoadProgram:
      return LoadProgram(call, exchange);
    case Request::kExplain:
      return Explain(call, exchange);
    case Request::kPutTensor:
      return PutTensor(call, exchange);
    case Request::kGetTensor:
      return GetTensor(call, exchange);
    case Request::kListTensors:
      return ListTensors(call, exchange);
    case Request::kDeleteTensor:
      return DeleteTensor(call, exchange);
    case Request::kGetInfo:
      return GetInfo(call, exchange);
    case Request::kChunk:
    case Request::PART_NOT_SET:
      break;
  }
  return Error(Reason::kInternal, "the exchange holds no call");
}

// The standard library throws when it gets no memory or no thread. That fails this call alone.
absl::Status Guarded(absl::FunctionRef<absl::Status()> serve) {
  try {
    return serve();
  } catch (const std::bad_alloc&) {
    return Error(Reason::kAllocationFailed, "the system is out of memory, within --memory-limit");
  } catch (const std::system_error& error) {
    return Error(Reason::kAllocationFailed, "the system is out of resources: ", error.what());
  }
}

}  // namespace

absl::StatusOr<wire::Payload> ServeUnary(Call& call, wire::Payload request) {
  UnaryExchange exchange(call);
  TW_RETURN_IF_ERROR(Guarded([&]() -> absl::Status {
    TW_RETURN_IF_ERROR(exchange.Open(std::move(request)));
    return Dispatch(call, exchange);
  }));
  return exchange.TakeReply();
}

absl::Status ServeStream(Call& call, MessageStream& stream) {
  return Guarded([&]() -> absl::Status {
    StreamExchange exchange(call, stream);
    TW_RETURN_IF_ERROR(exchange.Open());
    return Dispatch(call, exchange);
  });
}

}  // namespace tilewire::server
