#include "tilewire/server/state_samples.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "tilewire/server/models/model.h"

namespace tilewire::server {
namespace {

Sample Of(const char* name, int64_t value, const char* help) {
  return {name, help, static_cast<double>(value)};
}

Sample Evictions(const char* kind, int64_t count) {
  Sample sample = Of("tilewire_store_evictions_total", count, "What the store dropped for room.");
  sample.labels = {{"kind", kind}};
  return sample;
}

void SampleModel(const CatalogEntry& entry, std::vector<Sample>& samples) {
  const auto add = [&](Sample sample) -> Sample& {
    sample.labels = {{"model", entry.id().name}, {"version", std::to_string(entry.id().version)}};
    return samples.emplace_back(std::move(sample));
  };
  for (const ModelState state : {ModelState::kLoading, ModelState::kReady, ModelState::kFailed}) {
    add(Of("tilewire_model_state", entry.state() == state ? 1 : 0,
           "1 for the state that it is in."))
        .labels.emplace_back("state", Name(state));
  }
  add(Of("tilewire_model_load_failed", entry.error.empty() ? 0 : 1,
         "1 if its present file could not be loaded, even if an earlier one still serves."));
  add(Of("tilewire_model_memory_bytes", entry.model != nullptr ? entry.model->bytes() : 0,
         "Its weights, their packed forms and its graph."));
}

}  // namespace

std::vector<Sample> SampleState(Resources& resources, const FrontEndCounts& counts) {
  const Limits& limits = resources.limits;
  const Scheduler::Stats scheduler = resources.scheduler.stats();
  const MemoryBudget::Usage memory = resources.budget.usage();
  const Store::Stats store = resources.store.stats();
  const PlanCache::Stats plans = resources.plans.stats();
  const int64_t unused = limits.BudgetBytes() - memory.reserved() - memory.pooled;
  const int64_t used = limits.memory_limit - std::max<int64_t>(unused, 0);
  std::vector<Sample> samples = {
      {"tilewire_build_info",
       "Always 1.",
       1,
       {{"version", Version()}, {"isa", Name(resources.cpu.isa)}}},
      Of("tilewire_workers_busy", scheduler.busy_workers, "Workers that calls occupy."),
      Of("tilewire_workers_limit", resources.cpu.threads, "--threads."),
      Of("tilewire_calls_in_flight", counts.open_calls, "Open calls, in any phase."),
      Of("tilewire_calls_in_flight_limit", limits.max_calls, "--max-calls."),
      Of("tilewire_calls_queued", scheduler.queued, "Calls that wait for memory or workers."),
      Of("tilewire_calls_queued_limit", limits.max_queue, "--max-queue."),
      Of("tilewire_memory_reserved_bytes", memory.of_calls(), "What calls hold."),
      Of("tilewire_memory_pooled_bytes", memory.pooled, "Idle buffers, freed on demand."),
      Of("tilewire_memory_used_bytes", used,
         "Calls, store, models, plans, pool and the fixed shares."),
      Of("tilewire_memory_limit_bytes", limits.memory_limit, "--memory-limit."),
      Of("tilewire_store_bytes", store.bytes, "Tensors, programs and packed forms."),
      Of("tilewire_store_limit_bytes", limits.store_limit, "--store-limit."),
      Of("tilewire_store_entries", store.entries, "Resident tensors and programs."),
      Of("tilewire_store_hits_total", store.hits, "Handles that were found."),
      Of("tilewire_store_misses_total", store.misses, "Handles that were not found."),
      Evictions("tensor", store.evicted_tensors),
      Evictions("program", store.evicted_programs),
      Evictions("packed", store.evicted_forms),
      Of("tilewire_plan_cache_bytes", plans.bytes, "Cached plans."),
      Of("tilewire_plan_cache_limit_bytes", limits.plan_cache_limit, "--plan-cache-limit."),
      Of("tilewire_plan_cache_hits_total", plans.hits, "Plans that were found."),
      Of("tilewire_plan_cache_misses_total", plans.misses, "Plans that had to be made."),
      Of("tilewire_connections", counts.connections, "Open connections."),
      Of("tilewire_connections_limit", limits.max_connections, "--max-connections."),
      Of("tilewire_connections_refused_total", counts.refused_connections,
         "Connections beyond the limit."),
      Of("tilewire_shared_memory_bytes", resources.regions.mapped_bytes(), "Callers' regions."),
      Of("tilewire_shared_memory_limit_bytes", limits.shared_memory_limit,
         "--shared-memory-limit."),
  };
  for (const CatalogEntry& entry : resources.models.List()) SampleModel(entry, samples);
  std::ranges::move(SampleProcess(), std::back_inserter(samples));
  return samples;
}

}  // namespace tilewire::server
