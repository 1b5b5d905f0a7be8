// The text of plans, calls and profiles.
#include "tilewire/cli/reports.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tilewire::cli {

absl::Status PrintPlan(const absl::StatusOr<CallPlan>& plan) {
  if (plan.ok()) std::cout << plan->text << (plan->text.ends_with('\n') ? "" : "\n");
  return plan.status();
}

void PrintCall(const CallInfo& info) {
  absl::FPrintF(stderr, "request %s to %s, %s: %s on %s, batch of %d\n", info.request_id,
                info.replica, Name(info.transport), info.algorithm, info.isa, info.batch_size);
  absl::FPrintF(stderr, "decode %.3f ms, queue %.3f ms, compute %.3f ms, encode %.3f ms\n",
                info.decode_seconds / kMillisecond, info.queue_seconds / kMillisecond,
                info.compute_seconds / kMillisecond, info.encode_seconds / kMillisecond);
}

void PrintSteps(const CallInfo& info) {
  for (const StepInfo& step : info.steps) {
    absl::FPrintF(stderr, "%10.3f ms  %-14s %-14s %s\n", step.seconds / kMillisecond, step.op,
                  step.algorithm, absl::StrJoin(step.nodes, ", "));
  }
}

absl::Status Reworded(const absl::Status& status, absl::string_view message) {
  absl::Status reworded(status.code(), message);
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { reworded.SetPayload(key, value); });
  return reworded;
}

}  // namespace tilewire::cli
