// Joins an op, or a program that is inline or loaded, with one call's inputs and result options.
#include "tilewire/server/service/read_task.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/models/model.h"
#include "tilewire/server/service/programs.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Hashing an inline program beyond this size takes longer than planning it again.
constexpr size_t kLargestHashedProgram = 1 << 20;

// Leaves an empty message in place of each tensor, and none for the result's options.
void DetachTensors(Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const google::protobuf::Descriptor* type = field->message_type();
    if (type == nullptr) continue;
    if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        DetachTensors(*reflection.MutableRepeatedMessage(&message, field, i));
      }
    } else if (type == v1::Tensor::descriptor() || type == v1::ResultOptions::descriptor()) {
      reflection.UnsafeArenaReleaseMessage(&message, field);
      if (type == v1::Tensor::descriptor()) reflection.MutableMessage(&message, field);
    } else {
      DetachTensors(*reflection.MutableMessage(&message, field));
    }
  }
}

// A program's constants say how its author typed them, and count only if there is nothing else.
bool HasValues(std::span<const Source> sources) {
  return std::ranges::any_of(sources, [&](const Source& source) {
    return source.constant == sources.front().constant && !source.tensor->values().empty();
  });
}

absl::Status AddResult(std::string label, const v1::ResultOptions& options, Purpose purpose,
                       Call& call, RequestedTask& requested) {
  Result result = {std::move(label)};
  TW_ASSIGN_OR_RETURN(result.layout, Annotate(wire::FromProto(options), result.label));
  if (options.has_shared() && purpose == Purpose::kCompute) {
    TW_ASSIGN_OR_RETURN(result.shared, Annotate(FindShared(options.shared(), call), result.label));
  }
  requested.task.results.push_back(std::move(result));
  requested.places.push_back(&options);
  return absl::OkStatus();
}

// Refuses a key of `given` that is not among the names.
template <typename Map, typename Names>
absl::Status CheckKeys(const Map& given, const Names& declared, const char* what) {
  const std::set<std::string_view> names(declared.begin(), declared.end());
  for (const auto& [name, value] : given) {
    if (!names.contains(name)) return Invalid("run: the program has no ", what, " ", Quoted(name));
  }
  return absl::OkStatus();
}

// Reads everything but the program. `sources` begin with the inputs that the graph declares.
absl::StatusOr<RequestedTask> ReadArguments(const v1::RunRequest& run, const Graph& graph,
                                            std::vector<Source> sources, InputReader& reader,
                                            Purpose purpose, Call& call) {
  const auto input_names = std::span(graph.input_names).first(graph.declarations.size());
  std::vector<std::string_view> output_names;
  for (const Output& output : graph.outputs) output_names.push_back(output.name);
  TW_RETURN_IF_ERROR(CheckKeys(run.inputs(), input_names, "input"));
  TW_RETURN_IF_ERROR(CheckKeys(run.results(), output_names, "output"));
  RequestedTask requested = {.task = {.profile = run.profile()}, .sources = std::move(sources)};
  auto source = requested.sources.begin();
  for (const std::string& name : input_names) {
    const auto given = run.inputs().find(name);
    if (given == run.inputs().end()) return Invalid("run: ", source->label, " is missing");
    (source++)->tensor = &given->second;
  }
  for (const Output& output : graph.outputs) {
    const auto given = run.results().find(output.name);
    TW_RETURN_IF_ERROR(AddResult(
        "output " + Quoted(output.name),
        given != run.results().end() ? given->second : v1::ResultOptions::default_instance(),
        purpose, call, requested));
  }
  TW_ASSIGN_OR_RETURN(requested.task.inputs, reader.Read(requested.sources));
  requested.answers_in_values = HasValues(requested.sources);
  return requested;
}

absl::StatusOr<RequestedTask> ReadLoadedRun(const v1::RunRequest& run, Purpose purpose, Call& call,
                                            Exchange& exchange) {
  TW_RETURN_IF_ERROR(Annotate(CheckHandle(run.handle()), "run"));
  call.record.program = run.handle();
  InputReader reader(call, exchange, purpose);
  const std::shared_ptr<Resident> entry = reader.Find(run.handle());
  TW_RETURN_IF_ERROR(reader.CheckNoneMissing());
  const LoadedProgram* loaded = entry->content().program.get();
  if (loaded == nullptr) return Invalid("run: the handle is a tensor's, not a program's");

  const std::span<const Source> inputs = loaded->inputs();
  TW_ASSIGN_OR_RETURN(RequestedTask requested,
                      ReadArguments(run, *loaded->translation.graph, {inputs.begin(), inputs.end()},
                                    reader, purpose, call));
  if (inputs.empty()) requested.answers_in_values = HasValues(loaded->constants());
  TW_RETURN_IF_ERROR(UseLoadedProgram(entry, reader, call, requested.task));
  return requested;
}

absl::StatusOr<RequestedTask> ReadModelRun(const v1::RunRequest& run, Purpose purpose, Call& call,
                                           Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(const ModelPtr model,
                      UseModel(run.model().name(), run.model().version(), call));
  std::vector<Source> sources;
  for (const NamedDeclaration& input : model->inputs)
    sources.push_back({"input " + Quoted(input.name)});
  InputReader reader(call, exchange, purpose);
  TW_ASSIGN_OR_RETURN(
      RequestedTask requested,
      ReadArguments(run, *model->program.graph, std::move(sources), reader, purpose, call));
  TW_RETURN_IF_ERROR(reader.CheckNoneMissing());
  SetProgram(requested.task, model);
  return requested;
}

// The constants of an inline program arrive with the call, so they are inputs like any other.
absl::StatusOr<RequestedTask> ReadInlineRun(const v1::RunRequest& run, Purpose purpose, Call& call,
                                            Exchange& exchange) {
  const v1::Program& program = run.program();
  TW_ASSIGN_OR_RETURN(Translation translation, TranslateProgram(program, call.resources.limits));
  InputReader reader(call, exchange, purpose);
  TW_ASSIGN_OR_RETURN(RequestedTask requested,
                      ReadArguments(run, *translation.graph, std::move(translation.sources), reader,
                                    purpose, call));
  TW_RETURN_IF_ERROR(reader.CheckNoneMissing());
  requested.task.program = std::make_shared<const Program>(
      Program{program.ByteSizeLong() <= kLargestHashedProgram ? wire::ProgramHandle(program) : "",
              std::move(translation.graph), exchange.request_cost().structure_bytes});
  call.record.program = requested.task.program->identity;
  if (run.keep()) requested.program_to_keep = &program;
  return requested;
}

absl::StatusOr<RequestedTask> ReadOpTask(Message& op, Purpose purpose, Call& call,
                                         Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(Translation translation, TranslateOp(op));
  const auto& result = static_cast<const v1::ResultOptions&>(
      op.GetReflection()->GetMessage(op, op.GetDescriptor()->FindFieldByName("result")));
  RequestedTask requested = {.sources = std::move(translation.sources)};
  for (size_t i = 0; i < translation.graph->outputs.size(); ++i) {
    TW_RETURN_IF_ERROR(AddResult("result", i == 0 ? result : v1::ResultOptions::default_instance(),
                                 purpose, call, requested));
  }
  InputReader reader(call, exchange, purpose);
  TW_ASSIGN_OR_RETURN(requested.task.inputs, reader.Read(requested.sources));
  TW_RETURN_IF_ERROR(reader.CheckNoneMissing());
  requested.answers_in_values = HasValues(requested.sources);

  // What is left of the op says all that there is to say about its graph.
  DetachTensors(op);
  std::string identity = absl::StrCat(op.GetDescriptor()->name(), ":");
  std::ignore = op.AppendToString(&identity);
  requested.task.program = std::make_shared<const Program>(Program{
      std::move(identity), std::move(translation.graph), exchange.request_cost().structure_bytes});
  return requested;
}

}  // namespace

absl::StatusOr<RequestedTask> ReadTask(Message& request, Purpose purpose, Call& call,
                                       Exchange& exchange) {
  if (request.GetDescriptor() != v1::RunRequest::descriptor()) {
    return ReadOpTask(request, purpose, call, exchange);
  }
  const auto& run = static_cast<const v1::RunRequest&>(request);
  if (run.has_handle()) return ReadLoadedRun(run, purpose, call, exchange);
  if (run.has_program()) return ReadInlineRun(run, purpose, call, exchange);
  if (run.has_model()) return ReadModelRun(run, purpose, call, exchange);
  return Invalid("run: neither program nor handle nor model is set");
}

}  // namespace tilewire::server
