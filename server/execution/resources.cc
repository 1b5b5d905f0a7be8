// Joins the budget, the store and the scheduler, and admits calls to them.
#include "tilewire/server/execution/resources.h"

#include <limits>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"

namespace tilewire::server {

const char* Version() { return TILEWIRE_VERSION; }

Resources::Resources(const Limits& given_limits, const Cpu& given_cpu, std::string socket)
    : limits(given_limits),
      cpu(given_cpu),
      shared_memory_socket(std::move(socket)),
      pool(cpu.threads),
      budget(limits.BudgetBytes()),
      regions(limits.shared_memory_limit),
      store(budget, limits.store_limit),
      plans(budget, limits.plan_cache_limit, cpu),
      scheduler(
          budget,
          [this](TenantId tenant, int64_t bytes) {
            bytes -= plans.Reclaim(bytes);
            if (bytes > 0) store.Reclaim(tenant, bytes);
          },
          limits, cpu.threads) {}

absl::StatusOr<Reservation> Call::Reserve(int64_t bytes, int64_t pinned_bytes) {
  const int64_t needed = SaturatingSum(bytes, request_bytes + pinned_bytes);
  const int64_t held_by_models = resources.budget.usage().pinned;
  if (const int64_t room = resources.budget.capacity() - held_by_models; needed > room) {
    return Error(Reason::kMemoryLimit, "the call needs ", FormatBytes(needed),
                 " of memory, but --memory-limit of ", FormatBytes(resources.limits.memory_limit),
                 " leaves ", FormatBytes(room), " for calls",
                 held_by_models > 0 ? " beside the models" : "");
  }
  record.phases.Enter(Phase::kQueue);
  absl::StatusOr<Reservation> reservation =
      resources.scheduler.Reserve(caller, bytes, buffered_bytes);
  record.phases.Enter(Phase::kDecode);
  return reservation;
}

absl::Status Call::ReserveForRequest(int64_t bytes) {
  TW_ASSIGN_OR_RETURN(Reservation memory, Reserve(bytes));
  memory.MoveTo(Account::kRequest);
  request_memory.push_back(std::move(memory));
  request_bytes += bytes;
  return absl::OkStatus();
}

absl::Status Call::Schedule(Job& job) {
  record.phases.Enter(Phase::kQueue);
  absl::Status status = resources.scheduler.Run(caller, job);
  record.phases.Enter(Phase::kEncode);
  return status;
}

int64_t SaturatingSum(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? std::numeric_limits<int64_t>::max() : sum;
}

}  // namespace tilewire::server
