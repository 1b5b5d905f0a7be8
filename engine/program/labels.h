// What errors about the parts of a graph start with.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "tilewire/engine/program/graph.h"

namespace tilewire {

inline std::string Label(const Node& node) {
  if (node.name.empty()) return Name(node.op);
  return absl::StrCat("node \"", node.name, "\" (", Name(node.op), ")");
}

inline std::string Label(const Output& output) {
  return absl::StrCat("output \"", output.name, "\"");
}

inline std::string InputLabel(const Graph& graph, int64_t input) {
  if (input >= std::ssize(graph.input_names)) return absl::StrCat("input ", input);
  return absl::StrCat("input \"", graph.input_names[input], "\"");
}

}  // namespace tilewire
