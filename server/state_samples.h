// The metrics that are read from the server's parts when it is scraped.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewire/server/execution/resources.h"
#include "tilewire/server/telemetry/metrics.h"

namespace tilewire::server {

struct FrontEndCounts {
  int open_calls = 0;
  int connections = 0;
  int64_t refused_connections = 0;
};

std::vector<Sample> SampleState(Resources& resources, const FrontEndCounts& counts);

}  // namespace tilewire::server
