// The reason codes that failures carry, so that programs need not parse their prose.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"

namespace tilewire::server {

enum class Reason : uint8_t {
  kInvalidArgument,
  kBrokenStream,
  kGraphLimit,
  kRankLimit,
  kViewStepsLimit,
  kMissingHandle,
  kMissingRegion,
  kMissingModel,
  kModelLoading,
  kModelFailed,
  kUnsupported,
  kOverflow,
  kQueueFull,
  kMemoryBusy,
  kStoreBusy,
  kCallLimit,
  kAllocationFailed,
  kMemoryLimit,
  kStoreLimit,
  kMessageLimit,
  kOperationsLimit,
  kUnauthenticated,
  kDeadlineExceeded,
  kCancelled,
  kStalled,
  kDraining,
  kInternal,
};

inline constexpr int kReasonCount = static_cast<int>(Reason::kInternal) + 1;

// "queue_full" and so on: the value of the trailer and of the metric's label.
const char* Name(Reason reason);

absl::StatusCode CodeOf(Reason reason);

// Whether the same call may succeed later, as the load changes.
bool RetryCanHelp(Reason reason);

// A status with the reason's code.
absl::Status WithReason(Reason reason, absl::string_view message);

// The same. A RESOURCE_EXHAUSTED one also says whether a retry can help.
absl::Status MakeError(Reason reason, std::string message);

template <typename... Pieces>
absl::Status Error(Reason reason, const Pieces&... pieces) {
  return MakeError(reason, absl::StrCat(pieces...));
}

// The reason given to Error or, for the engine's failures, the one that the code implies.
Reason ReasonOf(const absl::Status& failure);

// The standard library throws when it gets no memory or no thread. This makes a status of that.
absl::Status Guarded(absl::FunctionRef<absl::Status()> work);

absl::Status MissingHandlesError(absl::Span<const std::string> handles);

// Comma-separated, and no more than fit in a trailer. Empty for other failures.
std::string MissingHandlesOf(const absl::Status& failure);

// A caller's text as a message shows it: in quotes, with control characters escaped, and cut short.
std::string Quoted(std::string_view text);

// "512 bytes" or "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace tilewire::server
