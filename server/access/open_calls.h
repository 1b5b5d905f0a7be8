// Keeps count of the calls that hold a thread, and cuts off those whose peer has stalled.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "absl/status/status.h"
#include "tilewire/server/base/clock.h"
#include "tilewire/server/base/tenant.h"

namespace tilewire::server {

class OpenCall {
 public:
  // Ends the call from any thread, with this failure, and wakes it from a read or a write.
  using Canceller = std::function<void(const absl::Status&)>;

  explicit OpenCall(Canceller cancel) : cancel_(std::move(cancel)) {}

  // Time spent waiting adds up until the peer has moved some tens of kilobytes, so a trickle of
  // tiny messages counts as a stall.
  void BeginWaiting();
  void EndWaiting(int64_t bytes_moved);

  bool stalled() const { return stalled_; }

 private:
  friend class OpenCalls;

  static constexpr Clock::time_point kNotWaiting = Clock::time_point::max();

  const Canceller cancel_;
  std::atomic<Clock::time_point> waiting_since_ = kNotWaiting;
  std::atomic<bool> stalled_ = false;
  Clock::duration waited_ = {};
  int64_t moved_ = 0;
  std::optional<TenantId> tenant_;  // Once it is admitted.
  bool is_watch_ = false;
};

class OpenCalls {
 public:
  using Handle = std::list<OpenCall>::iterator;

  OpenCalls(int max_calls, int tenants, Clock::duration stall_timeout);

  // Changes the number of tenants that share --max-calls.
  void SetTenantCount(int tenants);

  // For every call with a thread, also those of services that are not ours, such as reflection.
  Handle Open(OpenCall::Canceller cancel);
  void Close(Handle call);

  // Counts the call against --max-calls. At that limit, a tenant below its share still gets in, and
  // so does a call that can take the place of a stalled one.
  absl::Status Admit(OpenCall& call, TenantId tenant);
  // Lets a watch on health stay open, unless `limit` are. It counts against no other limit, and
  // nothing waits for it to end.
  bool AdmitWatch(OpenCall& call, int64_t limit);

  int admitted() const;

  // Peers get a tenth of the timeout while others are `waiting_for_memory`, which they may hold.
  void CancelStalled(bool waiting_for_memory);

  // From now on, Admit refuses with UNAVAILABLE.
  void StopAdmitting();

  // Says whether the admitted calls all ended in time.
  bool AwaitNone(Clock::time_point deadline);

  absl::Status StallError() const;

 private:
  bool CancelLongestStalled();
  void Cancel(OpenCall& call);

  const int max_calls_;
  const Clock::duration stall_timeout_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::list<OpenCall> calls_;
  int tenants_;
  std::map<TenantId, int> admitted_by_tenant_;
  int admitted_ = 0;
  int watches_ = 0;
  bool draining_ = false;
};

}  // namespace tilewire::server
