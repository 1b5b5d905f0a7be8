// ComputeService's gRPC methods, which carry bytes between gRPC and the core.
#pragma once

#include <memory>

#include "tilewire/server/execution/resources.h"
#include "tilewire/server/rpc/access.h"
#include "tilewire/server/rpc/open_calls.h"
#include "tilewire/server/telemetry/metrics.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace tilewire::server {

// What the handlers work with.
struct Backend {
  Resources& resources;
  Metrics& metrics;
  const Tokens& tokens;
  OpenCalls& open_calls;
};

// Once in a process, before any gRPC server is built: it hooks into all of their calls.
std::shared_ptr<grpc::Service> MakeComputeService(Backend& backend);

}  // namespace tilewire::server
