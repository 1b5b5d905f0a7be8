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

namespace tilewire {
namespace {

// One call of Share. It outlives that call, for the sake of helpers that arrive too late.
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
    // The last piece usually ends sooner than a sleeping thread could be woken.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
    for (uint32_t state = state_ |= kClosed; state != kClosed; state = state_.load()) {
      if (std::chrono::steady_clock::now() < patience) {
        std::this_thread::yield();
      } else {
        state_.wait(state);
      }
    }
  }

 private:
  static constexpr uint32_t kClosed = 1U << 31;

  absl::FunctionRef<void(int)> work_;
  std::atomic<uint32_t> state_ = 0;  // kClosed, and the number of helpers at work.
};

}  // namespace

// Callers never enter the arena, where they would queue for a slot behind one another's work.
struct ThreadPool::Arena : tbb::task_arena {
  explicit Arena(int workers) : tbb::task_arena(workers, /*reserved_for_masters=*/0) {
    // Unless told, oneTBB starts no more threads than there are processors.
    if (workers >= tbb::info::default_concurrency()) {
      allowance.emplace(tbb::global_control::max_allowed_parallelism, workers + 1);
    }
    initialize();
  }

  std::optional<tbb::global_control> allowance;
};

ThreadPool::ThreadPool(int threads)
    : threads_(std::max(threads, 1)),
      arena_(threads > 1 ? std::make_unique<Arena>(threads - 1) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Share(int workers, absl::FunctionRef<void(int)> work) {
  const auto job = std::make_shared<Job>(work);
  for (int worker = 1; worker < std::min(workers, threads_); ++worker) {
    arena_->enqueue([job, worker] { job->Help(worker); });
  }
  work(0);
  job->Close();
}

}  // namespace tilewire
