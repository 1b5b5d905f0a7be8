// Each call acts on its own tenant's part of this replica's store.
#include "tilewire/server/core/store_calls.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/core/computation.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

constexpr int kLargestPage = 1000;

void Describe(const Resident& resident, v1::TensorInfo& info) {
  const Content& content = resident.content();
  info.set_handle(content.handle);
  info.set_dtype(wire::ToProto(content.dtype));
  wire::Assign(content.shape, info.mutable_shape());
  info.set_bytes(content.bytes);
  info.set_packed_bytes(resident.packed_bytes());
}

// Reserves what the inputs need and `extra_bytes`, which it returns, and receives the inputs.
absl::StatusOr<Reservation> Admit(Inputs& inputs, int64_t extra_bytes, Call& call,
                                  Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(Reservation memory,
                      call.Reserve(SaturatingSum(inputs.BytesToReserve(), extra_bytes),
                                   exchange.request_cost().total() + inputs.ResidentBytes(),
                                   exchange.held_bytes()));
  TW_RETURN_IF_ERROR(inputs.Receive(memory));
  return memory;
}

// Another layout or place makes it a call of Materialize.
absl::Status GetLaidOut(const v1::GetTensorRequest& request, Call& call, Exchange& exchange) {
  v1::MaterializeRequest materialize;
  materialize.mutable_x()->set_handle(request.handle());
  *materialize.mutable_result() = request.result();
  TW_ASSIGN_OR_RETURN(Task task, MakeOpTask(materialize));
  Computation computation(call, exchange, std::move(task));
  TW_RETURN_IF_ERROR(computation.Compute([&] {
    computation.outputs().Deliver(0, *exchange.response().mutable_get_tensor()->mutable_result());
  }));
  return exchange.Finish();
}

// Plans the program, if nothing about its shapes is left for a run to say.
absl::Status CheckShapes(const v1::Program& program, const Translation& translation, Call& call,
                         Exchange& exchange) {
  std::vector<TensorSpec> specs;
  for (const v1::Input& input : program.inputs()) {
    const Dims shape = wire::ToDims(input.shape());
    if (std::ranges::count(shape, -1) > 0) return absl::OkStatus();
    TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(input.dtype()));
    const std::string& label = translation.sources[specs.size()].label;
    TW_RETURN_IF_ERROR(Annotate(CheckShape(shape), label));
    specs.push_back({dtype, View(shape)});
    TW_RETURN_IF_ERROR(Annotate(CheckSpec(specs.back()), label));
  }
  Inputs constants(call, exchange);
  const absl::Status bound = constants.Bind(std::span(translation.sources).subspan(specs.size()),
                                            Inputs::Purpose::kExplain);
  // Weights may be uploaded after the program that uses them.
  if (!bound.ok()) return absl::IsNotFound(bound) ? absl::OkStatus() : bound;
  specs.insert(specs.end(), constants.specs().begin(), constants.specs().end());
  return Plan::Make(translation.graph, specs, {}, call.resources.cpu).status();
}

}  // namespace

absl::Status PutTensor(Call& call, Exchange& exchange) {
  const std::array sources = {
      Source{"put_tensor: tensor", &exchange.request().put_tensor().tensor()}};
  Inputs inputs(call, exchange);
  TW_RETURN_IF_ERROR(inputs.Bind(sources, Inputs::Purpose::kStore));
  TW_RETURN_IF_ERROR(Admit(inputs, 0, call, exchange).status());
  const Input& input = inputs.all().front();
  TW_RETURN_IF_ERROR(input.stored);
  Describe(*input.resident, *exchange.response().mutable_put_tensor()->mutable_tensor());
  return exchange.Finish();
}

absl::Status GetTensor(Call& call, Exchange& exchange) {
  const v1::GetTensorRequest& request = exchange.request().get_tensor();
  TW_RETURN_IF_ERROR(Annotate(CheckHandle(request.handle()), "get_tensor"));
  const std::shared_ptr<const Resident> resident =
      call.resources.store.Find(call.caller.tenant, request.handle());
  if (resident == nullptr) return MissingHandlesError({request.handle()});
  const Content& content = resident->content();
  if (content.program != nullptr) {
    return Invalid("get_tensor: the handle is a program's, not a tensor's");
  }
  call.record.dtype = content.dtype;

  v1::GetTensorResponse& response = *exchange.response().mutable_get_tensor();
  Describe(*resident, *response.mutable_tensor());
  if (!request.info_only() && request.result().ByteSizeLong() > 0) {
    return GetLaidOut(request, call, exchange);
  }
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  if (!request.info_only()) {
    TW_RETURN_IF_ERROR(exchange.CheckReplySize(content.bytes, 0));
    v1::Tensor& result = *response.mutable_result();
    DescribeResult({{content.dtype, View(content.shape)}}, RowMajorLayout{}, result);
    exchange.Attach(result, {content.block.data(), static_cast<size_t>(content.bytes)}, resident);
  }
  call.record.phases.Enter(Phase::kEncode);
  return exchange.Finish();
}

absl::Status ListTensors(Call& call, Exchange& exchange) {
  const v1::ListTensorsRequest& request = exchange.request().list_tensors();
  if (request.page_size() < 0) return Invalid("list_tensors: page_size is ", request.page_size());
  if (!request.page_token().empty() && !CheckHandle(request.page_token()).ok()) {
    return Invalid("list_tensors: page_token is not one that this service returned");
  }
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  const auto page_size = static_cast<size_t>(
      request.page_size() == 0 ? kLargestPage : std::min(request.page_size(), kLargestPage));
  auto page =
      call.resources.store.ListTensors(call.caller.tenant, request.page_token(), page_size + 1);

  v1::ListTensorsResponse& response = *exchange.response().mutable_list_tensors();
  if (page.size() > page_size) {
    page.pop_back();
    response.set_next_page_token(page.back()->content().handle);
  }
  for (const auto& resident : page) Describe(*resident, *response.add_tensors());
  page.clear();
  return exchange.Finish();
}

absl::Status DeleteTensor(Call& call, Exchange& exchange) {
  const std::string& handle = exchange.request().delete_tensor().handle();
  TW_RETURN_IF_ERROR(Annotate(CheckHandle(handle), "delete_tensor"));
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  exchange.response().mutable_delete_tensor()->set_deleted(
      call.resources.store.Erase(call.caller.tenant, handle));
  return exchange.Finish();
}

absl::Status LoadProgram(Call& call, Exchange& exchange) {
  const v1::Program& program = exchange.request().load_program().program();
  TW_ASSIGN_OR_RETURN(const Translation translation,
                      TranslateProgram(program, call.resources.limits));
  Inputs constants(call, exchange);
  TW_RETURN_IF_ERROR(constants.Bind(
      std::span(translation.sources).subspan(static_cast<size_t>(program.inputs_size())),
      Inputs::Purpose::kLoad));
  TW_RETURN_IF_ERROR(CheckShapes(program, translation, call, exchange));

  TW_ASSIGN_OR_RETURN(const int64_t bytes, BytesToStoreProgram(constants, exchange.request_cost(),
                                                               call.resources.store));
  TW_ASSIGN_OR_RETURN(Reservation memory, Admit(constants, bytes, call, exchange));
  TW_ASSIGN_OR_RETURN(const Store::Insertion insertion,
                      StoreProgram(program, constants, exchange.request_cost(), memory, call));
  TW_RETURN_IF_ERROR(insertion.status);
  exchange.response().mutable_load_program()->set_handle(insertion.resident->content().handle);
  return exchange.Finish();
}

}  // namespace tilewire::server
