// Shows the progress of a transfer, or of other long work, on one line of standard error.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "tilewire/client/options.h"

namespace tilewire::cli {

class ProgressBar {
 public:
  // Nothing is drawn for a transfer that is over within `delay`.
  explicit ProgressBar(std::chrono::milliseconds delay) : delay_(delay) {}

  void Update(const Progress& progress);

  // Ends the line of a transfer that was cut short.
  void Finish();

 private:
  using Clock = std::chrono::steady_clock;

  std::chrono::milliseconds delay_;
  Progress last_;
  Clock::time_point started_;
  Clock::time_point next_draw_;
  bool line_open_ = false;
};

// While it lives, shows how long some work has taken, once that is more than a moment.
class WorkTimer {
 public:
  // With `expected`, it shows a bar too.
  explicit WorkTimer(std::string label,
                     std::optional<std::chrono::duration<double>> expected = std::nullopt);

 private:
  std::jthread thread_;
};

}  // namespace tilewire::cli
