// The result of a call that runs in the background.
#pragma once

#include <chrono>
#include <future>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"

namespace tilewire {

// Destroying a future cancels its call and waits for it, so the call's memory need only outlive the
// future.
template <typename T>
class [[nodiscard]] Future {
 public:
  // Runs `call`, which takes a std::stop_token and returns a StatusOr<T>, on a thread of its own.
  // The token is stopped by Cancel and by `outer`.
  template <typename Call>
  explicit Future(Call call, std::stop_token outer = {}) {
    std::packaged_task<absl::StatusOr<T>(std::stop_token)> task(
        [call = std::move(call), outer = std::move(outer)](const std::stop_token& own) mutable {
          std::stop_source either;
          const auto stop = [&] { either.request_stop(); };
          const std::stop_callback on_cancel(own, stop);
          const std::stop_callback on_outer(outer, stop);
          return call(either.get_token());
        });
    result_ = task.get_future();
    thread_ = std::jthread(std::move(task));
  }

  // Waits for the call to end.
  absl::StatusOr<T> Get() const { return result_.get(); }

  // Whether the call has ended within `timeout`.
  bool WaitFor(std::chrono::nanoseconds timeout) const {
    return result_.wait_for(timeout) == std::future_status::ready;
  }

  // Ends the call with CANCELLED, here and on the server, unless it has already finished.
  void Cancel() { thread_.request_stop(); }

 private:
  std::shared_future<absl::StatusOr<T>> result_;
  std::jthread thread_;
};

}  // namespace tilewire
