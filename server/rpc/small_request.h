// Reads the requests of the standard services, which hold no more than a name.
#pragma once

#include <google/protobuf/message_lite.h>

#include <array>
#include <optional>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/rpc/rpc.h"

namespace tilewire::server {

// Returns false once the caller has closed its side.
inline absl::StatusOr<bool> ReadSmallRequest(Rpc& rpc, const char* service,
                                             google::protobuf::MessageLite& request) {
  constexpr int64_t kLongest = 4096;  // Anybody may send one.
  TW_ASSIGN_OR_RETURN(const std::optional<wire::Payload> message, rpc.Read());
  if (!message) return false;
  if (message->size() > kLongest) {
    return Invalid("a ", service, " request may have at most ", kLongest, " bytes");
  }
  std::array<std::byte, kLongest> bytes = {};
  message->CopyTo(bytes.data());
  if (request.ParseFromArray(bytes.data(), static_cast<int>(message->size()))) return true;
  return Invalid("the message is not a ", service, " request");
}

}  // namespace tilewire::server
