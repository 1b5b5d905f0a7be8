// The clock for timeouts and measurements.
#pragma once

#include <chrono>

namespace tilewire::server {

using Clock = std::chrono::steady_clock;

inline double Seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace tilewire::server
