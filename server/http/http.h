// HTTP's side of one call: its request and its reply. The HTTP library stays behind this header.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tilewire/server/access/incoming_call.h"
#include "tilewire/server/inference/request_body.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// Reading the body blocks, and the time that it waits for the peer counts towards --stall-timeout.
class HttpRequest : public IncomingCall, public RequestBody {
 public:
  // HEAD appears as GET, and gets the same reply without its body.
  virtual std::string_view method() const = 0;
  // The path as it was sent, without any query.
  virtual std::string_view path() const = 0;
  virtual int64_t received_bytes() const = 0;

 protected:
  ~HttpRequest() = default;
};

struct HttpReply {
  int status = 200;
  wire::Payload body;
  const char* content_type = "application/json";
};

// A body of {"error": "..."}, with the status that stands for the failure's reason.
HttpReply ErrorReply(const absl::Status& failure);
HttpReply ErrorReply(int status, std::string_view message);

using HttpHandler = std::function<HttpReply(HttpRequest&)>;

}  // namespace tilewire::server
