// The key of a plan, the waiting for one that is being made, and eviction.
#include "tilewire/server/execution/plan_cache.h"

#include <algorithm>
#include <variant>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/execution/task.h"

namespace tilewire::server {
namespace {

// Callers whose shapes never repeat would otherwise fill the whole limit with plans of no use.
constexpr size_t kMostPlans = 1024;

std::string KeyOf(const ResultLayout& layout) {
  return std::visit(Overloaded{
                        [](const RowMajorLayout&) { return std::string("r"); },
                        [](const OrderedLayout& ordered) { return "o" + ToString(ordered.axes); },
                        [](const StridedLayout& strided) {
                          return absl::StrCat("s", ToString(strided.strides), strided.offset);
                        },
                        [](const Tiling& tiling) {
                          return "t" +
                                 ToString({tiling.rows, tiling.columns, tiling.transpose_inner,
                                           tiling.transpose_outer}) +
                                 ToString(tiling.outer_shape);
                        },
                    },
                    layout);
}

std::string KeyOf(const PlanCache::Request& request) {
  constexpr size_t kUsualSpecBytes = 192;
  const std::string& identity = request.program.identity;
  std::string key;
  key.reserve(identity.size() + kUsualSpecBytes * (request.inputs.size() + 1));
  absl::StrAppend(&key, request.tenant, ":", identity.size(), ":", identity);
  for (const TensorSpec& input : request.inputs) key += server::KeyOf(input);
  for (const ResultLayout& layout : request.layouts) key += KeyOf(layout);
  return key;
}

// A constant cannot be sliced or joined, so rows that run through one are of no use.
std::optional<Rows> RowsOfInputs(const Plan& plan, int64_t input_count) {
  std::optional<Rows> rows = plan.FindRows();
  if (!rows || std::count(rows->by_row.begin() + input_count, rows->by_row.end(), true) > 0) {
    return std::nullopt;
  }
  rows->by_row.resize(static_cast<size_t>(input_count));
  return rows;
}

}  // namespace

std::string KeyOf(const TensorSpec& spec) {
  const std::string view = spec.view.Fingerprint();
  return absl::StrCat(Name(spec.dtype), spec.resident ? "+" : "-", view.size(), ":", view);
}

const std::optional<Rows>& SharedPlan::rows() const {
  std::call_once(rows_found_, [this] { rows_ = RowsOfInputs(plan_, input_count_); });
  return rows_;
}

const std::optional<Positions>& SharedPlan::positions() const {
  std::call_once(positions_found_, [this] {
    positions_ = plan_.FindPositions();
    for (int64_t input = 0; positions_ && input < input_count_; ++input) {
      if (!rows() || (positions_->inputs[input] && !rows()->by_row[input])) positions_.reset();
    }
  });
  return positions_;
}

PlanCache::PlanCache(MemoryBudget& budget, int64_t limit, const Cpu& cpu)
    : budget_(budget), cpu_(cpu), ordinary_{limit}, large_{budget.capacity() / 4} {}

PlanCache::Stats PlanCache::stats() const {
  const std::lock_guard lock(mutex_);
  return {ordinary_.bytes + large_.bytes, hits_, misses_};
}

absl::StatusOr<PlanPtr> PlanCache::Get(const Request& request, Reserver reserve) {
  const Program& program = request.program;
  const auto reserve_for_planning = [&] {
    const size_t input_count = request.inputs.size() + program.constants.size();
    return reserve(Plan::MostBytes(*program.graph, static_cast<int>(input_count)));
  };
  if (program.identity.empty()) {
    TW_ASSIGN_OR_RETURN(Reservation memory, reserve_for_planning());
    return Make(request, std::move(memory));
  }

  const std::string key = KeyOf(request);
  Entries evicted;  // These are destroyed after the lock is released.
  Lock lock(mutex_);
  if (PlanPtr known = Find(lock, key)) return known;

  // A call gets its memory before it takes the planning on, so that nobody who waits for a plan,
  // such as a batch that holds the workers, ever waits for memory.
  lock.unlock();
  TW_ASSIGN_OR_RETURN(Reservation memory, reserve_for_planning());
  lock.lock();
  if (PlanPtr known = Find(lock, key)) return known;

  ++misses_;
  const auto outcome = std::make_shared<Outcome>();
  being_planned_.emplace(key, outcome);
  const absl::Cleanup announce = [&] {
    if (!lock.owns_lock()) lock.lock();
    being_planned_.erase(key);
    outcome->is_final = true;
    planned_.notify_all();
  };
  lock.unlock();
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<SharedPlan> plan, Make(request, std::move(memory)));
  lock.lock();
  Insert(key, program, plan, evicted);
  outcome->plan = plan;
  return outcome->plan;
}

absl::StatusOr<PlanPtr> PlanCache::GetIfMemoryIsFree(const Request& request) {
  return Get(request, [this](int64_t bytes) -> absl::StatusOr<Reservation> {
    if (auto memory = budget_.TryReserve(Account::kWork, bytes)) return *std::move(memory);
    return absl::ResourceExhaustedError("there is no memory for another plan");
  });
}

int64_t PlanCache::Reclaim(int64_t bytes) {
  Entries evicted;
  const std::lock_guard lock(mutex_);
  int64_t freed = 0;
  for (Pool* pool : {&ordinary_, &large_}) {
    for (auto next = pool->by_use.begin(); next != pool->by_use.end() && freed < bytes;) {
      const auto entry = next++;
      if (entry->plan.use_count() > 1) continue;
      freed += entry->bytes();
      Evict(*pool, entry, evicted);
    }
  }
  return freed;
}

// The identity of a part of a program, such as its masks, contains that of the whole.
void PlanCache::Forget(const Program& program) {
  Entries evicted;
  const std::lock_guard lock(mutex_);
  for (Pool* pool : {&ordinary_, &large_}) {
    for (auto next = pool->by_use.begin(); next != pool->by_use.end();) {
      const auto entry = next++;
      if (entry->key.find(program.identity) != std::string::npos) Evict(*pool, entry, evicted);
    }
  }
}

// Returns null if the plan is neither kept nor being made.
PlanPtr PlanCache::Find(Lock& lock, const std::string& key) {
  PlanPtr plan;
  while (plan == nullptr) {
    if (const auto kept = by_key_.find(key); kept != by_key_.end()) {
      Entries& by_use = (kept->second->is_large ? large_ : ordinary_).by_use;
      by_use.splice(by_use.end(), by_use, kept->second);
      plan = kept->second->plan;
    } else if (const auto begun = being_planned_.find(key); begun != being_planned_.end()) {
      const std::shared_ptr<Outcome> outcome = begun->second;
      planned_.wait(lock, [&] { return outcome->is_final; });
      plan = outcome->plan;
    } else {
      return nullptr;
    }
  }
  ++hits_;
  return plan;
}

absl::StatusOr<std::shared_ptr<SharedPlan>> PlanCache::Make(const Request& request,
                                                            Reservation memory) const {
  const Program& program = request.program;
  std::vector<TensorSpec> specs(request.inputs.begin(), request.inputs.end());
  for (const Constant& constant : program.constants) specs.push_back(constant.spec);
  TW_ASSIGN_OR_RETURN(Plan plan, Plan::Make(program.graph, specs, request.layouts, cpu_));
  // Like a parsed request, the plan is held by calls that may yet have to wait for memory.
  Reservation kept = memory.Split(plan.info().own_bytes);
  kept.MoveTo(Account::kRequest);
  return std::make_shared<SharedPlan>(std::move(plan), std::ssize(request.inputs), std::move(kept));
}

void PlanCache::Insert(const std::string& key, const Program& program,
                       const std::shared_ptr<SharedPlan>& plan, Entries& evicted) {
  const int64_t entry_bytes = program.graph_bytes + std::ssize(key);
  const int64_t bytes = plan->bytes() + entry_bytes;
  const bool is_large = program.loaded_bytes > 0 && bytes > ordinary_.limit / 4;
  if (!is_large && bytes > ordinary_.limit) return;
  std::optional<Reservation> memory = budget_.TryReserve(Account::kCache, entry_bytes);
  if (!memory) return;

  Pool& pool = is_large ? large_ : ordinary_;
  while (!pool.by_use.empty() &&
         (pool.bytes + bytes > pool.limit || pool.by_use.size() >= kMostPlans)) {
    Evict(pool, pool.by_use.begin(), evicted);
  }
  pool.by_use.push_back({key, plan, *std::move(memory), is_large});
  pool.bytes += bytes;
  plan->CountAsCached();
  by_key_.emplace(pool.by_use.back().key, std::prev(pool.by_use.end()));
}

void PlanCache::Evict(Pool& pool, Entries::iterator entry, Entries& evicted) {
  pool.bytes -= entry->bytes();
  by_key_.erase(entry->key);
  evicted.splice(evicted.end(), pool.by_use, entry);
}

}  // namespace tilewire::server
