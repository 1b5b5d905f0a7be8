#include "tilewire/server/http/http.h"

#include "tilewire/server/base/errors.h"
#include "tilewire/server/inference/json_reply.h"

namespace tilewire::server {
namespace {

int HttpStatusOf(Reason reason) {
  if (reason == Reason::kStalled) return 408;
  switch (CodeOf(reason)) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return RetryCanHelp(reason) ? 429 : 413;
    case absl::StatusCode::kCancelled:
      return 499;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

}  // namespace

HttpReply ErrorReply(const absl::Status& failure) {
  return ErrorReply(HttpStatusOf(ReasonOf(failure)), std::string(failure.message()));
}

HttpReply ErrorReply(int status, std::string_view message) {
  return {status, wire::Payload(R"({"error":)" + JsonString(message) + "}")};
}

}  // namespace tilewire::server
