// Puts a graph's nodes in an order in which they can run.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/program/graph.h"

namespace tilewire {

// Checks the graph's structure, and lists every node after those whose results it reads. Nodes
// that are already in such an order keep it.
absl::StatusOr<std::vector<int>> OrderNodes(const Graph& graph, int input_count);

}  // namespace tilewire
