// Builds each of the client's calls and hands it to the session.
#include "tilewire/client/client.h"

#include <map>
#include <tuple>

#include "absl/strings/escaping.h"
#include "tilewire/client/internal/graph_state.h"
#include "tilewire/client/internal/program_file.h"
#include "tilewire/client/internal/reports.h"
#include "tilewire/client/internal/session.h"
#include "tilewire/client/internal/transfer.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/fields.h"

namespace tilewire {
namespace {

using internal::Destination;
using internal::kResultName;
using internal::OperationState;
using internal::Reply;
using internal::Request;
using internal::Session;

// grpc.health.v1, whose request and reply each have one field.
constexpr char kHealthCheckPath[] = "/grpc.health.v1.Health/Check";
constexpr int kHealthField = 1;
constexpr uint64_t kServing = 1;

absl::StatusOr<Reply> SendOperation(Session& session, const OperationState& operation,
                                    const CallOptions& options, bool explain = false) {
  Request request;
  request.explain = explain;
  TW_RETURN_IF_ERROR(Annotate(request.SetOperation(operation), operation.name));
  return session.Call(request, options);
}

absl::StatusOr<Tensor> Compute(Session& session, const Operation& operation,
                               const CallOptions& options) {
  TW_ASSIGN_OR_RETURN(Reply reply, SendOperation(session, operation.state(), options));
  return std::move(reply.results.at(kResultName));
}

// The view's elements, row-major. They are the caller's own only if no snapshot is wanted.
absl::StatusOr<Tensor> ContentOf(Session& session, const TensorView& view,
                                 const CallOptions& options) {
  if (const auto* tensor = std::get_if<Tensor>(&view.source())) {
    absl::Span<const ViewStep> steps = view.steps();
    TW_ASSIGN_OR_RETURN(Tensor folded, Annotate(internal::FoldSteps(*tensor, steps), "put"));
    if (steps.empty() && !folded.tiling()) {
      if (folded.is_row_major() && !session.options().snapshots) return folded;
      return folded.Copy();
    }
  }
  return Compute(session, Operation::Materialize(view), options);
}

// Reads every page at every replica. `list` is part of `request`, and `page_of` gives a reply's
// entries with the token for the next page.
template <typename Info, typename ListRequest, typename PageOf>
absl::StatusOr<std::vector<Info>> ListAll(Session& session, const CallOptions& options,
                                          Request& request, ListRequest& list,
                                          const PageOf& page_of) {
  std::map<std::string, Info> found;
  TW_RETURN_IF_ERROR(session.OnAll(options, [&](const Destination& to) -> absl::Status {
    list.clear_page_token();
    do {
      TW_ASSIGN_OR_RETURN(const Reply reply, session.Send(request, to));
      const auto [entries, token] = page_of(reply.header);
      for (const auto& entry : entries) {
        TW_ASSIGN_OR_RETURN(found[entry.handle()],
                            absl::StatusOr<Info>(internal::FromProto(entry)));
      }
      list.set_page_token(token);
    } while (!list.page_token().empty());
    return absl::OkStatus();
  }));
  std::vector<Info> entries;
  entries.reserve(found.size());
  for (auto& [handle, entry] : found) entries.push_back(std::move(entry));
  return entries;
}

}  // namespace

absl::StatusOr<Client> Client::Connect(std::string_view addresses, ClientOptions options) {
  TW_ASSIGN_OR_RETURN(std::shared_ptr<Session> session,
                      Session::Open(addresses, std::move(options)));
  return Client(std::move(session));
}

absl::StatusOr<Client::Quantized> Client::Quantize(TensorView x, QuantizeTarget target,
                                                   ResultOptions options) const {
  const Operation operation =
      Operation::Quantize(std::move(x), std::move(target), std::move(options));
  TW_ASSIGN_OR_RETURN(Reply reply,
                      SendOperation(*session_, operation.state(), operation.state().result.call));
  const auto refuse_tensor = [](const v1::Tensor&, const std::string& name) -> absl::StatusOr<int> {
    return internal::BadReply(name + " is a tensor");
  };
  TW_ASSIGN_OR_RETURN(Quantization used,
                      wire::FromProto(reply.header.quantize().quantization(), refuse_tensor));
  return Quantized{std::move(reply.results.at(kResultName)), std::move(used)};
}

absl::StatusOr<Tensor> Client::Execute(const Operation& operation) const {
  return Compute(*session_, operation, operation.state().result.call);
}

Future<Tensor> Client::Start(Operation operation) const {
  std::stop_token outer = operation.state().result.call.stop;
  return Future<Tensor>(
      [session = session_, operation = std::move(operation)](std::stop_token stop) {
        CallOptions options = operation.state().result.call;
        options.stop = std::move(stop);
        return Compute(*session, operation, options);
      },
      std::move(outer));
}

absl::StatusOr<CallPlan> Client::Explain(const Operation& operation) const {
  const OperationState& state = operation.state();
  TW_ASSIGN_OR_RETURN(const Reply reply,
                      SendOperation(*session_, state, state.result.call, /*explain=*/true));
  return internal::FromProto(reply.header.explain());
}

absl::StatusOr<Resident> Client::Put(const TensorView& tensor, const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(const Tensor content, ContentOf(*session_, tensor, options));
  const internal::ResidentPtr state = internal::ResidentState::Of(content);
  const auto store = [&](const Destination& to) {
    return session_->Store(state->handle(), content, to);
  };
  if (session_->options().snapshots) {
    TW_RETURN_IF_ERROR(session_->OnAny(options, store));
  } else {
    // This is the other replicas' only chance to get it.
    TW_RETURN_IF_ERROR(session_->OnAll(options, store));
    state->DropSnapshot();
  }
  return Resident(state);
}

absl::StatusOr<Resident> Client::LookUp(const std::string& handle,
                                        const CallOptions& options) const {
  Request request;
  request.header.mutable_get_tensor()->set_handle(handle);
  request.header.mutable_get_tensor()->set_info_only(true);
  TW_ASSIGN_OR_RETURN(const Reply reply, session_->Call(request, options));
  TW_ASSIGN_OR_RETURN(const TensorInfo info,
                      internal::FromProto(reply.header.get_tensor().tensor()));
  return Resident(std::make_shared<internal::ResidentState>(handle, info.dtype, info.shape));
}

absl::StatusOr<Tensor> Client::Get(const Resident& tensor, const ResultOptions& options) const {
  return session_->Fetch(tensor.state(), options);
}

absl::StatusOr<std::vector<TensorInfo>> Client::ListTensors(const CallOptions& options) const {
  Request request;
  return ListAll<TensorInfo>(*session_, options, request, *request.header.mutable_list_tensors(),
                             [](const v1::ExecuteResponse& reply) {
                               return std::tie(reply.list_tensors().tensors(),
                                               reply.list_tensors().next_page_token());
                             });
}

absl::StatusOr<std::vector<ProgramInfo>> Client::ListPrograms(const CallOptions& options) const {
  Request request;
  return ListAll<ProgramInfo>(*session_, options, request, *request.header.mutable_list_programs(),
                              [](const v1::ExecuteResponse& reply) {
                                return std::tie(reply.list_programs().programs(),
                                                reply.list_programs().next_page_token());
                              });
}

absl::StatusOr<std::vector<ModelInfo>> Client::ListModels(const CallOptions& options) const {
  Request request;
  request.header.mutable_list_models();
  TW_ASSIGN_OR_RETURN(const Reply reply, session_->Call(request, options));
  std::vector<ModelInfo> models;
  for (const v1::ModelInfo& model : reply.header.list_models().models()) {
    TW_ASSIGN_OR_RETURN(models.emplace_back(), internal::FromProto(model));
  }
  return models;
}

absl::StatusOr<bool> Client::Delete(const Resident& tensor, const CallOptions& options) const {
  tensor.state()->DropSnapshot();
  return Delete(tensor.handle(), options);
}

absl::StatusOr<bool> Client::Delete(const std::string& handle, const CallOptions& options) const {
  Request request;
  request.header.mutable_delete_tensor()->set_handle(handle);
  bool deleted = false;
  TW_RETURN_IF_ERROR(session_->OnAll(options, [&](const Destination& to) -> absl::Status {
    TW_ASSIGN_OR_RETURN(const Reply reply, session_->Send(request, to));
    deleted |= reply.header.delete_tensor().deleted();
    return absl::OkStatus();
  }));
  return deleted;
}

absl::StatusOr<Program> Client::Load(const GraphBuilder& graph, const NamedTensors& outputs,
                                     const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(internal::ProgramSource source, graph.state().Finish(outputs));
  return Program::Load(session_, std::move(source), options);
}

absl::StatusOr<Program> Client::LoadFile(const std::string& path,
                                         const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(internal::ProgramSource source, internal::ReadProgramFile(path));
  return Annotate(Program::Load(session_, std::move(source), options), path);
}

absl::StatusOr<Tensor> Client::AllocateShared(DType dtype, DimSpan shape,
                                              const ResultLayout& layout) const {
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(dtype, shape, layout));
  TW_ASSIGN_OR_RETURN(internal::Block block, session_->AllocateShared(result.bytes));
  return Tensor(dtype, shape, layout, block.bytes, std::move(block.owner));
}

absl::StatusOr<ServerInfo> Client::GetInfo(const CallOptions& options) const {
  Request request;
  request.header.mutable_get_info();
  TW_ASSIGN_OR_RETURN(const Reply reply, session_->Call(request, options));
  return internal::FromProto(reply.header.get_info());
}

absl::Status Client::CheckHealth(const std::string& service, const CallOptions& options) const {
  const wire::Payload request(wire::DelimitedHeader(kHealthField, std::ssize(service)) + service);
  bool serving = false;
  const absl::Status status = session_->OnAny(options, [&](const Destination& to) -> absl::Status {
    TW_ASSIGN_OR_RETURN(const wire::Payload reply,
                        to.replica.channel()->SendUnary(kHealthCheckPath, request, to.context));
    const std::optional<wire::Field> field = wire::FieldReader(reply).Next(reply.size());
    serving = field && field->number == kHealthField && field->varint == kServing;
    return absl::OkStatus();
  });
  if (absl::IsNotFound(status)) {
    return absl::NotFoundError(
        absl::StrCat("there is no health service named \"", absl::CEscape(service), "\""));
  }
  return !status.ok() || serving ? status : absl::UnavailableError("the server is not serving");
}

}  // namespace tilewire
