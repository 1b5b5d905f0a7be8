// Joins a program, inline or loaded, with one run's inputs and result options.
#include "tilewire/server/core/task.h"

#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"

namespace tilewire::server {
namespace {

// Hashing an inline program beyond this size takes longer than planning it again.
constexpr size_t kLargestHashedProgram = 1 << 20;

absl::StatusOr<Task> FromHandle(const std::string& handle, Call& call) {
  TW_RETURN_IF_ERROR(Annotate(CheckHandle(handle), "run"));
  std::shared_ptr<Resident> resident = call.resources.store.Find(call.caller.tenant, handle);
  if (resident == nullptr) return MissingHandlesError({handle});
  const LoadedProgram* loaded = resident->content().program.get();
  if (loaded == nullptr) return Invalid("run: the handle is a tensor's, not a program's");
  return Task{.graph = loaded->translation.graph,
              .sources = loaded->translation.sources,
              .identity = handle,
              .program = &loaded->message,
              .loaded = std::move(resident)};
}

absl::StatusOr<Task> FromProgram(const v1::Program& program, const Limits& limits) {
  TW_ASSIGN_OR_RETURN(Translation translation, TranslateProgram(program, limits));
  return Task{
      .graph = std::move(translation.graph),
      .sources = std::move(translation.sources),
      .identity = program.ByteSizeLong() <= kLargestHashedProgram ? ProgramHandle(program) : "",
      .program = &program};
}

// Refuses a key of `given` that names none of `declared`.
template <typename Map, typename Declarations>
absl::Status CheckKeys(const Map& given, const Declarations& declared, const char* what) {
  std::set<std::string_view> names;
  for (const auto& declaration : declared) names.insert(declaration.name());
  for (const auto& [name, value] : given) {
    if (names.contains(name)) continue;
    return Invalid("run: the program has no ", what, " \"", absl::Utf8SafeCEscape(name), "\"");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Task> MakeRunTask(const v1::RunRequest& request, Call& call) {
  if (request.source_case() == v1::RunRequest::SOURCE_NOT_SET) {
    return Invalid("run: neither program nor handle is set");
  }
  TW_ASSIGN_OR_RETURN(Task task, request.has_handle()
                                     ? FromHandle(request.handle(), call)
                                     : FromProgram(request.program(), call.resources.limits));
  task.profile = request.profile();
  task.keep_program = request.keep() && request.has_program();

  const v1::Program& program = *task.program;
  TW_RETURN_IF_ERROR(CheckKeys(request.inputs(), program.inputs(), "input"));
  TW_RETURN_IF_ERROR(CheckKeys(request.results(), program.outputs(), "output"));
  auto source = task.sources.begin();
  for (const v1::Input& input : program.inputs()) {
    const auto given = request.inputs().find(input.name());
    if (given == request.inputs().end()) return Invalid("run: ", source->label, " is missing");
    (source++)->tensor = &given->second;
  }
  for (const v1::Output& output : program.outputs()) {
    const auto given = request.results().find(output.name());
    task.targets.push_back({absl::StrCat("output \"", absl::Utf8SafeCEscape(output.name()), "\""),
                            given != request.results().end()
                                ? &given->second
                                : &v1::ResultOptions::default_instance()});
  }
  return task;
}

}  // namespace tilewire::server
