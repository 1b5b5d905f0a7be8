// Gives each intermediate tensor a place in the workspace, sharing memory between those whose lives
// do not overlap.
#pragma once

#include "absl/status/status.h"
#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// Sets the places of the slots that the steps write, and the sizes of scratch and workspace.
absl::Status LayOutWorkspace(Schedule& schedule);

}  // namespace tilewire
