// The front end for GRPCInferenceService, from serialized requests to serialized replies.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// The reply holds its memory in the budget while it lives.
using UnaryServer = absl::StatusOr<wire::Payload> (*)(Call& call, wire::Payload request);

struct InferenceMethod {
  std::string_view path;
  Method method;
  UnaryServer serve;
};

// Null for a probe, and for the paths of other services.
const InferenceMethod* FindInferenceMethod(std::string_view path);

// The reply to ServerLive or ServerReady, which like any health check need no token.
std::optional<wire::Payload> AnswerProbe(std::string_view path, bool is_ready);

}  // namespace tilewire::server
