// Sends each request to the code that answers it.
#include "tilewire/server/service/service.h"

#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/service/compute_calls.h"
#include "tilewire/server/service/exchange.h"
#include "tilewire/server/service/list_calls.h"
#include "tilewire/server/service/store_calls.h"

namespace tilewire::server {
namespace {

using Request = v1::ExecuteRequest;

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
  switch (exchange.request().part_case()) {
    case Request::kMatmul:
    case Request::kConv:
    case Request::kPack:
    case Request::kUnpack:
    case Request::kMaterialize:
    case Request::kQuantize:
    case Request::kDequantize:
    case Request::kRequantize:
    case Request::kRun:
      return Compute(call, exchange);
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
    case Request::kListModels:
      return ListModels(call, exchange);
    case Request::kListPrograms:
      return ListPrograms(call, exchange);
    case Request::kChunk:
    case Request::PART_NOT_SET:
      break;
  }
  return Error(Reason::kInternal, "the exchange holds no call");
}

}  // namespace

absl::StatusOr<wire::Payload> ServeUnary(Call& call, wire::Payload request) {
  UnaryExchange exchange(call);
  TW_RETURN_IF_ERROR(exchange.Open(std::move(request)));
  TW_RETURN_IF_ERROR(Dispatch(call, exchange));
  return exchange.TakeReply();
}

absl::Status ServeStream(Call& call, MessageStream& stream) {
  StreamExchange exchange(call, stream);
  TW_RETURN_IF_ERROR(exchange.Open());
  return Dispatch(call, exchange);
}

}  // namespace tilewire::server
