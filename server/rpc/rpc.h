// gRPC's side of one call: its headers, messages and trailers. gRPC stays behind this header.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tilewire/server/rpc/open_calls.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// Reads and writes block, and the time that they wait for the peer counts towards --stall-timeout.
// Any thread may ask whether the call is cancelled. The rest is for one thread at a time.
class Rpc {
 public:
  // The method, such as "/tilewire.v1.ComputeService/MatMul".
  virtual std::string_view path() const = 0;
  virtual std::string peer() const = 0;
  virtual std::chrono::system_clock::time_point deadline() const = 0;
  virtual OpenCall& open_call() = 0;

  // Empty if the caller did not send it.
  virtual std::string_view Header(const char* key) const = 0;

  // This can take a system call.
  virtual bool IsCancelled() = 0;

  // The next message, or nothing once the caller has closed its side or the call is cancelled.
  virtual absl::StatusOr<std::optional<wire::Payload>> Read() = 0;

  // Sends the reply's headers at once, with this one among them. It must come before any Write.
  virtual void SendHeader(const char* key, const std::string& value) = 0;

  // False if the call has ended.
  virtual bool Write(const wire::Payload& message) = 0;

  // These two leave with the status, in one write, once the handler has returned.
  virtual void SetReply(const wire::Payload& message) = 0;
  virtual void AddTrailer(const char* key, const std::string& value) = 0;

 protected:
  ~Rpc() = default;
};

// Answers a call, and returns the status that the caller gets.
using RpcHandler = std::function<absl::Status(Rpc&)>;

}  // namespace tilewire::server
