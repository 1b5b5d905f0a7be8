// The command that runs a saved program or an ONNX model.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tilewire/cli/commands.h"
#include "tilewire/cli/npy.h"
#include "tilewire/cli/operands.h"
#include "tilewire/cli/reports.h"
#include "tilewire/cli/values.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/converter.h"

namespace tilewire::cli {
namespace {

std::vector<std::string> ConverterOptions(const RunArguments& run) {
  std::vector<std::string> options;
  if (!run.math.empty()) options.push_back("--math=" + run.math);
  for (const std::string& shape : run.shapes) options.push_back("--shape=" + shape);
  for (const std::string& constant : run.constants) options.push_back("--constant=" + constant);
  return options;
}

absl::StatusOr<Program> Load(const Invocation& invocation) {
  const auto& [arguments, client, call] = invocation;
  const std::string& name = arguments.run.program;
  const std::vector<std::string> options = ConverterOptions(arguments.run);
  if (!absl::EndsWithIgnoreCase(name, ".onnx")) {
    if (!options.empty()) return Invalid(options[0], " is for an .onnx file, not for ", name);
    TW_ASSIGN_OR_RETURN(const std::string path, InputPath(name));
    return client.LoadFile(path, call);
  }
  TW_ASSIGN_OR_RETURN(const std::filesystem::path converter, Annotate(wire::FindConverter(), name));
  TW_ASSIGN_OR_RETURN(const wire::Descriptor file, wire::ConvertOnnx(converter, name, options));
  absl::StatusOr<Program> program = client.LoadFile(file.path(), call);
  if (program.ok()) return program;
  return Reworded(program.status(),
                  absl::StrReplaceAll(program.status().message(), {{file.path(), name}}));
}

// Splits NAME=VALUE. Where the program has one name, it may be left out.
absl::StatusOr<std::pair<std::string, std::string>> SplitNamed(
    const char* kind, const std::string& text, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (text.starts_with(name + "=")) return std::pair(name, text.substr(name.size() + 1));
  }
  if (names.size() == 1 && text.find('=') == std::string::npos) return std::pair(names[0], text);
  return BadValue(kind, text, "NAME=VALUE with a NAME among: " + absl::StrJoin(names, ", "));
}

absl::StatusOr<NamedTensors> ReadInputs(const Invocation& invocation, const Program& program) {
  std::vector<std::string> names;
  for (const Program::Input& input : program.inputs()) names.push_back(input.name);
  std::map<std::string, std::string> casts;
  for (const std::string& text : invocation.arguments.run.casts) {
    TW_ASSIGN_OR_RETURN(const auto named, SplitNamed("--as", text, names));
    casts[named.first] = named.second;
  }
  NamedTensors inputs;
  for (const std::string& text : invocation.arguments.run.inputs) {
    TW_ASSIGN_OR_RETURN(const auto named, SplitNamed("an input", text, names));
    const auto& [name, source] = named;
    TW_ASSIGN_OR_RETURN(TensorView view,
                        OpenOperand(invocation.client, {.source = source, .as = casts[name]}));
    TW_ASSIGN_OR_RETURN(const TensorSpec spec, view.Spec());
    const DType declared = std::ranges::find(program.inputs(), name, &Program::Input::name)->dtype;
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
  const auto& [arguments, client, call] = invocation;
  TW_ASSIGN_OR_RETURN(const Program program, Load(invocation));
  TW_ASSIGN_OR_RETURN(const NamedTensors inputs, ReadInputs(invocation, program));
  if (arguments.explain) return PrintPlan(program.Explain(inputs, {.call = call}));
  std::vector<std::pair<std::string, std::string>> paths;
  for (const std::string& text : arguments.run.outputs) {
    TW_ASSIGN_OR_RETURN(paths.emplace_back(), SplitNamed("--output", text, program.output_names()));
  }

  CallInfo info;
  RunOptions options{.profile = arguments.run.profile, .call = call};
  options.call.info = &info;
  TW_ASSIGN_OR_RETURN(const Program::Outputs outputs, program.Run(inputs, options));
  if (arguments.verbose) PrintCall(info);
  PrintSteps(info);

  // No file is replaced until all have been written.
  std::vector<internal::StagedFile> files;
  for (const auto& [name, path] : paths) {
    TW_ASSIGN_OR_RETURN(internal::StagedFile file, StageNpy(path, outputs.at(name)));
    files.push_back(std::move(file));
  }
  for (internal::StagedFile& file : files) TW_RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace tilewire::cli
