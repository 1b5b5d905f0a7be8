// Where a program's time went in one recent call.
#pragma once

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "tilewire/engine/program/plan.h"
#include "tilewire/server/base/clock.h"

namespace tilewire::server {

struct Profile {
  std::vector<Dims> input_shapes;
  std::vector<StepDescription> steps;
  std::vector<double> seconds;  // Each step has an entry.
  Clock::time_point time;
};

// A call that is timed runs alone and with all its padding. So one is timed only when somebody has
// read a profile that is no longer fresh.
class ProfileSampler {
 public:
  Profile Read() {
    constexpr std::chrono::seconds kFresh(10);
    const std::lock_guard lock(mutex_);
    if (!is_from_a_caller_ || Clock::now() - profile_.time > kFresh) is_wanted_ = true;
    return profile_;
  }

  // Whether the call that asks is to be timed.
  bool TakeTurn() {
    return is_wanted_.load(std::memory_order_relaxed) && is_wanted_.exchange(false);
  }

  void Store(Profile profile, bool is_from_a_caller) {
    const std::lock_guard lock(mutex_);
    profile_ = std::move(profile);
    is_from_a_caller_ = is_from_a_caller;
  }

 private:
  std::atomic<bool> is_wanted_ = false;
  std::mutex mutex_;
  Profile profile_;
  bool is_from_a_caller_ = false;
};

}  // namespace tilewire::server
