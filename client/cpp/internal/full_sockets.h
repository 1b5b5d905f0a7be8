// Ends connections to a server that has stopped reading.
#pragma once

#include <string>

namespace tilewire::internal {

// Shuts down this process's connections to gRPC's `target` that cannot take another byte.
//
// gRPC ends no RPC while a write of its bytes is blocked, whatever its deadline, and the call
// cannot return while gRPC holds the caller's memory. Nor does gRPC tell which socket it uses.
void ShutDownFullSockets(const std::string& target);

}  // namespace tilewire::internal
