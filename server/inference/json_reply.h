// Encodes the Open Inference Protocol's replies as JSON, with any binary tensors after it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "google/protobuf/message.h"
#include "tilewire/server/inference/json_request.h"

namespace tilewire::server {

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// Every field by its name. Unlike protobuf's own JSON, it has 64-bit integers as numbers.
std::string ToJson(const google::protobuf::Message& message);

// One field of a message, in the same way.
std::string ToJson(const google::protobuf::Message& message, int field_number);

struct JsonReply {
  wire::Payload body;
  // This is set if binary tensors follow the JSON.
  std::optional<int64_t> json_bytes;
};

// Runs the request, and encodes its reply.
absl::StatusOr<JsonReply> AnswerInferRequest(const ModelPtr& model, const JsonRequest& request,
                                             Call& call);

}  // namespace tilewire::server
