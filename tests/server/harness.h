// The service in this process, called with serialized messages as gRPC would call it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/service/service.h"
#include "tilewire/v1/service.pb.h"

namespace tilewire::server {

// Protobuf's text format, as an ExecuteRequest.
v1::ExecuteRequest ParseRequest(const std::string& text);

struct Origin {
  TenantId tenant = 0;
  const Cancellation* cancellation = nullptr;
};

class Harness {
 public:
  using UnaryFunction = decltype(&ServeUnary);

  explicit Harness(const std::function<void(Limits&)>& adjust = nullptr, int threads = 1);

  Resources& resources() { return resources_; }

  // Sends the request's call to its unary method. The reply comes back in the same wrapping.
  absl::StatusOr<v1::ExecuteResponse> Unary(const v1::ExecuteRequest& request, Origin origin = {});
  absl::StatusOr<std::string> UnaryBytes(Method method, const std::string& request,
                                         Origin origin = {}, UnaryFunction serve = ServeUnary);

  // `on_reply` sees each message as it is written.
  absl::Status Stream(const std::vector<v1::ExecuteRequest>& requests,
                      const std::function<void(const v1::ExecuteResponse&)>& on_reply,
                      Origin origin = {});

  // What calls hold, which is nothing once they have ended.
  int64_t reserved_bytes();

  Call MakeCall(Method method, Origin origin = {});

 private:
  Resources resources_;
};

template <typename Element>
std::string BytesOfVector(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

}  // namespace tilewire::server
