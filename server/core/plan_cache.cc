// The key of a plan, and the list that orders plans by use.
#include "tilewire/server/core/plan_cache.h"

#include <variant>

#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"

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
  std::string key;
  key.reserve(request.identity.size() + kUsualSpecBytes * (request.inputs.size() + 1));
  absl::StrAppend(&key, request.tenant, ":", request.identity.size(), ":");
  key += request.identity;
  for (const TensorSpec& input : request.inputs) key += server::KeyOf(input);
  for (const ResultLayout& layout : request.layouts) key += KeyOf(layout);
  return key;
}

}  // namespace

std::string KeyOf(const TensorSpec& spec) {
  const std::string view = spec.view.Fingerprint();
  return absl::StrCat(Name(spec.dtype), spec.resident ? "+" : "-", view.size(), ":", view);
}

const std::optional<Rows>& SharedPlan::rows() const {
  std::call_once(rows_found_, [this] { rows_ = plan_.FindRows(); });
  return rows_;
}

PlanCache::Stats PlanCache::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

absl::StatusOr<PlanPtr> PlanCache::Get(const Request& request) {
  std::string key;
  if (!request.identity.empty()) {
    key = KeyOf(request);
    if (PlanPtr known = Find(key)) return known;
  }
  TW_ASSIGN_OR_RETURN(Plan made, Plan::Make(request.graph, request.inputs, request.layouts, cpu_));
  PlanPtr plan = std::make_shared<const SharedPlan>(std::move(made));
  if (!key.empty()) {
    key.shrink_to_fit();
    const int64_t bytes = plan->info().own_bytes + request.graph_bytes + std::ssize(key);
    Insert(std::move(key), plan, bytes);
  }
  return plan;
}

void PlanCache::Clear() {
  const std::lock_guard lock(mutex_);
  EvictDownTo(0);
}

PlanPtr PlanCache::Find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) {
    ++stats_.misses;
    return nullptr;
  }
  ++stats_.hits;
  by_use_.splice(by_use_.end(), by_use_, found->second);
  return found->second->plan;
}

void PlanCache::Insert(std::string key, PlanPtr plan, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > limit_ || by_key_.contains(key)) return;
  EvictDownTo(limit_ - bytes);
  if (by_use_.size() == kMostPlans) EvictDownTo(stats_.bytes - 1);
  std::optional<Reservation> memory = budget_.TryReserve(Account::kCache, bytes);
  if (!memory) return;
  by_use_.push_back({std::move(key), std::move(plan), *std::move(memory)});
  stats_.bytes += bytes;
  by_key_.emplace(by_use_.back().key, std::prev(by_use_.end()));
}

void PlanCache::EvictDownTo(int64_t bytes) {
  while (stats_.bytes > bytes) {
    stats_.bytes -= by_use_.front().memory.bytes();
    by_key_.erase(by_use_.front().key);
    by_use_.pop_front();
  }
}

}  // namespace tilewire::server
