// A thread that waits on descriptors until it is destroyed.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <exception>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "tilewire/server/base/file_descriptor.h"

namespace tilewire::server {

class PollThread {
 public:
  // Each round asks `watch` what to wait for, and gives `handle` the outcome, at the latest after
  // `period`.
  PollThread(std::chrono::milliseconds period, std::function<std::vector<pollfd>()> watch,
             std::function<void(const std::vector<pollfd>&)> handle)
      : period_(period), watch_(std::move(watch)), handle_(std::move(handle)) {}

  ~PollThread() {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

 private:
  bool RunRound() {
    try {
      std::vector<pollfd> watched = watch_();
      watched.push_back({.fd = stop_.get(), .events = POLLIN});
      poll(watched.data(), watched.size(), static_cast<int>(period_.count()));
      if (watched.back().revents != 0) return false;
      watched.pop_back();
      handle_(watched);
    } catch (const std::exception&) {
      std::this_thread::sleep_for(period_);  // Out of memory. The next round may find some.
    }
    return true;
  }

  std::chrono::milliseconds period_;
  std::function<std::vector<pollfd>()> watch_;
  std::function<void(const std::vector<pollfd>&)> handle_;
  FileDescriptor stop_{eventfd(0, EFD_CLOEXEC)};
  std::thread thread_{[this] {
    while (RunRound()) {
    }
  }};
};

}  // namespace tilewire::server
