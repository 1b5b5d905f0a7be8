// Finds out what parsing a message would cost, without parsing it.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// Two bytes on the wire can become a submessage a hundred times that size, so a message's length
// says little about the memory that it takes.
struct MessageCost {
  // The parsed message's structure, and the graph and the views that are made from it.
  int64_t structure_bytes = 0;
  // The tensors' bytes that the parser copies.
  int64_t copied_bytes = 0;

  int64_t total() const { return structure_bytes + copied_bytes; }
};

// Whether large tensors outside a program stay in the serialized message, as with wire::Decode.
enum class LargeTensors : uint8_t { kCopied, kLeftInPlace };

// Refuses a message beyond --max-message-size, or whose structure is beyond --max-header-size.
absl::StatusOr<MessageCost> MeasureMessage(const wire::Payload& serialized,
                                           const google::protobuf::Descriptor& type,
                                           LargeTensors large_tensors, const Limits& limits);

// Refuses a reply whose tensors would not fit one message. The error ends with the advice.
absl::Status CheckFitsOneMessage(int64_t bytes, const char* advice);

}  // namespace tilewire::server
