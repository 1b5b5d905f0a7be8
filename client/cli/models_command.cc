// The command that lists the served models.
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tilewire/cli/commands.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {
namespace {

using Declarations = std::vector<ModelInfo::Declaration>;

const char* NameOf(Math math) { return math == Math::kFast ? "fast" : "strict"; }

// A model's names must not reach a terminal as control characters.
std::string Printable(const std::string& text) {
  std::string printable;
  for (const char& c : text) {
    printable += absl::ascii_iscntrl(c) ? absl::CEscape({&c, 1}) : std::string(1, c);
  }
  return printable;
}

void PrintTensors(const char* role, const Declarations& tensors) {
  for (const auto& [name, dtype, shape, axis_names] : tensors) {
    std::vector<std::string> lengths;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_named = axis < axis_names.size() && !axis_names[axis].empty();
      lengths.push_back(shape[axis] >= 0 ? std::to_string(shape[axis])
                        : is_named       ? axis_names[axis]
                                         : "any");
    }
    absl::PrintF("  %-6s  %s  %s [%s]\n", role, Printable(name), Name(dtype),
                 Printable(absl::StrJoin(lengths, ", ")));
  }
}

void PrintModel(const ModelInfo& model) {
  absl::PrintF("%s  version %d  %s", Printable(model.name), model.version, Name(model.state));
  if (model.state == ModelInfo::State::kReady) {
    absl::PrintF("  %s math  %.1f MiB", NameOf(model.math),
                 static_cast<double>(model.bytes) / (1 << 20));
  }
  absl::PrintF("\n");
  PrintTensors("input", model.inputs);
  PrintTensors("output", model.outputs);
  if (!model.error.empty()) absl::PrintF("  error   %s\n", Printable(model.error));
}

nlohmann::json TensorsAsJson(const Declarations& tensors) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [name, dtype, shape, axis_names] : tensors) {
    list.push_back(
        {{"name", name}, {"dtype", Name(dtype)}, {"shape", shape}, {"axis_names", axis_names}});
  }
  return list;
}

}  // namespace

absl::Status Models(const Invocation& invocation) {
  TW_ASSIGN_OR_RETURN(const std::vector<ModelInfo> models,
                      invocation.client.ListModels(invocation.call));
  if (!invocation.arguments.json) {
    if (models.empty())
      std::cerr << "The server has no models. It serves those in its --model-dir.\n";
    for (const ModelInfo& model : models) PrintModel(model);
    return absl::OkStatus();
  }
  nlohmann::json list = nlohmann::json::array();
  for (const ModelInfo& model : models) {
    list.push_back({{"name", model.name},
                    {"version", model.version},
                    {"state", Name(model.state)},
                    {"error", model.error},
                    {"inputs", TensorsAsJson(model.inputs)},
                    {"outputs", TensorsAsJson(model.outputs)},
                    {"math", NameOf(model.math)},
                    {"bytes", model.bytes}});
  }
  std::cout << list << "\n";
  return absl::OkStatus();
}

}  // namespace tilewire::cli
