// Tells how a call would run, how it ran or why it failed.
#pragma once

#include "absl/status/statusor.h"
#include "tilewire/client/info.h"

namespace tilewire::cli {

inline constexpr double kMillisecond = 1e-3;

// To standard output. Passes a failure on.
absl::Status PrintPlan(const absl::StatusOr<CallPlan>& plan);

// These two go to standard error.
void PrintCall(const CallInfo& info);
void PrintSteps(const CallInfo& info);

// The same failure, with its code and its request's id, in other words.
absl::Status Reworded(const absl::Status& status, absl::string_view message);

}  // namespace tilewire::cli
