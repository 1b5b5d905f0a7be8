// Loads, runs, explains and saves programs.
#include "tilewire/client/program.h"

#include <algorithm>
#include <atomic>

#include "tilewire/client/internal/program_file.h"
#include "tilewire/client/internal/reports.h"
#include "tilewire/client/internal/session.h"
#include "tilewire/client/internal/start_run.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/tensor.h"

namespace tilewire {
namespace internal {

struct ProgramState {
  std::shared_ptr<Session> session;
  ProgramSource source;
  std::string handle;
  std::vector<Program::Input> inputs;
  std::vector<std::string> output_names;
  std::atomic<int64_t> last_result_bytes = 0;  // The guess for the next run.
};

}  // namespace internal
namespace {

using internal::ProgramState;
using internal::Request;

template <typename ByName>
absl::Status CheckOutputNames(const char* option, const ByName& given,
                              const ProgramState& program) {
  for (const auto& [name, unused] : given) {
    if (std::ranges::count(program.output_names, name) == 0) {
      return Invalid(option, ": the program has no output named ", name);
    }
  }
  return absl::OkStatus();
}

absl::Status DescribeRun(const ProgramState& program, const NamedTensors& inputs,
                         const RunOptions& options, Request& request) {
  request.program = &program.source;
  request.result_bytes = program.last_result_bytes;
  request.header.mutable_run()->set_handle(program.handle);
  TW_RETURN_IF_ERROR(CheckOutputNames("out", options.out, program));
  TW_RETURN_IF_ERROR(CheckOutputNames("out_layouts", options.out_layouts, program));
  return request.SetRun(inputs, program.output_names, options);
}

}  // namespace

absl::StatusOr<Program> Program::Load(std::shared_ptr<internal::Session> session,
                                      internal::ProgramSource source, const CallOptions& options) {
  Request request;
  request.program = &source;
  *request.header.mutable_load_program()->mutable_program() = source.program;
  request.header.mutable_load_program()->set_checksum(source.checksum);
  auto state = std::make_shared<ProgramState>();
  TW_RETURN_IF_ERROR(session->OnAny(options, [&](const internal::Destination& to) -> absl::Status {
    TW_ASSIGN_OR_RETURN(const internal::Reply reply, session->Send(request, to));
    state->handle = reply.header.load_program().handle();
    for (const auto& [handle, weight] : source.weights) {
      const std::optional<Tensor> snapshot = weight->snapshot();
      if (snapshot) TW_RETURN_IF_ERROR(session->Store(handle, *snapshot, to));
    }
    return absl::OkStatus();
  }));

  for (const v1::Input& input : source.program.inputs()) {
    TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(input.dtype()));
    state->inputs.push_back({input.name(), dtype, wire::ToDims(input.shape())});
  }
  for (const v1::Output& output : source.program.outputs())
    state->output_names.push_back(output.name());
  state->session = std::move(session);
  state->source = std::move(source);
  return Program(std::move(state));
}

const std::string& Program::handle() const { return state_->handle; }
const std::vector<Program::Input>& Program::inputs() const { return state_->inputs; }
const std::vector<std::string>& Program::output_names() const { return state_->output_names; }

absl::StatusOr<Program::Outputs> Program::Run(const NamedTensors& inputs,
                                              const RunOptions& options) const {
  Request request;
  TW_RETURN_IF_ERROR(Annotate(DescribeRun(*state_, inputs, options, request), "run"));
  TW_ASSIGN_OR_RETURN(internal::Reply reply, state_->session->Call(request, options.call));
  int64_t bytes = 0;
  for (const auto& [name, result] : reply.results) bytes += BytesOf(result.dtype(), result.size());
  state_->last_result_bytes = bytes;
  return std::move(reply.results);
}

Future<Program::Outputs> Program::Start(NamedTensors inputs, RunOptions options) const {
  return internal::StartRun(*this, std::move(inputs), std::move(options));
}

absl::StatusOr<CallPlan> Program::Explain(const NamedTensors& inputs,
                                          const RunOptions& options) const {
  Request request;
  request.explain = true;
  TW_RETURN_IF_ERROR(Annotate(DescribeRun(*state_, inputs, options, request), "run"));
  TW_ASSIGN_OR_RETURN(const internal::Reply reply, state_->session->Call(request, options.call));
  return internal::FromProto(reply.header.explain());
}

absl::Status Program::Save(const std::string& path, const CallOptions& options) const {
  std::map<std::string, Tensor> weights;
  for (const auto& [handle, resident] : state_->source.weights) {
    const std::optional<Tensor> snapshot = resident->snapshot();
    TW_ASSIGN_OR_RETURN(Tensor content,
                        snapshot ? *snapshot : state_->session->Fetch(resident, {.call = options}));
    weights.emplace(handle, std::move(content));
  }
  return internal::WriteProgramFile(path, state_->source.program, weights);
}

}  // namespace tilewire
