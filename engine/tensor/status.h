// Shorthand for making and passing on errors.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace tilewire {

// An INVALID_ARGUMENT status whose message is the pieces joined.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// Returns the same status with "context: " before its message. OK stays OK.
inline absl::Status Annotate(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { annotated.SetPayload(key, value); });
  return annotated;
}

template <typename T>
absl::StatusOr<T> Annotate(absl::StatusOr<T> result, absl::string_view context) {
  if (result.ok()) return result;
  return Annotate(result.status(), context);
}

}  // namespace tilewire

#define TW_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status tw_status = (expression); !tw_status.ok()) return tw_status; \
  } while (false)

#define TW_ASSIGN_OR_RETURN(target, ...) \
  TW_ASSIGN_OR_RETURN_IMPL(TW_JOIN(tw_result_, __LINE__), target, __VA_ARGS__)

#define TW_ASSIGN_OR_RETURN_IMPL(result, target, ...)  \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)

#define TW_JOIN(a, b) TW_JOIN_IMPL(a, b)
#define TW_JOIN_IMPL(a, b) a##b
