// Makes many calls at a set concurrency or rate, and sums up how they went.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tilewire/client/info.h"

namespace tilewire::cli {

// The run ends with whichever of `duration` and `calls` is reached first.
struct Pace {
  int concurrency = 1;
  // Calls a second. Without it, each caller goes on as soon as it has its answer.
  std::optional<double> rate;
  std::optional<std::chrono::nanoseconds> duration;
  int64_t calls = std::numeric_limits<int64_t>::max();
};

struct LoadReport {
  // The latency that this share of the successful calls stayed within, in seconds.
  double Percentile(double share) const;

  double seconds = 0;
  std::vector<double> latencies;  // Of the successful calls, sorted.
  // Sums over those calls.
  double operations = 0;
  double batch_sizes = 0;
  std::map<std::string, double> phase_seconds;
  std::map<std::string, int64_t> errors;  // By reason.
  absl::Status first_error;
};

// `call` makes one call and fills in its info. With a rate, latency counts from the time that a
// call was due, so a server that falls behind cannot hide it.
LoadReport RunLoad(const Pace& pace, const std::function<absl::Status(CallInfo&)>& call);

}  // namespace tilewire::cli
