// What the server says as it starts: where it listens, what it serves, and what to try next.
#pragma once

#include "tilewire/server/execution/resources.h"
#include "tilewire/server/options.h"

namespace tilewire::server {

// The options have the ports that the system chose.
void LogLoading(const Options& options);
void LogServing(const Options& options, const Resources& resources, bool needs_tokens);

}  // namespace tilewire::server
