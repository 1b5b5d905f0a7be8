// What all calls share, and what one call brings to it.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/runtime/thread_pool.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/server/execution/plan_cache.h"
#include "tilewire/server/memory/budget.h"
#include "tilewire/server/memory/shared_regions.h"
#include "tilewire/server/models/catalog.h"
#include "tilewire/server/scheduling/scheduler.h"
#include "tilewire/server/store/store.h"
#include "tilewire/server/telemetry/call_record.h"

namespace tilewire::server {

// The server's version, such as "0.1.0".
const char* Version();

// These must outlive every call, and the bytes of every reply.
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
  Catalog models;
};

// One request from a caller, on any front end.
struct Call {
  // Waits for `bytes`. It refuses at once if they could never be had beside the call's request and
  // `pinned_bytes`, which are the plans and resident tensors that the call is using.
  absl::StatusOr<Reservation> Reserve(int64_t bytes, int64_t pinned_bytes = 0);

  // Waits for memory that the call holds, admitted or not, until it ends.
  absl::Status ReserveForRequest(int64_t bytes);

  // Waits for workers and runs the job, which enters Phase::kCompute when it starts.
  absl::Status Schedule(Job& job);

  Context MakeContext(const ReservedBuffer& scratch) const {
    return {&resources.pool, scratch.buffer().span(), caller.cancellation};
  }

  Resources& resources;
  Caller caller;
  std::string request_id;
  CallRecord record;

  // A deadline that the request itself gives, besides any that its transport carries.
  Clock::time_point deadline = Clock::time_point::max();

  // The front end keeps this up to date: what still waits in the transport's buffers.
  int64_t buffered_bytes = 0;

  // What the parsed request holds in the budget.
  int64_t request_bytes = 0;
  absl::InlinedVector<Reservation, 2> request_memory;
};

// a + b for sizes, or the largest int64 if that overflows.
int64_t SaturatingSum(int64_t a, int64_t b);

}  // namespace tilewire::server
