#include "tilewire/engine/runtime/thread_pool.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace tilewire {
namespace {

// Waking a sleeping thread can take longer than a small op, so waits begin by polling for this
// long.
constexpr std::chrono::microseconds kPatience(200);

// These spins take a few microseconds. Yielding is a system call, and what happens during it is
// noticed late.
constexpr int kSpinsBetweenYields = 128;

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// Returns whether done() came true within kPatience. Other threads may have the processor
// meanwhile.
template <typename F>
bool Poll(F done) {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  for (;; std::this_thread::yield()) {
    for (int spin = 0; spin < kSpinsBetweenYields; ++spin, Pause()) {
      if (done()) return true;
    }
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + kPatience;
    if (now > *deadline) return false;
  }
}

// The work of one Share. The job outlives Share, for the sake of helpers that arrive too late.
class Job {
 public:
  explicit Job(absl::FunctionRef<void(int)> work) : work_(work) {}

  void Help(int worker) {
    uint32_t state = state_.load();
    do {
      if ((state & kClosed) != 0) return;
    } while (!state_.compare_exchange_weak(state, state + 1));
    work_(worker);
    if (state_.fetch_sub(1) == kClosed + 1) state_.notify_one();
  }

  // Turns later helpers away and waits for those at work.
  void Close() {
    state_ |= kClosed;
    if (Poll([&] { return state_ == kClosed; })) return;
    for (uint32_t state = state_; state != kClosed; state = state_) state_.wait(state);
  }

 private:
  static constexpr uint32_t kClosed = 1U << 31;

  absl::FunctionRef<void(int)> work_;
  std::atomic<uint32_t> state_ = 0;  // kClosed, and the number of helpers at work.
};

// Where helpers linger after a job. The ops of a network follow one another within microseconds,
// and handing the next to a helper here is many times quicker than going through oneTBB.
class Lobby {
 public:
  explicit Lobby(int threads) : seats_(threads) {}

  // Returns false if that helper is not waiting. The job must then be enqueued, to be Served.
  bool Offer(int worker, const std::shared_ptr<Job>& job) {
    Seat& seat = seats_[worker];
    State waiting = State::kWaiting;
    if (!seat.state.compare_exchange_strong(waiting, State::kClaimed)) {
      ++enqueued_;
      return false;
    }
    seat.job = job;
    seat.state = State::kOffered;
    return true;
  }

  void Serve(int worker, std::shared_ptr<Job> job) {
    --enqueued_;
    for (; job != nullptr; job = Linger(seats_[worker])) job->Help(worker);
  }

 private:
  enum class State : uint8_t { kEmpty, kWaiting, kClaimed, kOffered };

  struct alignas(64) Seat {
    std::atomic<State> state = State::kEmpty;
    std::shared_ptr<Job> job;
  };

  // Waits for the next job. Returns null if nothing came, or if the thread is wanted for a job that
  // was enqueued.
  std::shared_ptr<Job> Linger(Seat& seat) const {
    State empty = State::kEmpty;
    if (enqueued_ > 0 || !seat.state.compare_exchange_strong(empty, State::kWaiting))
      return nullptr;
    Poll([&] { return seat.state != State::kWaiting || enqueued_ > 0; });
    State waiting = State::kWaiting;
    if (seat.state.compare_exchange_strong(waiting, State::kEmpty)) return nullptr;
    while (!Poll([&] { return seat.state == State::kOffered; })) continue;
    std::shared_ptr<Job> job = std::move(seat.job);
    seat.state = State::kEmpty;
    return job;
  }

  std::vector<Seat> seats_;
  std::atomic<int> enqueued_ = 0;
};

}  // namespace

// Callers never enter the arena, where they would queue for a slot behind one another's work.
struct ThreadPool::Arena : tbb::task_arena {
  explicit Arena(int workers)
      : tbb::task_arena(workers, /*reserved_for_masters=*/0),
        lobby(std::make_shared<Lobby>(workers + 1)) {
    // Unless told, oneTBB starts no more threads than there are processors.
    if (workers >= tbb::info::default_concurrency()) {
      allowance.emplace(tbb::global_control::max_allowed_parallelism, workers + 1);
    }
    initialize();
  }

  std::shared_ptr<Lobby> lobby;  // Helpers may outlast the pool.
  std::optional<tbb::global_control> allowance;
};

ThreadPool::ThreadPool(int threads)
    : threads_(std::max(threads, 1)),
      arena_(threads > 1 ? std::make_unique<Arena>(threads - 1) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Share(int workers, absl::FunctionRef<void(int)> work) {
  const auto job = std::make_shared<Job>(work);
  for (int worker = 1; worker < std::min(workers, threads_); ++worker) {
    if (arena_->lobby->Offer(worker, job)) continue;
    auto help = [lobby = arena_->lobby, job, worker] { lobby->Serve(worker, job); };
#ifdef TW_THREAD_SANITIZER
    // ThreadSanitizer cannot see how a prebuilt oneTBB hands a task over, and would report each as
    // a race.
    std::thread(std::move(help)).detach();
#else
    arena_->enqueue(std::move(help));
#endif
  }
  work(0);
  job->Close();
}

}  // namespace tilewire
