// The table of reasons, and how they ride on a status.
#include "tilewire/server/base/errors.h"

#include <array>
#include <cstddef>
#include <new>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tilewire::server {
namespace {

using Code = absl::StatusCode;

constexpr char kReasonKey[] = "tilewire/reason";
constexpr char kHandlesKey[] = "tilewire/missing-handles";

// By default, nginx refuses a reply whose trailers exceed 4 KiB. These handles take 2,600 bytes.
constexpr size_t kMostHandlesInTrailer = 40;

struct ReasonTraits {
  const char* name;
  Code code;
  bool transient = false;
};

constexpr std::array<ReasonTraits, kReasonCount> kReasons = {{
    {"invalid_argument", Code::kInvalidArgument},
    {"broken_stream", Code::kInvalidArgument},
    {"graph_limit", Code::kInvalidArgument},
    {"rank_limit", Code::kInvalidArgument},
    {"view_steps_limit", Code::kInvalidArgument},
    {"missing_handle", Code::kNotFound},
    {"missing_region", Code::kNotFound},
    {"missing_model", Code::kNotFound},
    {"model_loading", Code::kUnavailable, true},
    {"model_failed", Code::kFailedPrecondition},
    {"unsupported", Code::kUnimplemented},
    {"overflow", Code::kOutOfRange},
    {"queue_full", Code::kResourceExhausted, true},
    {"memory_busy", Code::kResourceExhausted, true},
    {"store_busy", Code::kResourceExhausted, true},
    {"call_limit", Code::kResourceExhausted, true},
    {"allocation_failed", Code::kResourceExhausted, true},
    {"memory_limit", Code::kResourceExhausted},
    {"store_limit", Code::kResourceExhausted},
    {"message_limit", Code::kResourceExhausted},
    {"operations_limit", Code::kResourceExhausted},
    {"unauthenticated", Code::kUnauthenticated},
    {"deadline_exceeded", Code::kDeadlineExceeded},
    {"cancelled", Code::kCancelled},
    {"stalled", Code::kCancelled},
    {"draining", Code::kUnavailable, true},
    {"internal", Code::kInternal},
}};

const ReasonTraits& TraitsOf(Reason reason) { return kReasons.at(static_cast<size_t>(reason)); }

}  // namespace

const char* Name(Reason reason) { return TraitsOf(reason).name; }

absl::StatusCode CodeOf(Reason reason) { return TraitsOf(reason).code; }

bool RetryCanHelp(Reason reason) { return TraitsOf(reason).transient; }

absl::Status WithReason(Reason reason, absl::string_view message) {
  absl::Status status(CodeOf(reason), message);
  status.SetPayload(kReasonKey, absl::Cord(Name(reason)));
  return status;
}

absl::Status MakeError(Reason reason, std::string message) {
  const ReasonTraits& traits = TraitsOf(reason);
  if (traits.code == Code::kResourceExhausted) {
    message += traits.transient ? "; a retry may succeed" : "; a retry cannot help";
  }
  return WithReason(reason, message);
}

Reason ReasonOf(const absl::Status& failure) {
  if (const auto name = failure.GetPayload(kReasonKey)) {
    for (size_t i = 0; i < kReasons.size(); ++i) {
      if (*name == kReasons[i].name) return static_cast<Reason>(i);
    }
  }
  if (failure.code() == Code::kResourceExhausted) return Reason::kAllocationFailed;
  for (const Reason reason : {Reason::kInvalidArgument, Reason::kOverflow,
                              Reason::kDeadlineExceeded, Reason::kCancelled}) {
    if (CodeOf(reason) == failure.code()) return reason;
  }
  return Reason::kInternal;
}

absl::Status Guarded(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Error(Reason::kAllocationFailed, "the system is out of memory, within --memory-limit");
  } catch (const std::system_error& error) {
    return Error(Reason::kAllocationFailed, "the system is out of resources: ", error.what());
  }
}

absl::Status MissingHandlesError(absl::Span<const std::string> handles) {
  const std::string others =
      handles.size() > 1 ? absl::StrCat(" and ", handles.size() - 1, " more") : "";
  absl::Status status =
      Error(Reason::kMissingHandle, "this replica does not hold the handle ", handles.front(),
            others, "; upload it again, or send it inline with `keep`");
  const std::string listed = absl::StrJoin(handles.subspan(0, kMostHandlesInTrailer), ",");
  status.SetPayload(kHandlesKey, absl::Cord(listed));
  return status;
}

std::string MissingHandlesOf(const absl::Status& failure) {
  return std::string(failure.GetPayload(kHandlesKey).value_or(absl::Cord()));
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 1024;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(std::string(text.substr(0, kLongest))), "\"");
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " bytes");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrFormat("%.4g %s", amount, kUnits.at(unit));
}

}  // namespace tilewire::server
