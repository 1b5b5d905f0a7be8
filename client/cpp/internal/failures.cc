// Sorts failures by their codes, their trailers and gRPC's messages.
#include "tilewire/client/internal/failures.h"

#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::internal {
namespace {

// gRPC tells of a plain HTTP reply, and of a stream reset with INTERNAL_ERROR, only in its message.
constexpr char kHttpStatus[] = "http2 header with status: ";
constexpr char kReset[] = "RST_STREAM with error code 2";

bool IsFromServer(const absl::Status& status) {
  return status.GetPayload(wire::kReasonKey).has_value();
}

}  // namespace

bool IsOutage(const absl::Status& status, const CallContext& context) {
  if (absl::IsUnavailable(status)) return true;
  // A server that stops cancels the calls that it has not finished.
  if (absl::IsCancelled(status)) return !context.stop.stop_requested();
  return (absl::IsInternal(status) || absl::IsUnknown(status)) && !IsFromServer(status) &&
         !absl::StrContains(status.message(), kHttpStatus);
}

bool IsReset(const absl::Status& status) {
  return absl::StrContains(status.message(), kReset) && !IsFromServer(status);
}

std::optional<std::chrono::milliseconds> PushbackOf(const absl::Status& status,
                                                    const CallContext& context) {
  if (IsOutage(status, context)) return std::chrono::milliseconds(0);
  int32_t wait = 0;
  if (absl::SimpleAtoi(TrailerOf(status, wire::kRetryPushbackKey), &wait) && wait >= 0) {
    return std::chrono::milliseconds(wait);
  }
  return std::nullopt;
}

absl::Status WithProxyAdvice(const absl::Status& status) {
  if (absl::StrContains(status.message(), absl::StrCat(kHttpStatus, 413))) {
    return Annotate(status, "a proxy refused the request as too large; raise its limit");
  }
  if (!IsReset(status)) return status;
  return Annotate(status, "the stream was reset, perhaps by a proxy that finds it too large");
}

}  // namespace tilewire::internal
