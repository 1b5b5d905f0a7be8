// Turns a graph and the specs of its inputs into a schedule.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// Takes the arguments of Plan::Make.
absl::StatusOr<std::unique_ptr<Schedule>> MakeSchedule(std::shared_ptr<const Graph> graph,
                                                       absl::Span<const TensorSpec> inputs,
                                                       absl::Span<const ResultLayout> layouts,
                                                       const Cpu& cpu);

int64_t MostScheduleBytes(const Graph& graph, int input_count);

}  // namespace tilewire
