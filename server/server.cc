// Joins the parts, and says what state they are in.
#include "tilewire/server/server.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/net/exposure.h"

namespace tilewire::server {
namespace {

constexpr std::chrono::milliseconds kHousekeepingPeriod(200);
constexpr std::chrono::seconds kIdleBufferLife(10);
constexpr std::chrono::seconds kWaitBeforeGoaway(3);

std::string Show(const std::optional<Address>& address) {
  return address ? address->ToString() : "";
}

// Writes the port that the system chose back into `address`.
absl::StatusOr<std::unique_ptr<Listener>> Listen(const char* flag, Address& address) {
  TW_ASSIGN_OR_RETURN(auto listener, Annotate(Listener::Open(address), flag));
  address = listener->address();
  return listener;
}

Sample Of(const char* name, int64_t value, const char* help) {
  return {name, help, static_cast<double>(value)};
}

Sample Evictions(const char* kind, int64_t count) {
  Sample sample = Of("tilewire_store_evictions_total", count, "What the store dropped for room.");
  sample.labels = {{"kind", kind}};
  return sample;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options) {
  Tokens tokens;
  if (!options.token_file.empty()) {
    TW_ASSIGN_OR_RETURN(tokens, Tokens::Read(options.token_file));
  }
  std::optional<TlsFiles> tls;
  if (!options.tls_cert.empty()) {
    TW_ASSIGN_OR_RETURN(tls,
                        TlsFiles::Read(options.tls_cert, options.tls_key, options.tls_client_ca));
  }
  CaptureLibraryLogs();
  std::unique_ptr<Server> server(new Server(options, std::move(tokens)));
  TW_RETURN_IF_ERROR(server->StartCompute(tls));
  TW_RETURN_IF_ERROR(server->StartSharedMemory());
  TW_RETURN_IF_ERROR(server->StartMetrics());
  TW_RETURN_IF_ERROR(server->StartHealth());
  server->LogStart();
  return server;
}

Server::Server(const Options& options, Tokens tokens)
    : options_(options),
      tokens_(std::move(tokens)),
      resources_(options.limits, options.cpu,
                 options.shared_memory_socket ? options.shared_memory_socket->path : ""),
      open_calls_(options.limits.max_calls, tokens_.tenant_count(), options.timeouts.stall),
      backend_{resources_, metrics_, tokens_, open_calls_},
      service_(MakeComputeService(backend_)) {
  housekeeper_.emplace(
      kHousekeepingPeriod, [] { return std::vector<pollfd>(); },
      [this](const std::vector<pollfd>&) { KeepHouse(); });
}

// Scrapes read the other parts, so they end first.
Server::~Server() { metrics_.StopExposing(); }

absl::Status Server::StartCompute(const std::optional<TlsFiles>& tls) {
  std::vector<std::unique_ptr<Listener>> listeners;
  for (Address& address : options_.listen) {
    TW_ASSIGN_OR_RETURN(listeners.emplace_back(), Listen("--listen", address));
    const bool authenticates = tokens_.required() || (tls && !tls->client_ca.empty());
    if (const std::optional<std::string> warning = WarningFor(
            {listeners.back()->reaches_beyond_loopback(), tls.has_value(), authenticates})) {
      Log(LogLevel::kWarning, *warning, {{"listen", address.ToString()}});
    }
  }
  TW_ASSIGN_OR_RETURN(compute_,
                      Endpoint::Start(std::move(listeners), service_.get(), tls, options_));
  return absl::OkStatus();
}

absl::Status Server::StartHealth() {
  if (!options_.health_listen) return absl::OkStatus();
  std::vector<std::unique_ptr<Listener>> listeners;
  TW_ASSIGN_OR_RETURN(listeners.emplace_back(), Listen("--health-listen", *options_.health_listen));
  TW_ASSIGN_OR_RETURN(health_,
                      Endpoint::Start(std::move(listeners), nullptr, std::nullopt, options_));
  return absl::OkStatus();
}

absl::Status Server::StartSharedMemory() {
  if (!options_.shared_memory_socket) return absl::OkStatus();
  TW_ASSIGN_OR_RETURN(auto listener,
                      Listen("--shared-memory-socket", *options_.shared_memory_socket));
  region_socket_.emplace(std::move(listener), resources_.regions, options_.limits.max_connections,
                         options_.timeouts.stall);
  return absl::OkStatus();
}

absl::Status Server::StartMetrics() {
  if (!options_.metrics_listen) return absl::OkStatus();
  Address& address = *options_.metrics_listen;
  const absl::StatusOr<int> port =
      metrics_.Expose(address.ToString(), [this] { return SampleState(); });
  if (port.ok()) {
    address.port = *port;
    return absl::OkStatus();
  }
  // The HTTP library does not say why. Trying the address ourselves does.
  TW_RETURN_IF_ERROR(Listen("--metrics-listen", address).status());
  return Annotate(port.status(), "--metrics-listen");
}

void Server::KeepHouse() {
  open_calls_.CancelStalled(resources_.scheduler.short_of_memory());
  const Clock::time_point long_ago = Clock::now() - kIdleBufferLife;
  resources_.budget.FreeIdleSince(long_ago);
  if (last_trim_ > long_ago) return;
  malloc_trim(0);
  last_trim_ = Clock::now();
}

void Server::WithdrawReadiness() {
  compute_->WithdrawReadiness();
  if (health_ != nullptr) health_->WithdrawReadiness();
}

// gRPC's own shutdown answers CANCELLED to the calls that cross its GOAWAY, and clients do not
// retry that. A closed connection gives UNAVAILABLE. So the GOAWAY is sent only if peers would
// otherwise go on being refused for long.
void Server::Drain() {
  const Clock::time_point deadline = Clock::now() + options_.timeouts.shutdown_grace;
  compute_->acceptor().Close();
  open_calls_.StopAdmitting();
  if (!open_calls_.AwaitNone(std::min(deadline, Clock::now() + kWaitBeforeGoaway))) {
    compute_->BeginShutdown();
  }
  if (!open_calls_.AwaitNone(deadline)) {
    Log(LogLevel::kWarning, "cancelling the calls that outlasted --shutdown-grace",
        {{"calls", int64_t{open_calls_.admitted()}}});
  }
  compute_->acceptor().HangUp(deadline);
}

void Server::LogStart() const {
  const auto show = [](std::string* out, const Address& address) { *out += address.ToString(); };
  std::vector<LogField> fields = {
      {"version", Version()},
      {"isa", Name(options_.cpu.isa)},
      {"threads", int64_t{options_.cpu.threads}},
      {"listen", absl::StrJoin(options_.listen, ",", show)},
      {"metrics_listen", Show(options_.metrics_listen)},
      {"health_listen", Show(options_.health_listen)},
      {"shared_memory_socket", resources_.shared_memory_socket},
      {"tls", options_.tls_cert.empty()        ? "off"
              : options_.tls_client_ca.empty() ? "on"
                                               : "mutual"},
      {"tokens", tokens_.required() ? "on" : "off"},
  };
  for (const auto& [flag, value] : options_.limits.ByFlag()) {
    fields.push_back({absl::StrReplaceAll(flag, {{"-", "_"}}), value});
  }
  Log(LogLevel::kInfo, "serving", fields);
}

std::vector<Sample> Server::SampleState() {
  const Limits& limits = resources_.limits;
  const Scheduler::Stats scheduler = resources_.scheduler.stats();
  const MemoryBudget::Usage memory = resources_.budget.usage();
  const Store::Stats store = resources_.store.stats();
  const PlanCache::Stats plans = resources_.plans.stats();
  const int64_t unused = limits.BudgetBytes() - memory.reserved() - memory.pooled;
  const int64_t used = limits.memory_limit - std::max<int64_t>(unused, 0);
  std::vector<Sample> samples = {
      {"tilewire_build_info",
       "Always 1.",
       1,
       {{"version", Version()}, {"isa", Name(resources_.cpu.isa)}}},
      Of("tilewire_workers_busy", scheduler.busy_workers, "Workers that calls occupy."),
      Of("tilewire_workers_limit", resources_.cpu.threads, "--threads."),
      Of("tilewire_calls_in_flight", open_calls_.admitted(), "Open calls, in any phase."),
      Of("tilewire_calls_in_flight_limit", limits.max_calls, "--max-calls."),
      Of("tilewire_calls_queued", scheduler.queued, "Calls that wait for memory or workers."),
      Of("tilewire_calls_queued_limit", limits.max_queue, "--max-queue."),
      Of("tilewire_memory_reserved_bytes", memory.of_calls(), "What calls hold."),
      Of("tilewire_memory_pooled_bytes", memory.pooled, "Idle buffers, freed on demand."),
      Of("tilewire_memory_used_bytes", used, "Calls, store, plans, pool and the fixed shares."),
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
      Of("tilewire_connections", compute_->acceptor().CountConnections(), "Open connections."),
      Of("tilewire_connections_limit", limits.max_connections, "--max-connections."),
      Of("tilewire_connections_refused_total", compute_->acceptor().refused(),
         "Connections beyond the limit."),
      Of("tilewire_shared_memory_bytes", resources_.regions.mapped_bytes(), "Callers' regions."),
      Of("tilewire_shared_memory_limit_bytes", limits.shared_memory_limit,
         "--shared-memory-limit."),
  };
  std::ranges::move(SampleProcess(), std::back_inserter(samples));
  return samples;
}

}  // namespace tilewire::server
