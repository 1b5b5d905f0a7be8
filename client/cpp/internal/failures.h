// What a failed attempt means for the rest of its call.
#pragma once

#include <chrono>
#include <optional>

#include "absl/status/status.h"
#include "tilewire/client/internal/channel.h"

namespace tilewire::internal {

// Whether the replica is out of reach, as opposed to a server or a proxy refusing the call.
bool IsOutage(const absl::Status& status, const CallContext& context);

// Whether a proxy cut the stream off, as it does if it loses its server or finds it too long.
bool IsReset(const absl::Status& status);

// The least wait before a retry, or nothing if none can help.
std::optional<std::chrono::milliseconds> PushbackOf(const absl::Status& status,
                                                    const CallContext& context);

// Adds the likely cause to a failure that looks like a proxy's limit on the size of a request.
absl::Status WithProxyAdvice(const absl::Status& status);

}  // namespace tilewire::internal
