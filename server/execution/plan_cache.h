// Makes plans within the memory budget, and keeps them for the shapes that a program meets again.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/program/plan.h"
#include "tilewire/server/base/tenant.h"
#include "tilewire/server/memory/budget.h"

namespace tilewire::server {

struct Program;

// A plan that any number of calls may use. It counts in the budget until the last of them lets go.
class SharedPlan {
 public:
  SharedPlan(Plan plan, int64_t input_count, Reservation memory)
      : memory_(std::move(memory)), plan_(std::move(plan)), input_count_(input_count) {}

  const Plan& plan() const { return plan_; }
  const PlanInfo& info() const { return plan_.info(); }
  int64_t bytes() const { return memory_.bytes(); }
  void CountAsCached() { memory_.MoveTo(Account::kCache); }

  // These are the rows of the call's own inputs, so `by_row` leaves the program's constants out.
  const std::optional<Rows>& rows() const;
  // There are positions only if there are rows, and then only in inputs that have rows.
  const std::optional<Positions>& positions() const;

 private:
  Reservation memory_;
  Plan plan_;
  int64_t input_count_;
  mutable std::once_flag rows_found_;
  mutable std::optional<Rows> rows_;
  mutable std::once_flag positions_found_;
  mutable std::optional<Positions> positions_;
};

using PlanPtr = std::shared_ptr<const SharedPlan>;

// Evicts the least recently used plans. Tenants share none, or timing would show who runs what.
//
// A loaded program's plan that would take more than a quarter of the limit is kept outside it. Such
// plans share a quarter of the budget, and the latest one stays whatever its size.
class PlanCache {
 public:
  struct Stats {
    int64_t bytes = 0;
    int64_t hits = 0;
    int64_t misses = 0;
  };

  struct Request {
    TenantId tenant;
    const Program& program;
    absl::Span<const TensorSpec> inputs;  // The program's constants follow these.
    absl::Span<const ResultLayout> layouts;
  };

  using Reserver = absl::FunctionRef<absl::StatusOr<Reservation>(int64_t bytes)>;

  PlanCache(MemoryBudget& budget, int64_t limit, const Cpu& cpu);

  Stats stats() const;

  // Finds the plan, or waits for the call that is making it, or makes it in memory from `reserve`.
  absl::StatusOr<PlanPtr> Get(const Request& request, Reserver reserve);

  // The same, for a plan that only saves time. It fails where it would have to wait for memory.
  absl::StatusOr<PlanPtr> GetIfMemoryIsFree(const Request& request);

  // Evicts plans that no call is using until `bytes` are freed, and returns how many were.
  int64_t Reclaim(int64_t bytes);

  // Evicts the plans of a program that will not run again.
  void Forget(const Program& program);

 private:
  struct Entry {
    int64_t bytes() const { return plan->bytes() + memory.bytes(); }

    std::string key;
    PlanPtr plan;
    Reservation memory;  // The key takes it, and the graph, which the plan keeps alive.
    bool is_large = false;
  };
  using Entries = std::list<Entry>;

  struct Pool {
    int64_t limit = 0;
    int64_t bytes = 0;
    Entries by_use;  // The least recently used comes first.
  };

  // What the calls that wait for a plan are told. The plan stays null if planning failed.
  struct Outcome {
    bool is_final = false;
    PlanPtr plan;
  };

  using Lock = std::unique_lock<std::mutex>;

  PlanPtr Find(Lock& lock, const std::string& key);
  absl::StatusOr<std::shared_ptr<SharedPlan>> Make(const Request& request,
                                                   Reservation memory) const;
  void Insert(const std::string& key, const Program& program,
              const std::shared_ptr<SharedPlan>& plan, Entries& evicted);
  void Evict(Pool& pool, Entries::iterator entry, Entries& evicted);

  MemoryBudget& budget_;
  const Cpu cpu_;
  mutable std::mutex mutex_;
  std::condition_variable planned_;
  Pool ordinary_;
  Pool large_;
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  std::map<std::string_view, std::shared_ptr<Outcome>> being_planned_;
  int64_t hits_ = 0;
  int64_t misses_ = 0;
};

// Text that is equal for two tensors only if any plan treats them alike.
std::string KeyOf(const TensorSpec& spec);

}  // namespace tilewire::server
