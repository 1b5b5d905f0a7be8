// Passes serialized messages to and from gRPC as slices.
#pragma once

#include "absl/status/statusor.h"
#include "tilewire/wire/payload.h"

namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace tilewire::wire {

// The payload shares the buffer's slices, and any part of it keeps all of them alive.
absl::StatusOr<Payload> FromByteBuffer(const grpc::ByteBuffer& buffer);

// Large pieces are lent to gRPC, which holds their owners until it has sent or dropped them. Runs
// of small pieces are copied into one slice.
grpc::ByteBuffer ToByteBuffer(const Payload& payload);

}  // namespace tilewire::wire
