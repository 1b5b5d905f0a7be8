// Answers the server's gRPC methods, by carrying bytes between a call and the service.
#pragma once

#include "absl/status/status.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/server/rpc/open_calls.h"
#include "tilewire/server/rpc/rpc.h"
#include "tilewire/server/rpc/tokens.h"
#include "tilewire/server/telemetry/metrics.h"

namespace tilewire::server {

// What the handlers work with.
struct Backend {
  Resources& resources;
  Metrics& metrics;
  const Tokens& tokens;
  OpenCalls& open_calls;
};

// Serves ComputeService and reflection. Any other method is UNIMPLEMENTED.
absl::Status HandleRpc(const Backend& backend, Rpc& rpc);

}  // namespace tilewire::server
