// Plans, kept for the shapes that an op or a program meets again.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "tilewire/engine/program/plan.h"
#include "tilewire/server/base/tenant.h"
#include "tilewire/server/memory/budget.h"

namespace tilewire::server {

// A plan, and what has been found out about it since it was made.
class SharedPlan {
 public:
  explicit SharedPlan(Plan plan) : plan_(std::move(plan)) {}

  const Plan& plan() const { return plan_; }
  const PlanInfo& info() const { return plan_.info(); }
  const std::optional<Rows>& rows() const;

 private:
  Plan plan_;
  mutable std::once_flag rows_found_;
  mutable std::optional<Rows> rows_;
};

using PlanPtr = std::shared_ptr<const SharedPlan>;

// Evicts the least recently used. Tenants share no plans, or timing would show who runs what.
class PlanCache {
 public:
  struct Stats {
    int64_t bytes = 0;
    int64_t hits = 0;
    int64_t misses = 0;
  };

  struct Request {
    TenantId tenant = 0;
    // Equal only for equal graphs. Empty, the plan is made afresh and not kept.
    std::string_view identity;
    std::shared_ptr<const Graph> graph;
    int64_t graph_bytes = 0;
    absl::Span<const TensorSpec> inputs;
    absl::Span<const ResultLayout> layouts;
  };

  PlanCache(MemoryBudget& budget, int64_t limit, const Cpu& cpu)
      : budget_(budget), limit_(limit), cpu_(cpu) {}

  Stats stats() const;
  absl::StatusOr<PlanPtr> Get(const Request& request);
  void Clear();

 private:
  struct Entry {
    std::string key;
    PlanPtr plan;
    Reservation memory;
  };

  PlanPtr Find(const std::string& key);
  void Insert(std::string key, PlanPtr plan, int64_t bytes);
  void EvictDownTo(int64_t bytes);

  MemoryBudget& budget_;
  const int64_t limit_;
  const Cpu cpu_;
  mutable std::mutex mutex_;
  std::list<Entry> by_use_;  // The least recently used first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  Stats stats_;
};

// The size of the tensor's elements, laid out row-major.
inline int64_t DenseBytes(const TensorSpec& spec) { return BytesOf(spec.dtype, spec.view.size()); }

// Text that is equal for two tensors only if any plan treats them alike.
std::string KeyOf(const TensorSpec& spec);

}  // namespace tilewire::server
