// The queue, its lanes, and the forming of batches.
#include "tilewire/server/scheduling/scheduler.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"

namespace tilewire::server {
namespace {

// A waiting call learns of its cancellation only by asking.
constexpr auto kCancellationPoll = std::chrono::milliseconds(20);

// A core does about this much arithmetic in the time that it takes to move one byte.
constexpr int64_t kOperationsPerByte = 8;

// The first lane takes jobs of up to some 50 us on one core, and each lane after it 32 times more.
constexpr int64_t kFirstLaneCost = int64_t{1} << 22;
constexpr int64_t kLaneRatio = 32;

// Beyond this, a larger batch gains nothing and keeps its first caller waiting.
constexpr int64_t kMostOperationsInBatch = int64_t{1} << 35;

// A call that needs no more than this part of the budget may pass those that wait for memory.
constexpr int64_t kSmallShareOfMemory = 64;

size_t LaneOf(const Job::Size& size, size_t lanes) {
  const int64_t cost = std::max(size.operations, SaturatingProduct(size.bytes, kOperationsPerByte));
  size_t lane = 0;
  for (int64_t bound = kFirstLaneCost; cost > bound && lane + 1 < lanes; bound *= kLaneRatio) {
    ++lane;
  }
  return lane;
}

// Other threads wait for a job's outcome, so there must be one even when the heap is exhausted.
template <typename Work>
absl::Status CatchingBadAlloc(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("");  // The one kind of status that allocates nothing.
  }
}

}  // namespace

Scheduler::Scheduler(MemoryBudget& budget, Reclaimer reclaim, const Limits& limits, int threads)
    : budget_(budget), reclaim_(std::move(reclaim)), limits_(limits), threads_(threads) {}

Scheduler::Stats Scheduler::stats() const {
  const std::lock_guard lock(mutex_);
  int busy = 0;
  for (const Line& lane : lanes_) busy += lane.busy;
  return {.queued = Waiting(), .busy_workers = std::min(busy, threads_)};
}

absl::StatusOr<Reservation> Scheduler::Reserve(Caller& caller, int64_t bytes, int64_t held_bytes) {
  if (!short_of_memory() || bytes <= budget_.capacity() / kSmallShareOfMemory) {
    if (auto reservation = budget_.TryReserve(Account::kWork, bytes))
      return *std::move(reservation);
  }
  if (!short_of_memory()) {
    if (auto reservation = ReclaimAndReserve(caller.tenant, bytes)) return *std::move(reservation);
  }

  Waiter waiter = {.caller = caller};
  Lock lock(mutex_);
  // Under pressure gRPC cancels calls at random, so those that wait leave it half of its buffers.
  if (held_bytes_ > 0 && held_bytes_ + held_bytes > limits_.TransportBytes() / 2) {
    return MemoryBusy(bytes);
  }
  TW_RETURN_IF_ERROR(Enqueue(memory_line_, waiter));
  held_bytes_ += held_bytes;
  ++memory_waiters_;
  const absl::Cleanup leave = [&] {
    if (!lock.owns_lock()) lock.lock();
    held_bytes_ -= held_bytes;
    --memory_waiters_;
    if (waiter.state != State::kChosen) return;
    memory_line_.busy = 0;
    Advance(memory_line_, 1);
  };
  Advance(memory_line_, 1);
  AwaitTurn(lock, memory_line_, waiter);
  if (waiter.state == State::kDone) return waiter.status;
  lock.unlock();
  caller.keeps_place = true;
  return AwaitMemory(caller, bytes);
}

absl::StatusOr<Reservation> Scheduler::AwaitMemory(const Caller& caller, int64_t bytes) {
  for (;;) {
    const MemoryBudget::Usage seen = budget_.usage();
    if (auto reservation = ReclaimAndReserve(caller.tenant, bytes)) return *std::move(reservation);
    // With no call at work, nothing is going to come free.
    const auto idle = [](const MemoryBudget::Usage& usage) {
      return usage.work + usage.promised == 0;
    };
    if (idle(seen) && idle(budget_.usage())) return MemoryBusy(bytes);
    TW_RETURN_IF_ERROR(caller.cancellation->Check());
    budget_.WaitForRelease(seen, kCancellationPoll);
  }
}

std::optional<Reservation> Scheduler::ReclaimAndReserve(TenantId tenant, int64_t bytes) {
  const MemoryBudget::Usage usage = budget_.usage();
  const int64_t lacking_even_alone =
      bytes - (budget_.capacity() - usage.cache - usage.pinned - usage.requests);
  if (lacking_even_alone > 0) reclaim_(tenant, lacking_even_alone);
  return budget_.TryReserve(Account::kWork, bytes);
}

absl::Status Scheduler::MemoryBusy(int64_t bytes) const {
  return Error(Reason::kMemoryBusy, "the call needs ", FormatBytes(bytes),
               ", and other calls and the store hold too much of --memory-limit of ",
               FormatBytes(limits_.memory_limit));
}

absl::Status Scheduler::CheckRoom(const Caller& caller, const Job::Size& size) const {
  const std::lock_guard lock(mutex_);
  const bool has_room = Waiting() < limits_.max_queue || caller.keeps_place ||
                        lanes_.at(LaneOf(size, lanes_.size())).busy < threads_ ||
                        TenantToDisplace(caller.tenant);
  return has_room ? absl::OkStatus() : QueueFull();
}

absl::Status Scheduler::Run(const Caller& caller, Job& job) {
  Waiter waiter = {.caller = caller, .job = &job, .size = job.size()};
  Line& lane = lanes_.at(LaneOf(waiter.size, lanes_.size()));
  Lock lock(mutex_);
  if (lane.busy >= threads_ && limits_.max_batch > 1) {
    lock.unlock();
    waiter.batch_key = job.BatchKey();
    lock.lock();
  }
  if (lane.busy < threads_) {
    lane.busy += waiter.size.threads;
  } else {
    TW_RETURN_IF_ERROR(Enqueue(lane, waiter));
    AwaitTurn(lock, lane, waiter);
    if (waiter.state == State::kDone) return waiter.status;
  }
  lock.unlock();
  return RunChosen(lane, waiter);
}

absl::Status Scheduler::RunChosen(Line& lane, Waiter& leader) {
  const auto spare_worker = [&] {
    const std::lock_guard lock(mutex_);
    if (leader.size.threads == 1) return;
    --leader.size.threads;
    --lane.busy;
    Advance(lane, threads_);
  };
  const auto run_together = [&] {
    std::vector<Job*> jobs = {leader.job};
    for (const Waiter* companion : leader.companions) jobs.push_back(companion->job);
    return leader.job->RunTogether(jobs, spare_worker) ? absl::OkStatus() : absl::AbortedError("");
  };
  if (leader.companions.empty() || !CatchingBadAlloc(run_together).ok()) {
    leader.status = CatchingBadAlloc([&] { return leader.job->RunAlone(); });
    for (Waiter* companion : leader.companions) {
      companion->status = CatchingBadAlloc([&] { return companion->job->RunAlone(); });
    }
  }

  const std::lock_guard lock(mutex_);
  lane.busy -= leader.size.threads;
  Advance(lane, threads_);
  for (Waiter* companion : leader.companions) {
    companion->state = State::kDone;
    companion->wake.notify_one();
  }
  return leader.status;
}

absl::Status Scheduler::Enqueue(Line& line, Waiter& waiter) {
  int& places = places_[waiter.caller.tenant];
  if (Waiting() >= limits_.max_queue && !waiter.caller.keeps_place &&
      !DisplaceForNewcomer(waiter.caller.tenant)) {
    return QueueFull();
  }
  // Whatever Advance needs is allocated here, where a failure affects this call alone.
  line.last_turns.try_emplace(waiter.caller.tenant);
  if (!waiter.batch_key.empty()) waiter.companions.reserve(static_cast<size_t>(limits_.max_batch));
  line.waiters.push_back(&waiter);
  waiter.arrival = ++sequence_;
  ++places;
  ++queued_;
  return absl::OkStatus();
}

// The tenant that holds the most places, if taking one from it evens the shares out.
std::optional<TenantId> Scheduler::TenantToDisplace(TenantId newcomer) const {
  const auto heaviest =
      std::ranges::max_element(places_, {}, [](const auto& entry) { return entry.second; });
  const auto own = places_.find(newcomer);
  const int held = own == places_.end() ? 0 : own->second;
  if (heaviest == places_.end() || heaviest->second <= held + 1) return std::nullopt;
  return heaviest->first;
}

// Refuses that tenant's latest call.
bool Scheduler::DisplaceForNewcomer(TenantId newcomer) {
  const std::optional<TenantId> heaviest = TenantToDisplace(newcomer);
  if (!heaviest) return false;

  Line* latest_line = nullptr;
  Waiter* latest = nullptr;
  const auto search = [&, tenant = *heaviest](Line& line) {
    for (Waiter* waiter : line.waiters) {
      if (waiter->caller.tenant != tenant) continue;
      if (latest != nullptr && latest->arrival > waiter->arrival) continue;
      latest = waiter;
      latest_line = &line;
    }
  };
  search(memory_line_);
  std::ranges::for_each(lanes_, search);
  if (latest == nullptr) return false;
  latest->status = QueueFull();
  Dequeue(*latest_line, *latest, State::kDone);
  return true;
}

absl::Status Scheduler::QueueFull() const {
  return Error(Reason::kQueueFull, "the queue is full: --max-queue is ", limits_.max_queue);
}

void Scheduler::Dequeue(Line& line, Waiter& waiter, State state) {
  line.waiters.erase(std::ranges::find(line.waiters, &waiter));
  --places_[waiter.caller.tenant];
  --queued_;
  waiter.state = state;
  if (state != State::kTaken) waiter.wake.notify_one();
}

// Returns with the waiter chosen or done.
void Scheduler::AwaitTurn(Lock& lock, Line& line, Waiter& waiter) {
  const auto chosen_or_done = [&] {
    return waiter.state == State::kChosen || waiter.state == State::kDone;
  };
  while (!waiter.wake.wait_for(lock, kCancellationPoll, chosen_or_done)) {
    // A batch is using its buffers, so it stays even if it is cancelled.
    if (waiter.state == State::kTaken) return waiter.wake.wait(lock, chosen_or_done);
    lock.unlock();
    absl::Status status = CatchingBadAlloc([&] { return waiter.caller.cancellation->Check(); });
    lock.lock();
    if (status.ok() || waiter.state != State::kQueued) continue;
    waiter.status = std::move(status);
    Dequeue(line, waiter, State::kDone);
  }
}

// Chooses the oldest call of the tenant whose last turn is the longest ago, while there is room.
void Scheduler::Advance(Line& line, int capacity) {
  while (line.busy < capacity && !line.waiters.empty()) {
    Waiter& next = **std::ranges::min_element(line.waiters, {}, [&](const Waiter* waiter) {
      return line.last_turns[waiter->caller.tenant];
    });
    line.last_turns[next.caller.tenant] = ++sequence_;
    line.busy += next.size.threads;
    Dequeue(line, next, State::kChosen);
    if (!next.batch_key.empty()) TakeCompanions(line, next);
  }
}

void Scheduler::TakeCompanions(Line& line, Waiter& leader) {
  int64_t operations = leader.size.operations;
  for (auto next = line.waiters.begin();
       next != line.waiters.end() && std::ssize(leader.companions) + 1 < limits_.max_batch;) {
    Waiter& waiter = **next++;
    if (waiter.caller.tenant != leader.caller.tenant || waiter.batch_key != leader.batch_key)
      continue;
    if (waiter.size.operations > kMostOperationsInBatch - operations) break;
    operations += waiter.size.operations;
    leader.companions.push_back(&waiter);
    Dequeue(line, waiter, State::kTaken);
  }
}

}  // namespace tilewire::server
