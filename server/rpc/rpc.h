// gRPC's side of one call: its headers, messages and trailers. gRPC stays behind this header.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tilewire/server/access/incoming_call.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// Reads and writes block, and the time that they wait for the peer counts towards --stall-timeout.
class Rpc : public IncomingCall {
 public:
  // The method, such as "/tilewire.v1.ComputeService/MatMul".
  virtual std::string_view path() const = 0;

  // The next message, or nothing once the caller has closed its side or the call is cancelled.
  virtual absl::StatusOr<std::optional<wire::Payload>> Read() = 0;

  // Sends the reply's headers at once, with this one among them. It must come before any Write.
  virtual void SendHeader(const char* key, const std::string& value) = 0;

  // False if the call has ended.
  virtual bool Write(const wire::Payload& message) = 0;

  // It leaves with the status, in one write, once the handler has returned.
  virtual void SetReply(const wire::Payload& message) = 0;

 protected:
  ~Rpc() = default;
};

// Answers a call, and returns the status that the caller gets.
using RpcHandler = std::function<absl::Status(Rpc&)>;

}  // namespace tilewire::server
