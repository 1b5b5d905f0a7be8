// The names of the metadata that calls and replies carry.
#pragma once

namespace tilewire::wire {

// In a call, optional. In every reply's trailers.
inline constexpr char kRequestIdKey[] = "x-request-id";
// In a call: a W3C trace context.
inline constexpr char kTraceParentKey[] = "traceparent";
// In a call: kBearerPrefix and a token.
inline constexpr char kAuthorizationKey[] = "authorization";
inline constexpr char kBearerPrefix[] = "Bearer ";

// With every failure: a short code for its cause.
inline constexpr char kReasonKey[] = "tilewire-reason";
// With NOT_FOUND: the handles that the replica lacks, separated by commas.
inline constexpr char kMissingHandlesKey[] = "tilewire-missing-handles";
// With RESOURCE_EXHAUSTED: milliseconds to wait before a retry, negative where none can help.
inline constexpr char kRetryPushbackKey[] = "grpc-retry-pushback-ms";

// In the headers of an Execute reply, which are sent once the server is ready for the chunks.
inline constexpr char kAdmittedKey[] = "tilewire-admitted";

}  // namespace tilewire::wire
