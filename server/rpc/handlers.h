// Answers the server's gRPC methods, by carrying bytes between a call and its front end.
#pragma once

#include "absl/status/status.h"
#include "tilewire/server/access/call_handler.h"
#include "tilewire/server/rpc/rpc.h"

namespace tilewire::server {

// Serves ComputeService, GRPCInferenceService and reflection. Any other method is UNIMPLEMENTED.
absl::Status HandleRpc(const Backend& backend, Rpc& rpc);

}  // namespace tilewire::server
