// Server reflection, through which tools such as grpcurl learn the services and their messages.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "tilewire/server/rpc/rpc.h"

namespace tilewire::server {

// gRPC's own reflection would not list a service that the generic service answers.
bool IsReflection(std::string_view path);
absl::Status ServeReflection(Rpc& rpc);

}  // namespace tilewire::server
