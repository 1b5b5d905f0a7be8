// Serializes and parses messages without copying their tensors' bytes.
//
// On the wire a message is ordinary protobuf, with each tensor's bytes in `data`. In memory, such a
// tensor has `streamed` instead, whose id is an index into the Payloads that go with the message.
// So a unary call looks like the header of an Execute stream whose chunks have all arrived.
//
// A tensor may also keep its bytes in `data`, at the cost of a copy. Decode leaves small ones
// there, and all of those inside a Program, which must outlive the call and hash the same
// everywhere.
//
// slices.h carries the serialized bytes to and from gRPC.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "google/protobuf/message.h"
#include "tilewire/v1/tensor.pb.h"
#include "tilewire/wire/payload.h"

namespace tilewire::wire {

// Protobuf's limit on one message.
inline constexpr int64_t kMaxMessageBytes = (int64_t{1} << 31) - 1;

// Below this size, copying bytes costs less than keeping track of them.
inline constexpr int64_t kMinPayloadBytes = int64_t{4} << 10;

// The size of chunk that streams fastest.
inline constexpr int64_t kChunkBytes = int64_t{1} << 20;

// Serializes a unary message. Fails with RESOURCE_EXHAUSTED beyond kMaxMessageBytes. Without
// payloads it serializes the message as it is, which suits the headers of Execute.
absl::StatusOr<Payload> Encode(const google::protobuf::Message& message,
                               absl::Span<const Payload> payloads = {});

// Parses a unary message. Fails with INVALID_ARGUMENT on malformed bytes. A peer may have set
// `streamed` itself, so look a tensor's bytes up with FindPayload.
absl::StatusOr<Payloads> Decode(const Payload& serialized, google::protobuf::Message* message);

// The payload of a decoded tensor's `streamed`, or INVALID_ARGUMENT if there is none.
absl::StatusOr<const Payload*> FindPayload(const Payloads& payloads,
                                           const v1::StreamedData& streamed);

struct Chunk {
  uint32_t id = 0;
  Payload data;
};

// Serializes an ExecuteRequest or ExecuteResponse that holds a chunk.
Payload EncodeChunk(const Chunk& chunk);

// Decodes an ExecuteRequest or ExecuteResponse. Returns its chunk if it holds one. Otherwise parses
// it into `message`, where `streamed` means what it does on the wire.
absl::StatusOr<std::optional<Chunk>> DecodeStreamed(const Payload& serialized,
                                                    google::protobuf::Message* message);

}  // namespace tilewire::wire
