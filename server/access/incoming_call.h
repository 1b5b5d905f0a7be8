// What any transport knows of one call, apart from its content.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "tilewire/server/access/open_calls.h"

namespace tilewire::server {

// Any thread may ask whether the call is cancelled. The rest is for one thread at a time.
class IncomingCall {
 public:
  virtual std::string peer() const = 0;
  virtual std::chrono::system_clock::time_point deadline() const = 0;
  virtual OpenCall& open_call() = 0;

  // Empty if the caller did not send it.
  virtual std::string_view Header(const char* key) const = 0;

  // This can take a system call.
  virtual bool IsCancelled() = 0;

  // It leaves with the outcome: as a trailer in gRPC, and as a header in HTTP.
  virtual void AddTrailer(const char* key, const std::string& value) = 0;

 protected:
  ~IncomingCall() = default;
};

}  // namespace tilewire::server
