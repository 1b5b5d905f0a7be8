// Decides when each call gets its memory and its workers, and which calls run as one.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/runtime/context.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/server/base/tenant.h"
#include "tilewire/server/memory/budget.h"

namespace tilewire::server {

struct Caller {
  TenantId tenant = 0;
  const Cancellation* cancellation = nullptr;
  // It has waited for memory, and left its place in the queue only to receive its operands.
  bool keeps_place = false;
};

// Work whose memory is reserved and whose operands have arrived.
class Job {
 public:
  struct Size {
    int64_t operations = 0;
    int64_t bytes = 0;  // Read and written.
    int threads = 1;
  };

  virtual ~Job() = default;

  virtual Size size() const = 0;

  // One tenant's jobs with the same key may run as one; those with an empty key never do. Only a
  // job that has to wait is asked for its key.
  virtual std::string BatchKey() { return ""; }

  // This may be called on the thread of another job.
  virtual absl::Status RunAlone() = 0;

  // Runs all of `jobs`, of which this is one. After false, each of them is run alone. Any thread
  // may call `spare_worker` when it has no more to do for them, so that the next job need not wait.
  virtual bool RunTogether(absl::Span<Job* const> /*jobs*/,
                           absl::FunctionRef<void()> /*spare_worker*/) {
    return false;
  }
};

// The scheduler has no threads: a job runs on its caller's, at once if workers are free.
//
// Jobs are sorted by size into lanes. Each lane may occupy all workers, and the system's scheduler
// shares the processors between lanes, so a job waits only for jobs of about its own size. Tenants
// take turns in each lane, and in the line for memory. All lines together are one bounded queue.
class Scheduler {
 public:
  struct Stats {
    int queued = 0;
    int busy_workers = 0;
  };

  // Evicts from the caches, for a call that would not fit even if it were the only one.
  using Reclaimer = std::function<void(TenantId tenant, int64_t bytes)>;

  Scheduler(MemoryBudget& budget, Reclaimer reclaim, const Limits& limits, int threads);

  Stats stats() const;
  bool short_of_memory() const { return memory_waiters_ > 0; }

  // Waits for `bytes` of the budget. `held_bytes` is what the call keeps in the transport's buffers
  // until then.
  absl::StatusOr<Reservation> Reserve(Caller& caller, int64_t bytes, int64_t held_bytes);

  // Refuses a job of this size if Run would now, which spares receiving its operands.
  absl::Status CheckRoom(const Caller& caller, const Job::Size& size) const;

  // Waits for workers, and returns once the job has run.
  absl::Status Run(const Caller& caller, Job& job);

 private:
  static constexpr int kLanes = 5;

  enum class State : uint8_t {
    kQueued,
    kChosen,  // It has the workers, or is first in the line for memory.
    kTaken,   // Another job's thread is running it.
    kDone,
  };

  struct Waiter {
    Caller caller;
    Job* job = nullptr;
    Job::Size size;
    std::string batch_key;
    uint64_t arrival = 0;
    State state = State::kQueued;
    absl::Status status;
    std::vector<Waiter*> companions;
    std::condition_variable wake;
  };

  struct Line {
    std::list<Waiter*> waiters;
    std::map<TenantId, uint64_t> last_turns;
    int busy = 0;  // Workers, or 1 while a call is first in the line for memory.
  };

  using Lock = std::unique_lock<std::mutex>;

  int Waiting() const { return queued_ + memory_line_.busy; }
  absl::Status Enqueue(Line& line, Waiter& waiter);
  std::optional<TenantId> TenantToDisplace(TenantId newcomer) const;
  bool DisplaceForNewcomer(TenantId newcomer);
  absl::Status QueueFull() const;
  void Dequeue(Line& line, Waiter& waiter, State state);
  void AwaitTurn(Lock& lock, Line& line, Waiter& waiter);
  void Advance(Line& line, int capacity);
  void TakeCompanions(Line& line, Waiter& leader);
  absl::Status RunChosen(Line& lane, Waiter& leader);
  absl::StatusOr<Reservation> AwaitMemory(const Caller& caller, int64_t bytes);
  std::optional<Reservation> ReclaimAndReserve(TenantId tenant, int64_t bytes);
  absl::Status MemoryBusy(int64_t bytes) const;

  MemoryBudget& budget_;
  const Reclaimer reclaim_;
  const Limits limits_;
  const int threads_;

  mutable std::mutex mutex_;
  std::array<Line, kLanes> lanes_;
  Line memory_line_;
  std::map<TenantId, int> places_;  // How many each tenant holds in the queue.
  int queued_ = 0;
  int64_t held_bytes_ = 0;
  uint64_t sequence_ = 0;
  std::atomic<int> memory_waiters_ = 0;
};

}  // namespace tilewire::server
