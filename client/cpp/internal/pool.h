// The pool that saves a new mapping's page faults.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::internal {

// Keeps the most recently returned of T for a few seconds. T has Mapping's Create, bytes and
// reusable. What the pool hands out may outlive it.
template <typename T>
class Pool : public std::enable_shared_from_this<Pool<T>> {
 public:
  // At least `size` bytes, which is many pages.
  absl::StatusOr<std::shared_ptr<T>> Take(int64_t size) {
    std::unique_ptr<T> item = TakeIdle(size);
    if (!item) {
      // Up to an eighth more, so that calls of about one size can share it.
      const auto unit = static_cast<int64_t>(std::bit_floor<uint64_t>(size) / 8);
      TW_ASSIGN_OR_RETURN(item, T::Create(RoundUp(size, unit)));
    }
    return std::shared_ptr<T>(item.release(), [pool = this->weak_from_this()](T* returned) {
      std::unique_ptr<T> owned(returned);
      if (const auto alive = pool.lock(); alive && owned->reusable()) alive->Keep(std::move(owned));
    });
  }

 private:
  static constexpr size_t kMaxIdle = 32;
  static constexpr int64_t kMaxIdleBytes = int64_t{512} << 20;
  static constexpr std::chrono::seconds kMaxIdleTime{2};

  struct Idle {
    int64_t size() const { return std::ssize(item->bytes()); }

    std::unique_ptr<T> item;
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
  };

  // The newest that fits, as it is the likeliest to be in the cache.
  std::unique_ptr<T> TakeIdle(int64_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        idle_, [&](const Idle& idle) { return idle.size() >= size && idle.size() / 2 < size; });
    if (found == idle_.end()) return nullptr;
    idle_bytes_ -= found->size();
    std::unique_ptr<T> item = std::move(found->item);
    idle_.erase(found);
    return item;
  }

  void Keep(std::unique_ptr<T> item) {
    if (std::ssize(item->bytes()) > kMaxIdleBytes) return;
    std::vector<Idle> dropped;  // Unmapped once the lock is released.
    const std::scoped_lock lock(mutex_);
    if (!StartTrimming()) return;
    idle_.push_front({std::move(item)});
    idle_bytes_ += idle_.front().size();
    dropped = TakeSurplus();
  }

  // Needs the lock.
  std::vector<Idle> TakeSurplus() {
    const auto oldest = std::chrono::steady_clock::now() - kMaxIdleTime;
    std::vector<Idle> surplus;
    while (idle_.size() > kMaxIdle || idle_bytes_ > kMaxIdleBytes ||
           (!idle_.empty() && idle_.back().since <= oldest)) {
      idle_bytes_ -= idle_.back().size();
      surplus.push_back(std::move(idle_.back()));
      idle_.pop_back();
    }
    return surplus;
  }

  // Sees to it that a thread trims the pool until it is empty or gone. Needs the lock.
  bool StartTrimming() try {
    if (trimming_process_ == getpid()) return true;
    std::thread([weak = this->weak_from_this()] {
      for (bool goes_on = true; goes_on;) {
        std::this_thread::sleep_for(kMaxIdleTime / 2);
        const std::shared_ptr<Pool> pool = weak.lock();
        goes_on = pool && pool->Trim();
      }
    }).detach();
    trimming_process_ = getpid();
    return true;
  } catch (const std::system_error&) {
    return false;
  }

  // Whether anything is left.
  bool Trim() {
    std::vector<Idle> dropped;
    const std::scoped_lock lock(mutex_);
    dropped = TakeSurplus();
    if (idle_.empty()) trimming_process_ = 0;
    return !idle_.empty();
  }

  std::mutex mutex_;
  std::deque<Idle> idle_;
  int64_t idle_bytes_ = 0;
  pid_t trimming_process_ = 0;  // A forked process does not inherit the thread.
};

}  // namespace tilewire::internal
