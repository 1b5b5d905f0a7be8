// Copies reports out of their messages, and reads the trailers of a failure.
#include "tilewire/client/internal/reports.h"

#include "tilewire/client/internal/channel.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/options.h"
#include "tilewire/wire/tensor.h"
#include "tilewire/wire/trailers.h"

namespace tilewire {

const char* Name(Transport transport) {
  if (transport == Transport::kUnary) return "unary";
  return transport == Transport::kStream ? "stream" : "shared memory";
}

const char* Name(ModelInfo::State state) {
  if (state == ModelInfo::State::kReady) return "ready";
  return state == ModelInfo::State::kLoading ? "loading" : "failed";
}

std::string ReasonOf(const absl::Status& status) {
  return internal::TrailerOf(status, wire::kReasonKey);
}

std::string RequestIdOf(const absl::Status& status) {
  return internal::TrailerOf(status, wire::kRequestIdKey);
}

namespace internal {
namespace {

std::vector<StepInfo> StepsOf(const google::protobuf::RepeatedPtrField<v1::StepInfo>& messages) {
  std::vector<StepInfo> steps;
  for (const v1::StepInfo& step : messages) {
    steps.push_back({{step.nodes().begin(), step.nodes().end()},
                     step.op(),
                     step.algorithm(),
                     step.operations(),
                     step.seconds()});
  }
  return steps;
}

absl::StatusOr<std::vector<ModelInfo::Declaration>> DeclarationsOf(
    const google::protobuf::RepeatedPtrField<v1::Input>& messages) {
  std::vector<ModelInfo::Declaration> declarations;
  for (const v1::Input& tensor : messages) {
    TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(tensor.dtype()));
    declarations.push_back({tensor.name(),
                            dtype,
                            wire::ToDims(tensor.shape()),
                            {tensor.axis_names().begin(), tensor.axis_names().end()}});
  }
  return declarations;
}

}  // namespace

CallInfo FromProto(const v1::CallInfo& message) {
  return {.request_id = message.request_id(),
          .algorithm = message.algorithm(),
          .isa = message.isa(),
          .operations = message.operations(),
          .decode_seconds = message.decode_seconds(),
          .queue_seconds = message.queue_seconds(),
          .compute_seconds = message.compute_seconds(),
          .encode_seconds = message.encode_seconds(),
          .batch_size = message.batch_size(),
          .steps = StepsOf(message.steps()),
          .model_version = message.model_version()};
}

ServerInfo FromProto(const v1::GetInfoResponse& message) {
  return {.version = message.version(),
          .isa = message.isa(),
          .supported_isas = {message.supported_isas().begin(), message.supported_isas().end()},
          .threads = message.threads(),
          .limits = {message.limits().begin(), message.limits().end()},
          .store_bytes = message.store_bytes(),
          .shared_memory_socket = message.shared_memory_socket()};
}

absl::StatusOr<CallPlan> FromProto(const v1::ExplainResponse& message) {
  CallPlan plan{message.text(), message.isa(), StepsOf(message.steps()), message.scratch_bytes()};
  for (const v1::ViewInfo& view : message.views()) {
    plan.operands.push_back({view.operand(), view.kind(), view.index_expression()});
  }
  for (const auto& [name, result] : message.results()) {
    TW_ASSIGN_OR_RETURN(plan.results[name], wire::StoredSpec(result));
  }
  return plan;
}

absl::StatusOr<TensorInfo> FromProto(const v1::TensorInfo& message) {
  TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(message.dtype()));
  TW_RETURN_IF_ERROR(CheckShape(message.shape()));
  return TensorInfo{message.handle(), dtype, wire::ToDims(message.shape()), message.bytes(),
                    message.packed_bytes()};
}

ProgramInfo FromProto(const v1::ProgramInfo& message) {
  return {message.handle(), message.nodes(), message.bytes(), message.packed_bytes(),
          message.idle_seconds()};
}

absl::StatusOr<ModelInfo> FromProto(const v1::ModelInfo& message) {
  ModelInfo info = {.name = message.name(),
                    .version = message.version(),
                    .error = message.error(),
                    .bytes = message.bytes()};
  if (message.state() == v1::MODEL_STATE_READY) info.state = ModelInfo::State::kReady;
  if (message.state() == v1::MODEL_STATE_FAILED) info.state = ModelInfo::State::kFailed;
  TW_ASSIGN_OR_RETURN(info.inputs, DeclarationsOf(message.inputs()));
  TW_ASSIGN_OR_RETURN(info.outputs, DeclarationsOf(message.outputs()));
  TW_ASSIGN_OR_RETURN(info.math, wire::FromProto(message.math()));
  return info;
}

}  // namespace internal
}  // namespace tilewire
