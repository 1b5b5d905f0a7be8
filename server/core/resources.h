// What all calls share, and what one call brings to it.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/runtime/thread_pool.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/server/core/plan_cache.h"
#include "tilewire/server/memory/budget.h"
#include "tilewire/server/memory/shared_regions.h"
#include "tilewire/server/scheduling/scheduler.h"
#include "tilewire/server/store/store.h"
#include "tilewire/server/telemetry/call_record.h"

namespace tilewire::server {

// The server's version, such as "0.1.0".
const char* Version();

// Must outlive every call, and the bytes of every reply.
struct Resources {
  Resources(const Limits& given_limits, const Cpu& given_cpu, std::string socket = "");

  const Limits limits;
  const Cpu cpu;
  const std::string shared_memory_socket;
  ThreadPool pool;
  MemoryBudget budget;
  SharedRegions regions;
  Store store;
  PlanCache plans;
  Scheduler scheduler;
};

struct Call {
  // Waits for `bytes`, or refuses at once if they could never be had beside `pinned_bytes`, which
  // the call already keeps in the budget. `held_bytes` are those in the transport's buffers.
  absl::StatusOr<Reservation> Reserve(int64_t bytes, int64_t pinned_bytes, int64_t held_bytes);

  // Waits for workers and runs the job, which enters Phase::kCompute when it starts.
  absl::Status Schedule(Job& job);

  // For a run on this call's behalf.
  Context MakeContext(const Block& scratch) const {
    return {&resources.pool, scratch.buffer().span(), caller.cancellation};
  }

  Resources& resources;
  Caller caller;
  std::string request_id;
  CallRecord record;
};

// a + b for sizes, or the largest int64 if that overflows.
int64_t SaturatingSum(int64_t a, int64_t b);

}  // namespace tilewire::server
