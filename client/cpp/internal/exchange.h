// One attempt at a call on one replica.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/client/info.h"
#include "tilewire/client/internal/channel.h"
#include "tilewire/client/internal/replicas.h"
#include "tilewire/client/internal/request.h"
#include "tilewire/client/internal/shared_memory.h"
#include "tilewire/v1/service.pb.h"

namespace tilewire::internal {

struct Reply {
  v1::ExecuteResponse header;  // Whichever way the call travelled.
  v1::CallInfo info;
  std::map<std::string, Tensor> results;
  Transport transport = Transport::kUnary;
};

// What an attempt may use.
struct Route {
  Replica& replica;
  const CallContext& context;
  const std::function<void(const Progress&)>& progress;
  int64_t stream_threshold;
  SharedMemory& memory;
  SharedSocket socket;  // Null keeps the attempt off shared memory.
};

// Below this, copying a tensor through the socket costs no more than a region's bookkeeping.
inline constexpr int64_t kMinStagedBytes = int64_t{64} << 10;

// Leaves the request's uploads described but without storage, and its results row-major.
void ResetPlacement(Request& request);

// The layout in which to ask for a result over the socket. An OrderedLayout needs `spec`.
absl::Status AskForLayout(const Download& download);

// Chooses how each tensor travels, makes the call and collects the results. A result can use shared
// memory only if its `spec` is known.
absl::StatusOr<Reply> Exchange(Request& request, const Route& route);

}  // namespace tilewire::internal
