// Prometheus metrics, and the HTTP server that shows them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/telemetry/call_record.h"

namespace tilewire::server {

// A value that is read when the server is scraped. One whose name ends in "_total" is a counter.
struct Sample {
  const char* name;
  const char* help;
  double value = 0;
  std::vector<std::pair<std::string, std::string>> labels = {};
};

// CPU time, memory and start time, under the names that all exporters use.
std::vector<Sample> SampleProcess();

// Every label's values come from an enum, so callers cannot add series.
class Metrics {
 public:
  // Samples of one name are next to each other.
  using Sampler = std::function<std::vector<Sample>()>;

  Metrics();
  ~Metrics();

  void Record(const CallRecord& call, const absl::Status& status);

  // Serves /metrics on the address, and returns its port. Once in a process.
  absl::StatusOr<int> Expose(const std::string& address, Sampler sampler);
  // Waits for a scrape that is under way. Later ones get nothing.
  void StopExposing();

 private:
  class Series;
  struct Exposure;

  std::unique_ptr<Series> series_;
  // Lasts as long as the process, since stopping the HTTP library takes up to two seconds.
  static inline Exposure* exposure_ = nullptr;
};

}  // namespace tilewire::server
