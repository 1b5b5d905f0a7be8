// The command that runs a served model, a saved program or an ONNX model.
#include <algorithm>
#include <filesystem>
#include <map>
#include <variant>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tilewire/cli/commands.h"
#include "tilewire/cli/npy.h"
#include "tilewire/cli/operands.h"
#include "tilewire/cli/progress_bar.h"
#include "tilewire/cli/reports.h"
#include "tilewire/cli/tensor_files.h"
#include "tilewire/cli/values.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/converter.h"

namespace tilewire::cli {
namespace {

// What is to be run, with what it takes and gives.
struct Target {
  std::variant<Program, ServedModel> runnable;
  std::vector<Program::Input> inputs;
  std::vector<std::string> outputs;
};

std::vector<std::string> ConverterOptions(const RunArguments& run) {
  std::vector<std::string> options;
  if (!run.math.empty()) options.push_back("--math=" + run.math);
  for (const std::string& shape : run.shapes) options.push_back("--shape=" + shape);
  for (const std::string& constant : run.constants) options.push_back("--constant=" + constant);
  return options;
}

bool IsOnnx(const std::string& name) { return absl::EndsWithIgnoreCase(name, ".onnx"); }

// A folder is no program, so a model can be named from within the server's --model-dir.
bool NamesFile(const std::string& name) {
  std::error_code missing;
  return name == "-" || IsOnnx(name) || absl::EndsWithIgnoreCase(name, ".tw") ||
         absl::StrContains(name, '/') ||
         (std::filesystem::exists(name, missing) && !std::filesystem::is_directory(name, missing));
}

absl::StatusOr<Program> LoadOnnx(const Invocation& invocation, const std::string& name) {
  TW_ASSIGN_OR_RETURN(const std::filesystem::path converter, Annotate(wire::FindConverter(), name));
  std::optional<WorkTimer> timer;
  if (invocation.call.progress) timer.emplace("converting");
  TW_ASSIGN_OR_RETURN(
      const wire::Descriptor file,
      wire::RunConverter(converter, name, ConverterOptions(invocation.arguments.run)));
  timer.reset();
  absl::StatusOr<Program> program = invocation.client.LoadFile(file.path(), invocation.call);
  if (program.ok()) return program;
  return Reworded(program.status(),
                  absl::StrReplaceAll(program.status().message(), {{file.path(), name}}));
}

// The version is fixed here, so that the inputs which are read are those of the one that runs.
absl::StatusOr<Target> FindModel(const Invocation& invocation, const std::string& name) {
  const auto& [arguments, client, call] = invocation;
  const int64_t version = arguments.run.model_version;
  // The server says why a model takes no calls, and the retries wait for one that is loading. A
  // model that is ready only misses its inputs.
  absl::Status status = client.Model(name, version).Explain({}, {.call = call}).status();
  if (absl::IsNotFound(status))
    return Reworded(status, absl::StrCat(name, " is no file, and ", status.message()));
  if (!status.ok() && !absl::IsInvalidArgument(status)) return status;

  TW_ASSIGN_OR_RETURN(std::vector<ModelInfo> models, client.ListModels(call));
  std::erase_if(models, [&](const ModelInfo& model) {
    return model.name != name || model.state != ModelInfo::State::kReady ||
           (version != 0 && model.version != version);
  });
  if (models.empty()) return absl::NotFoundError("not every replica serves " + name);
  const ModelInfo& model = models.back();
  Target target = {client.Model(name, model.version)};
  for (const auto& input : model.inputs)
    target.inputs.push_back({input.name, input.dtype, input.shape});
  for (const auto& output : model.outputs) target.outputs.push_back(output.name);
  return target;
}

absl::StatusOr<Target> FindTarget(const Invocation& invocation) {
  const auto& [arguments, client, call] = invocation;
  const std::string& name = arguments.run.program;
  if (const auto options = ConverterOptions(arguments.run); !options.empty() && !IsOnnx(name)) {
    return Invalid(options[0], " is for an .onnx file, not for ", name);
  }
  if (!NamesFile(name)) return FindModel(invocation, name);
  if (arguments.run.model_version != 0)
    return Invalid("--model-version is for a served model, not for the file ", name);
  TW_ASSIGN_OR_RETURN(const std::string path, InputPath(name));
  TW_ASSIGN_OR_RETURN(const Program program,
                      IsOnnx(name) ? LoadOnnx(invocation, name) : client.LoadFile(path, call));
  return Target{program, program.inputs(), program.output_names()};
}

using Named = std::pair<std::string, std::string>;

// Splits NAME=VALUE. Where the program has one name, it may be left out.
absl::StatusOr<Named> SplitNamed(const char* kind, const std::string& text,
                                 const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (text.starts_with(name + "=")) return std::pair(name, text.substr(name.size() + 1));
  }
  if (names.size() == 1 && text.find('=') == std::string::npos) return std::pair(names[0], text);
  return BadValue(kind, text, "NAME=VALUE with a NAME among: " + absl::StrJoin(names, ", "));
}

// An archive without NAME= gives each of its tensors to the input of the same name.
absl::StatusOr<std::vector<Named>> ListSources(const RunArguments& run,
                                               const std::vector<std::string>& names) {
  std::vector<Named> sources;
  for (const std::string& text : run.inputs) {
    const absl::StatusOr<Named> named = SplitNamed("an input", text, names);
    if (named.ok() || !IsArchive(text) || absl::StrContains(text, '=')) {
      TW_ASSIGN_OR_RETURN(sources.emplace_back(), named);
      continue;
    }
    TW_ASSIGN_OR_RETURN(const std::vector<std::string> held, ListArchive(text));
    for (const std::string& name : held) {
      TW_ASSIGN_OR_RETURN(
          sources.emplace_back(),
          Annotate(SplitNamed("a tensor", absl::StrCat(name, "=", text, ":", name), names), text));
    }
  }
  return sources;
}

absl::StatusOr<NamedTensors> ReadInputs(const Invocation& invocation, const Target& target) {
  std::vector<std::string> names;
  for (const Program::Input& input : target.inputs) names.push_back(input.name);
  std::map<std::string, std::string> casts;
  for (const std::string& text : invocation.arguments.run.casts) {
    TW_ASSIGN_OR_RETURN(const auto named, SplitNamed("--as", text, names));
    casts[named.first] = named.second;
  }
  NamedTensors inputs;
  TW_ASSIGN_OR_RETURN(const std::vector<Named> sources,
                      ListSources(invocation.arguments.run, names));
  for (const auto& [name, source] : sources) {
    TW_ASSIGN_OR_RETURN(TensorView view,
                        OpenOperand(invocation.client, {.source = source, .as = casts[name]}));
    TW_ASSIGN_OR_RETURN(const TensorSpec spec, view.Spec());
    const DType declared = std::ranges::find(target.inputs, name, &Program::Input::name)->dtype;
    if (spec.dtype != declared && !source.starts_with('@')) {
      return Invalid("input ", name, " is ", Name(spec.dtype), " but the program takes ",
                     Name(declared), "; cast it with --as ", name, "=", Name(declared));
    }
    inputs.emplace_back(name, std::move(view));
  }
  return inputs;
}

}  // namespace

absl::Status RunProgram(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  TW_ASSIGN_OR_RETURN(const Target target, FindTarget(invocation));
  TW_ASSIGN_OR_RETURN(const NamedTensors inputs, ReadInputs(invocation, target));
  RunOptions options{.profile = arguments.run.profile, .call = invocation.call};
  if (arguments.explain) {
    return PrintPlan(std::visit([&](const auto& each) { return each.Explain(inputs, options); },
                                target.runnable));
  }
  std::vector<Named> paths;
  for (const std::string& text : arguments.run.outputs) {
    TW_ASSIGN_OR_RETURN(paths.emplace_back(), SplitNamed("--output", text, target.outputs));
    TW_RETURN_IF_ERROR(CheckOutputName(paths.back().second));
  }

  CallInfo info;
  options.call.info = &info;
  TW_ASSIGN_OR_RETURN(
      const Program::Outputs outputs,
      std::visit([&](const auto& each) { return each.Run(inputs, options); }, target.runnable));
  if (arguments.verbose) PrintCall(info);
  PrintSteps(info);

  // No file is replaced until all have been written.
  std::vector<internal::StagedFile> files;
  for (const auto& [name, path] : paths) {
    if (!outputs.contains(name))
      return Invalid("the model was replaced by one without the output ", name);
    TW_ASSIGN_OR_RETURN(internal::StagedFile file, StageNpy(path, outputs.at(name)));
    files.push_back(std::move(file));
  }
  for (internal::StagedFile& file : files) TW_RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace tilewire::cli
