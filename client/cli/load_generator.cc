// Runs the callers, one thread each.
#include "tilewire/cli/load_generator.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <thread>

#include "absl/strings/ascii.h"

namespace tilewire::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void RecordSuccess(const CallInfo& info, double latency, LoadReport& report) {
  report.latencies.push_back(latency);
  report.operations += static_cast<double>(info.operations);
  report.batch_sizes += info.batch_size;
  report.phase_seconds["decode"] += info.decode_seconds;
  report.phase_seconds["queue"] += info.queue_seconds;
  report.phase_seconds["compute"] += info.compute_seconds;
  report.phase_seconds["encode"] += info.encode_seconds;
  const double served =
      info.decode_seconds + info.queue_seconds + info.compute_seconds + info.encode_seconds;
  report.phase_seconds["transport"] += std::max(latency - served, 0.0);
}

void RecordFailure(const absl::Status& status, LoadReport& report) {
  const std::string reason = ReasonOf(status);
  ++report.errors[reason.empty() ? absl::AsciiStrToLower(absl::StatusCodeToString(status.code()))
                                 : reason];
  report.first_error.Update(status);
}

}  // namespace

double LoadReport::Percentile(double share) const {
  if (latencies.empty()) return 0;
  const auto rank = static_cast<size_t>(std::ceil(share * static_cast<double>(latencies.size())));
  return latencies[std::clamp<size_t>(rank, 1, latencies.size()) - 1];
}

LoadReport RunLoad(const Pace& pace, const std::function<absl::Status(CallInfo&)>& call) {
  LoadReport report;
  std::mutex mutex;
  std::atomic<int64_t> next = 0;
  const Clock::time_point start = Clock::now();
  const auto elapsed = [start] { return Seconds(Clock::now() - start); };

  const auto caller = [&] {
    for (int64_t index = next++; index < pace.calls; index = next++) {
      const Seconds due = pace.rate ? Seconds(static_cast<double>(index) / *pace.rate) : elapsed();
      if (pace.duration && std::max(due, elapsed()) >= *pace.duration) return;
      if (pace.rate) std::this_thread::sleep_for(due - elapsed());
      CallInfo info;
      const absl::Status status = call(info);
      const Seconds latency = elapsed() - due;
      const std::scoped_lock lock(mutex);
      status.ok() ? RecordSuccess(info, latency.count(), report) : RecordFailure(status, report);
    }
  };
  std::vector<std::jthread> others(pace.concurrency - 1);
  for (std::jthread& thread : others) thread = std::jthread(caller);
  caller();
  others.clear();

  // At a rate, the last call's share of the time lasts until the next would have been due.
  report.seconds = elapsed().count();
  if (pace.rate) {
    report.seconds =
        std::max(report.seconds, static_cast<double>(report.latencies.size()) / *pace.rate);
  }
  std::ranges::sort(report.latencies);
  return report;
}

}  // namespace tilewire::cli
