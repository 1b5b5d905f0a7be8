// Named lengths: takes them from a graph's inputs, and checks the formulas that use them.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/program/graph.h"

namespace tilewire {

// Returns each named length once, sorted by name, with names that point into the graph. Refuses
// axes of one name that differ.
absl::StatusOr<std::vector<NamedLength>> BindLengths(const Graph& graph,
                                                     absl::Span<const TensorSpec> inputs);

// Checks the declarations, and each formula's syntax and names.
absl::Status CheckFormulas(const Graph& graph);

}  // namespace tilewire
