// Prometheus metrics.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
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

// Every label's values come from an enum or from the model folder, so callers cannot add series.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void Record(const CallRecord& call, const absl::Status& status);

  using Activities = std::vector<std::shared_ptr<const ModelActivity>>;

  // The text of /metrics, with the samples and the models' series added.
  std::string Scrape(const std::vector<Sample>& samples, const Activities& models);

 private:
  class Series;

  std::unique_ptr<Series> series_;
};

}  // namespace tilewire::server
