// Leaves out the work on what is only sliced away, as all but a classifier's first position is.
#pragma once

#include <optional>

#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// Returns the schedule's graph with its slices moved from the results of ops to their operands, as
// far as those ops keep the sliced axis apart, or nothing if no slice moves. The nodes keep their
// places and their ops, and strict math gives the outputs the same bits.
std::optional<Graph> Narrowed(const Schedule& schedule);

// Says without planning whether the graph has a slice that might move.
bool SlicesAResult(const Graph& graph);

}  // namespace tilewire
