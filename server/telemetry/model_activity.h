// What the calls to one version of a served model have come to, for the metrics and the status
// page.
#pragma once

#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>

#include <array>
#include <compare>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/telemetry/call_record.h"

namespace tilewire::server {

struct ModelId {
  auto operator<=>(const ModelId&) const = default;

  std::string name;
  int64_t version = 0;
};

// The bounds of the histograms of times, and of batch sizes.
prometheus::Histogram::BucketBoundaries SecondsBuckets();
prometheus::Histogram::BucketBoundaries BatchBuckets();

// It outlasts the replacement of the model's file. Any thread may use it.
class ModelActivity {
 public:
  struct Summary {
    int64_t calls = 0;
    int64_t errors = 0;
    // The rest describes the last minute, or the last 4,096 calls if that is less.
    double calls_per_second = 0;
    double median_seconds = 0;
    double p99_seconds = 0;
    double batch_size = 0;
  };

  explicit ModelActivity(ModelId id) : id_(std::move(id)) {}

  const ModelId& id() const { return id_; }

  void Record(const CallRecord& call, const absl::Status& status);
  Summary Summarize() const;

  // Adds this model's series to the families, which it makes if they are not there.
  void Collect(std::vector<prometheus::MetricFamily>& families) const;

 private:
  struct RecentCall {
    Clock::time_point end;
    double seconds;
    int batch_size;
  };

  const ModelId id_;
  const Clock::time_point created_ = Clock::now();
  prometheus::Histogram duration_{SecondsBuckets()};
  prometheus::Histogram queue_{SecondsBuckets()};
  prometheus::Histogram compute_{SecondsBuckets()};
  prometheus::Histogram batch_size_{BatchBuckets()};

  mutable std::mutex mutex_;
  int64_t calls_ = 0;
  std::array<int64_t, kReasonCount> errors_ = {};
  std::deque<RecentCall> recent_;  // Of those that succeeded. The oldest comes first.
};

}  // namespace tilewire::server
