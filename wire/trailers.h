// The names of the metadata that calls and replies carry.
#pragma once

namespace tilewire::wire {

// The request's id, which a call may carry and every reply's trailers do.
inline constexpr char kRequestIdKey[] = "x-request-id";
// A call carries its W3C trace context under this key.
inline constexpr char kTraceParentKey[] = "traceparent";
// A call carries kBearerPrefix and a token under this key.
inline constexpr char kAuthorizationKey[] = "authorization";
inline constexpr char kBearerPrefix[] = "Bearer ";

// Every failure carries a short code for its cause.
inline constexpr char kReasonKey[] = "tilewire-reason";
// A NOT_FOUND reply lists the handles that the replica lacks, separated by commas.
inline constexpr char kMissingHandlesKey[] = "tilewire-missing-handles";
// A RESOURCE_EXHAUSTED reply gives the milliseconds to wait before a retry, which are negative
// where no retry can help.
inline constexpr char kRetryPushbackKey[] = "grpc-retry-pushback-ms";

// This key is in the headers of an Execute reply, which are sent once the server is ready for the
// chunks.
inline constexpr char kAdmittedKey[] = "tilewire-admitted";

}  // namespace tilewire::wire
