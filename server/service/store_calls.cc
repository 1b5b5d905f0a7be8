// Each call acts on its own tenant's part of this replica's store.
#include "tilewire/server/service/store_calls.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/execution/computation.h"
#include "tilewire/server/service/compute_calls.h"
#include "tilewire/server/service/list_calls.h"
#include "tilewire/server/service/programs.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

// Receives the task's inputs, and returns `extra_bytes` that were reserved along with theirs.
absl::StatusOr<Reservation> Receive(Task& task, std::span<const Source> sources,
                                    int64_t extra_bytes, Call& call, Exchange& exchange) {
  const int64_t bytes = SaturatingSum(BytesToReceive(task.inputs), extra_bytes);
  TW_ASSIGN_OR_RETURN(Reservation memory, call.Reserve(bytes, task.ResidentBytes()));
  const auto fill = [&] { return FillInputs(task.inputs, sources, exchange); };
  TW_RETURN_IF_ERROR(ReceiveInputs(task.inputs, fill, memory, call));
  return memory;
}

// Plans the program, if nothing about its shapes is left for a run to say.
absl::Status CheckShapes(const Translation& translation, std::span<const Input> constants,
                         Call& call) {
  Task task = {std::make_shared<const Program>(Program{.graph = translation.graph})};
  for (const InputDeclaration& declared : translation.graph->declarations) {
    if (std::ranges::count(declared.shape, -1) > 0) return absl::OkStatus();
    const std::string& label = translation.sources[task.inputs.size()].label;
    TW_RETURN_IF_ERROR(Annotate(CheckShape(declared.shape), label));
    task.inputs.push_back({.spec = {declared.dtype, View(declared.shape)}});
    TW_RETURN_IF_ERROR(Annotate(CheckSpec(task.inputs.back().spec), label));
  }
  for (const Input& constant : constants) task.inputs.push_back({.spec = constant.spec});
  return PlanTask(task, call).status();
}

}  // namespace

absl::Status PutTensor(Call& call, Exchange& exchange) {
  const std::array sources = {
      Source{"put_tensor: tensor", &exchange.request().put_tensor().tensor()}};
  InputReader reader(call, exchange, Purpose::kStore);
  Task task;
  TW_ASSIGN_OR_RETURN(task.inputs, reader.Read(sources));
  TW_RETURN_IF_ERROR(reader.CheckNoneMissing());
  TW_RETURN_IF_ERROR(Receive(task, sources, 0, call, exchange).status());
  const Input& input = task.inputs.front();
  TW_RETURN_IF_ERROR(input.store_status);
  DescribeResident(*input.resident, *exchange.response().mutable_put_tensor()->mutable_tensor());
  return exchange.Finish();
}

absl::Status GetTensor(Call& call, Exchange& exchange) {
  const v1::GetTensorRequest& request = exchange.request().get_tensor();
  TW_RETURN_IF_ERROR(Annotate(CheckHandle(request.handle()), "get_tensor"));
  const std::shared_ptr<const Resident> resident =
      call.resources.store.Find(call.caller.tenant, request.handle());
  v1::GetTensorResponse& response = *exchange.response().mutable_get_tensor();
  if (resident == nullptr) {
    if (!request.missing_ok()) return MissingHandlesError({request.handle()});
    TW_RETURN_IF_ERROR(exchange.Receive({}));
    return exchange.Finish();
  }
  const Content& content = resident->content();
  if (content.program != nullptr) {
    return Invalid("get_tensor: the handle is a program's, not a tensor's");
  }
  call.record.dtype = content.dtype;

  DescribeResident(*resident, *response.mutable_tensor());
  if (!request.info_only() && request.result().ByteSizeLong() > 0) {
    return GetMaterialized(call, exchange);
  }
  TW_RETURN_IF_ERROR(exchange.Receive({}));
  if (!request.info_only()) {
    TW_RETURN_IF_ERROR(exchange.CheckReplySize(content.bytes, 0));
    v1::Tensor& result = *response.mutable_result();
    DescribeTensor({content.dtype, View(content.shape)}, RowMajorLayout{}, result);
    exchange.Attach(result, resident->elements(), resident);
  }
  call.record.phases.Enter(Phase::kEncode);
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
  TW_RETURN_IF_ERROR(CheckChecksum(exchange.request().load_program()));
  const v1::Program& program = exchange.request().load_program().program();
  TW_ASSIGN_OR_RETURN(const Translation translation,
                      TranslateProgram(program, call.resources.limits));
  const std::span<const Source> sources =
      std::span(translation.sources).subspan(static_cast<size_t>(program.inputs_size()));
  InputReader reader(call, exchange, Purpose::kLoad);
  Task constants;
  TW_ASSIGN_OR_RETURN(constants.inputs, reader.Read(sources));
  // Weights may be uploaded after the program that uses them.
  if (reader.CheckNoneMissing().ok()) {
    TW_RETURN_IF_ERROR(CheckShapes(translation, constants.inputs, call));
  }

  const MessageCost& cost = exchange.request_cost();
  TW_ASSIGN_OR_RETURN(const int64_t bytes,
                      BytesToStoreProgram(constants.inputs, cost, call.resources.store));
  TW_ASSIGN_OR_RETURN(Reservation memory, Receive(constants, sources, bytes, call, exchange));
  TW_ASSIGN_OR_RETURN(const Store::Insertion insertion,
                      StoreProgram(program, constants.inputs, cost, memory, call));
  TW_RETURN_IF_ERROR(insertion.status);
  exchange.response().mutable_load_program()->set_handle(insertion.resident->content().handle);
  return exchange.Finish();
}

}  // namespace tilewire::server
