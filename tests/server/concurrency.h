// Puts threads into known states, so that tests of concurrency depend on no timing.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <future>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "tilewire/server/scheduling/scheduler.h"

namespace tilewire::server {

inline void WaitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::cerr << "a condition never came true\n";
      std::abort();  // Other threads are stuck, so the test could not end.
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

// Calls work(0) to work(threads - 1) at once.
inline void InParallel(int threads, const std::function<void(int)>& work) {
  std::vector<std::jthread> running;
  for (int i = 0; i < threads; ++i) running.emplace_back(work, i);
}

class Switch final : public Cancellation {
 public:
  void Cancel() { cancelled_ = true; }
  absl::Status Check() const override {
    return cancelled_ ? absl::CancelledError("switched off") : absl::OkStatus();
  }

 private:
  std::atomic<bool> cancelled_ = false;
};

// Occupies all workers of the lane for `operations` until it is destroyed.
class Blocker final : private Job {
 public:
  Blocker(Scheduler& scheduler, int64_t operations) : operations_(operations) {
    done_ = std::async(std::launch::async, [&] { return scheduler.Run({0, &never_}, *this); });
    started_.get_future().wait();
  }
  ~Blocker() override {
    released_.set_value();
    done_.wait();
  }

 private:
  Size size() const override { return {.operations = operations_, .threads = 1024}; }
  absl::Status RunAlone() override {
    started_.set_value();
    release_.wait();
    return absl::OkStatus();
  }

  int64_t operations_;
  Switch never_;
  std::promise<void> started_;
  std::promise<void> released_;
  std::future<void> release_ = released_.get_future();
  std::future<absl::Status> done_;
};

}  // namespace tilewire::server
