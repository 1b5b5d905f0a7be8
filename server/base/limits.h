// The limits that bound what callers can make the server do. Each has the flag of the same name.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire::server {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

struct Limits {
  // Sets `memory_limit`, and the sizes that by default follow from it.
  void SetMemory(int64_t bytes);

  // The part of `memory_limit` that is set aside for gRPC's own buffers.
  int64_t TransportBytes() const;

  // The part that is left for calls and caches, after that and the process's code, stacks and heap.
  int64_t BudgetBytes() const;

  // Each limit by its flag, without the leading dashes.
  std::vector<std::pair<std::string, int64_t>> ByFlag() const;

  int64_t memory_limit = 0;
  int64_t store_limit = 0;
  int64_t plan_cache_limit = 0;
  int64_t shared_memory_limit = 0;
  int64_t max_message_size = 0;
  int64_t max_header_size = 8 * kMiB;
  int64_t max_operations = 100'000'000'000'000;
  int max_rank = kMaxRank;
  int max_view_steps = 64;
  int max_graph_nodes = 10'000;
  int max_queue = 256;
  int max_batch = 64;
  int max_calls = 2048;
  int max_connections = 1024;
  int max_streams = 1024;
};

// Refuses a rank beyond --max-rank.
absl::Status CheckRank(int64_t rank, const Limits& limits);

}  // namespace tilewire::server
