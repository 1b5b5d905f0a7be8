// The limit on open calls, and the timeout for peers.
#include "tilewire/server/access/open_calls.h"

#include <algorithm>
#include <utility>

#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/limits.h"

namespace tilewire::server {
namespace {

constexpr int64_t kBytesThatAreProgress = 32 * kKiB;
constexpr int kImpatience = 10;

// Calls beyond the limit are open only for as long as it takes to refuse them.
constexpr int kRoomForRefusals = 1024;

}  // namespace

void OpenCall::BeginWaiting() { waiting_since_ = Clock::now() - waited_; }

void OpenCall::EndWaiting(int64_t bytes_moved) {
  waited_ = Clock::now() - waiting_since_.exchange(kNotWaiting);
  moved_ += bytes_moved;
  if (moved_ < kBytesThatAreProgress) return;
  waited_ = {};
  moved_ = 0;
}

OpenCalls::OpenCalls(int max_calls, int tenants, Clock::duration stall_timeout)
    : max_calls_(max_calls), stall_timeout_(stall_timeout), tenants_(tenants) {}

void OpenCalls::SetTenantCount(int tenants) {
  const std::lock_guard lock(mutex_);
  tenants_ = tenants;
}

OpenCalls::Handle OpenCalls::Open(OpenCall::Canceller cancel) {
  const std::lock_guard lock(mutex_);
  // Reflection streams are never admitted, so this is what bounds their threads.
  if (std::ssize(calls_) - admitted_ - watches_ >= kRoomForRefusals) {
    const auto oldest = std::ranges::find_if(calls_, [](const OpenCall& call) {
      return !call.tenant_ && !call.is_watch_ && !call.stalled_;
    });
    if (oldest != calls_.end()) Cancel(*oldest);
  }
  return calls_.emplace(calls_.end(), std::move(cancel));
}

void OpenCalls::Close(Handle call) {
  const std::lock_guard lock(mutex_);
  if (const std::optional<TenantId> tenant = call->tenant_) {
    --admitted_by_tenant_[*tenant];
    if (--admitted_ == 0) emptied_.notify_all();
  }
  if (call->is_watch_) --watches_;
  calls_.erase(call);
}

absl::Status OpenCalls::Admit(OpenCall& call, TenantId tenant) {
  const std::lock_guard lock(mutex_);
  if (draining_) return Error(Reason::kDraining, "the server is shutting down");
  int& own = admitted_by_tenant_[tenant];
  const int share = std::max(max_calls_ / tenants_, 1);
  if (admitted_ >= max_calls_ && own >= share && !CancelLongestStalled()) {
    return Error(Reason::kCallLimit, "too many calls are open: --max-calls is ", max_calls_);
  }
  call.tenant_ = tenant;
  ++own;
  ++admitted_;
  return absl::OkStatus();
}

bool OpenCalls::AdmitWatch(OpenCall& call, int64_t limit) {
  const std::lock_guard lock(mutex_);
  call.is_watch_ = watches_ < limit;
  if (call.is_watch_) ++watches_;
  return call.is_watch_;
}

int OpenCalls::admitted() const {
  const std::lock_guard lock(mutex_);
  return admitted_;
}

void OpenCalls::CancelStalled(bool waiting_for_memory) {
  const Clock::time_point cutoff =
      Clock::now() - stall_timeout_ / (waiting_for_memory ? kImpatience : 1);
  const std::lock_guard lock(mutex_);
  for (OpenCall& call : calls_) {
    if (!call.stalled_ && call.waiting_since_.load() < cutoff) Cancel(call);
  }
}

bool OpenCalls::CancelLongestStalled() {
  OpenCall* longest = nullptr;
  Clock::time_point earliest = Clock::now() - stall_timeout_ / kImpatience;
  for (OpenCall& call : calls_) {
    const Clock::time_point since = call.waiting_since_;
    if (!call.tenant_ || call.stalled_ || since >= earliest) continue;
    longest = &call;
    earliest = since;
  }
  if (longest != nullptr) Cancel(*longest);
  return longest != nullptr;
}

void OpenCalls::Cancel(OpenCall& call) {
  call.stalled_ = true;
  call.cancel_(StallError());
}

void OpenCalls::StopAdmitting() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
}

bool OpenCalls::AwaitNone(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, deadline, [this] { return admitted_ == 0; });
}

absl::Status OpenCalls::StallError() const {
  return Error(Reason::kStalled, "the caller stopped sending or reading: --stall-timeout is ",
               Seconds(stall_timeout_), "s, or a tenth of that while others wait");
}

}  // namespace tilewire::server
