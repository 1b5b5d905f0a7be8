#include "tilewire/server/service/list_calls.h"

#include <algorithm>
#include <set>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/models/model.h"
#include "tilewire/server/service/programs.h"
#include "tilewire/wire/options.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

constexpr int kLargestPage = 1000;

// Sets the response's token for the next page, and calls `add` with each entry of this one.
template <typename ListRequest, typename ListResponse>
absl::Status ListPage(Store::Kind kind, const ListRequest& request, ListResponse& response,
                      const Call& call, absl::FunctionRef<void(const Resident&)> add) {
  const char* method = Name(call.record.method);
  if (request.page_size() < 0) return Invalid(method, ": page_size is ", request.page_size());
  if (!request.page_token().empty() && !CheckHandle(request.page_token()).ok()) {
    return Invalid(method, ": page_token is not one that this service returned");
  }
  const auto page_size = static_cast<size_t>(
      request.page_size() == 0 ? kLargestPage : std::min(request.page_size(), kLargestPage));
  auto page =
      call.resources.store.List(call.caller.tenant, kind, request.page_token(), page_size + 1);
  if (page.size() > page_size) {
    page.pop_back();
    response.set_next_page_token(page.back()->content().handle);
  }
  for (const auto& resident : page) add(*resident);
  return absl::OkStatus();
}

void DescribeProgram(const Resident& entry, const Call& call, v1::ProgramInfo& info) {
  const LoadedProgram& loaded = *entry.content().program;
  std::set<std::shared_ptr<const Resident>> weights;
  for (const Source& constant : loaded.constants()) {
    weights.insert(call.resources.store.Peek(call.caller.tenant, constant.tensor->handle()));
  }
  weights.erase(nullptr);
  info.set_handle(entry.content().handle);
  info.set_nodes(loaded.message.nodes_size());
  info.set_bytes(entry.content().bytes);
  info.set_packed_bytes(entry.packed_bytes());
  for (const auto& weight : weights) {
    info.set_bytes(info.bytes() + weight->content().bytes);
    info.set_packed_bytes(info.packed_bytes() + weight->packed_bytes());
  }
  info.set_idle_seconds(Seconds(Clock::now() - entry.last_use()));
}

void Declare(const NamedDeclaration& tensor, v1::Input& message) {
  message.set_name(tensor.name);
  message.set_dtype(wire::ToProto(tensor.dtype));
  wire::Assign(tensor.shape, message.mutable_shape());
  wire::Assign(tensor.axis_names, message.mutable_axis_names());
}

void DescribeModel(const CatalogEntry& entry, v1::ModelInfo& info) {
  info.set_name(entry.id().name);
  info.set_version(entry.id().version);
  info.set_state(
      static_cast<v1::ModelState>(v1::MODEL_STATE_LOADING + static_cast<int>(entry.state())));
  info.set_error(entry.error);
  if (entry.model == nullptr) return;
  for (const NamedDeclaration& input : entry.model->inputs) Declare(input, *info.add_inputs());
  for (const NamedDeclaration& output : entry.model->outputs) Declare(output, *info.add_outputs());
  info.set_math(wire::ToProto(entry.model->math));
  info.set_bytes(entry.model->bytes());
}

}  // namespace

void DescribeResident(const Resident& tensor, v1::TensorInfo& info) {
  const Content& content = tensor.content();
  info.set_handle(content.handle);
  info.set_dtype(wire::ToProto(content.dtype));
  wire::Assign(content.shape, info.mutable_shape());
  info.set_bytes(content.bytes);
  info.set_packed_bytes(tensor.packed_bytes());
}

absl::Status ListTensors(Call& call, Exchange& exchange) {
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  v1::ListTensorsResponse& response = *exchange.response().mutable_list_tensors();
  TW_RETURN_IF_ERROR(
      ListPage(Store::Kind::kTensor, exchange.request().list_tensors(), response, call,
               [&](const Resident& tensor) { DescribeResident(tensor, *response.add_tensors()); }));
  return exchange.Finish();
}

absl::Status ListPrograms(Call& call, Exchange& exchange) {
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  v1::ListProgramsResponse& response = *exchange.response().mutable_list_programs();
  TW_RETURN_IF_ERROR(ListPage(
      Store::Kind::kProgram, exchange.request().list_programs(), response, call,
      [&](const Resident& entry) { DescribeProgram(entry, call, *response.add_programs()); }));
  return exchange.Finish();
}

absl::Status ListModels(Call& call, Exchange& exchange) {
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  v1::ListModelsResponse& response = *exchange.response().mutable_list_models();
  for (const CatalogEntry& entry : call.resources.models.List()) {
    DescribeModel(entry, *response.add_models());
  }
  return exchange.Finish();
}

}  // namespace tilewire::server
