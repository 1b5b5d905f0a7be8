// How the memory limit is divided by default.
#include "tilewire/server/base/limits.h"

#include <algorithm>

#include "tilewire/server/base/errors.h"

namespace tilewire::server {

void Limits::SetMemory(int64_t bytes) {
  memory_limit = bytes;
  store_limit = memory_limit / 2;
  plan_cache_limit = memory_limit / 64;
  shared_memory_limit = memory_limit;
  // Clients stream what exceeds 4 MiB, so that much must always pass.
  max_message_size = std::clamp(TransportBytes() / 2, 8 * kMiB, kGiB);
}

int64_t Limits::TransportBytes() const {
  return std::clamp(128 * kMiB, memory_limit / 8, memory_limit / 4);
}

int64_t Limits::BudgetBytes() const {
  const int64_t process = std::min(32 * kMiB, memory_limit / 8);
  return memory_limit - TransportBytes() - process;
}

std::vector<std::pair<std::string, int64_t>> Limits::ByFlag() const {
  return {
      {"memory-limit", memory_limit},
      {"store-limit", store_limit},
      {"plan-cache-limit", plan_cache_limit},
      {"shared-memory-limit", shared_memory_limit},
      {"max-message-size", max_message_size},
      {"max-header-size", max_header_size},
      {"max-operations", max_operations},
      {"max-rank", max_rank},
      {"max-view-steps", max_view_steps},
      {"max-graph-nodes", max_graph_nodes},
      {"max-queue", max_queue},
      {"max-batch", max_batch},
      {"max-calls", max_calls},
      {"max-connections", max_connections},
      {"max-streams", max_streams},
  };
}

absl::Status CheckRank(int64_t rank, const Limits& limits) {
  if (rank <= limits.max_rank) return absl::OkStatus();
  return Error(Reason::kRankLimit, "rank ", rank, " exceeds --max-rank of ", limits.max_rank);
}

}  // namespace tilewire::server
