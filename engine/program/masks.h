// Finds how long each row of a padded batch really is, from the masks that its program computes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "tilewire/engine/program/plan.h"

namespace tilewire {

// Returns the part of `graph` that computes the masks. It takes the same inputs, and has an output
// for each mask.
std::shared_ptr<const Graph> MaskGraph(const Graph& graph, const Positions& positions);

// Returns for each row how many positions count, given the row-major results of MaskGraph.
std::vector<int64_t> RealLengths(const Positions& positions, int64_t rows,
                                 absl::Span<const ResultSpec> specs,
                                 absl::Span<std::byte* const> masks);

}  // namespace tilewire
