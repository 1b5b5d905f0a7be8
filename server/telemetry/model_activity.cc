#include "tilewire/server/telemetry/model_activity.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tilewire::server {
namespace {

constexpr size_t kMostRecentCalls = 4096;
constexpr std::chrono::minutes kRecentTime(1);

prometheus::ClientMetric CounterOf(int64_t value) {
  prometheus::ClientMetric metric;
  metric.counter.value = static_cast<double>(value);
  return metric;
}

}  // namespace

prometheus::Histogram::BucketBoundaries SecondsBuckets() {
  return {25e-6, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05,
          0.1,   0.25, 0.5,    1,    2.5,  5,      10,   30,   120};
}

prometheus::Histogram::BucketBoundaries BatchBuckets() { return {1, 2, 4, 8, 16, 32, 64, 128}; }

void ModelActivity::Record(const CallRecord& call, const absl::Status& status) {
  duration_.Observe(call.phases.total_seconds());
  if (call.batch_size > 0) {
    queue_.Observe(call.phases.seconds(Phase::kQueue));
    compute_.Observe(call.phases.seconds(Phase::kCompute));
    batch_size_.Observe(call.batch_size);
  }
  const std::lock_guard lock(mutex_);
  ++calls_;
  if (!status.ok()) {
    ++errors_.at(static_cast<size_t>(ReasonOf(status)));
    return;
  }
  if (recent_.size() == kMostRecentCalls) recent_.pop_front();
  recent_.push_back({Clock::now(), call.phases.total_seconds(), call.batch_size});
}

ModelActivity::Summary ModelActivity::Summarize() const {
  std::unique_lock lock(mutex_);
  Summary summary = {calls_, std::reduce(errors_.begin(), errors_.end())};
  const Clock::time_point now = Clock::now();
  Clock::time_point since = std::max(now - kRecentTime, created_);
  if (recent_.size() == kMostRecentCalls) since = std::max(since, recent_.front().end);
  std::vector<RecentCall> calls(std::ranges::lower_bound(recent_, since, {}, &RecentCall::end),
                                recent_.end());
  lock.unlock();
  if (calls.empty()) return summary;

  const auto count = static_cast<double>(calls.size());
  std::ranges::sort(calls, {}, &RecentCall::seconds);
  summary.calls_per_second = count / Seconds(now - since);
  summary.median_seconds = calls[calls.size() / 2].seconds;
  summary.p99_seconds = calls[calls.size() * 99 / 100].seconds;
  for (const RecentCall& call : calls) summary.batch_size += call.batch_size / count;
  return summary;
}

void ModelActivity::Collect(std::vector<prometheus::MetricFamily>& families) const {
  using Type = prometheus::MetricType;
  const auto add = [&](const char* name, Type type, prometheus::ClientMetric metric,
                       const char* help) {
    auto family = std::ranges::find(families, name, &prometheus::MetricFamily::name);
    if (family == families.end()) family = families.insert(family, {name, help, type});
    metric.label.push_back({"model", id_.name});
    metric.label.push_back({"version", std::to_string(id_.version)});
    family->metric.push_back(std::move(metric));
  };
  add("tilewire_model_request_duration_seconds", Type::Histogram, duration_.Collect(),
      "From the arrival of a call to a model to its reply.");
  add("tilewire_model_queue_duration_seconds", Type::Histogram, queue_.Collect(),
      "A call's wait for memory and workers.");
  add("tilewire_model_compute_duration_seconds", Type::Histogram, compute_.Collect(),
      "The time that a call's batch took.");
  add("tilewire_model_batch_size", Type::Histogram, batch_size_.Collect(),
      "For each call to a model, how many ran as one.");

  const std::lock_guard lock(mutex_);
  add("tilewire_model_requests_total", Type::Counter, CounterOf(calls_),
      "Finished calls to a model.");
  for (size_t i = 0; i < errors_.size(); ++i) {
    prometheus::ClientMetric metric = CounterOf(errors_[i]);
    metric.label.push_back({"reason", Name(static_cast<Reason>(i))});
    add("tilewire_model_errors_total", Type::Counter, std::move(metric),
        "Failed calls to a model.");
  }
}

}  // namespace tilewire::server
