// The front end for ComputeService. It turns serialized requests into tasks for execution, and
// their results into serialized replies. Carrying those bytes over gRPC is the job of server/rpc.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// Both directions of an Execute call. Only one thread uses it at a time.
class MessageStream {
 public:
  virtual ~MessageStream() = default;

  // Tells the caller that the call is admitted and its chunks are wanted. Comes before any Write.
  virtual void Invite() = 0;
  // The next ExecuteRequest, or nothing once the caller has closed its side.
  virtual absl::StatusOr<std::optional<wire::Payload>> Read() = 0;
  virtual absl::Status Write(const wire::Payload& response) = 0;
};

// The reply to a request of `call.record.method`. It holds its memory in the budget while it lives.
absl::StatusOr<wire::Payload> ServeUnary(Call& call, wire::Payload request);

absl::Status ServeStream(Call& call, MessageStream& stream);

}  // namespace tilewire::server
