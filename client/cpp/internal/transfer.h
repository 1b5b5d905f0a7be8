// Moves a request and its reply over a channel, as one message each or as an Execute stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/client/internal/exchange.h"
#include "tilewire/wire/payload.h"

namespace tilewire::internal {

// Gives the place for the `size` bytes of the result that `message` describes.
using Receiver = absl::FunctionRef<absl::StatusOr<std::span<std::byte>>(
    const std::string& name, const v1::Tensor& message, int64_t size)>;

// Both fill in the reply's header and info. The request's `streamed` ids index `payloads`.
absl::Status TransferUnary(v1::ExecuteRequest& request, const wire::Payloads& payloads,
                           const Route& route, Receiver receive, Reply& reply);
// With `ask_first`, the payloads wait until the server has admitted the call.
absl::Status TransferStream(v1::ExecuteRequest& request, const wire::Payloads& payloads,
                            bool ask_first, const Route& route, Receiver receive, Reply& reply);

// The error for a reply that breaks the protocol.
absl::Status BadReply(absl::string_view cause);

}  // namespace tilewire::internal
