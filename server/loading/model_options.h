// What the flags say about the model folder.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "tilewire/server/base/limits.h"

namespace tilewire::server {

struct ModelOptions {
  std::string folder;                                                 // Empty for none.
  std::chrono::milliseconds scan_interval = std::chrono::seconds(1);  // 0 leaves it to SIGHUP.
  std::string cache;                                                  // Empty for none.
  int64_t cache_limit = 8 * kGiB;
  std::chrono::milliseconds convert_timeout = std::chrono::minutes(5);
  int64_t convert_memory_limit = 0;
};

}  // namespace tilewire::server
