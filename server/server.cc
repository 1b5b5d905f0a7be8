// Joins the parts, and says what state they are in.
#include "tilewire/server/server.h"

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <system_error>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tilewire/engine/program/self_check.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/net/exposure.h"

namespace tilewire::server {
namespace {

constexpr std::chrono::milliseconds kReclaimPeriod(200);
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

// A pipe gives its content only once, and opening it again could wait for ever.
absl::Status CheckRereadable(std::initializer_list<std::string> paths) {
  for (const std::string& path : paths) {
    std::error_code unreadable;  // Reading the file reports that.
    if (std::filesystem::is_other(path, unreadable)) return Invalid(path, " is not a regular file");
  }
  return absl::OkStatus();
}

void LogReload(const char* what, const absl::Status& outcome) {
  if (outcome.ok()) return Log(LogLevel::kInfo, "reloaded", {{"what", what}});
  Log(LogLevel::kError, "reload failed, so the old credentials stay in force",
      {{"what", what}, {"error", std::string(outcome.message())}});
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
  if (const absl::Status sound = CheckKernels(options.cpu.isa); !sound.ok()) {
    return absl::InternalError(absl::StrCat(
        sound.message(), ". This machine would give wrong results; try another --isa"));
  }
  CaptureLibraryLogs();
  std::unique_ptr<Server> server(new Server(options));
  if (!options.token_file.empty()) {
    TW_RETURN_IF_ERROR(server->LoadTokens());
  }
  TW_RETURN_IF_ERROR(server->StartCompute());
  TW_RETURN_IF_ERROR(server->StartSharedMemory());
  TW_RETURN_IF_ERROR(server->StartMetrics());
  TW_RETURN_IF_ERROR(server->StartHealth());
  server->LogStart();
  return server;
}

Server::Server(const Options& options)
    : options_(options),
      resources_(options.limits, options.cpu,
                 options.shared_memory_socket ? options.shared_memory_socket->path : ""),
      open_calls_(options.limits.max_calls, tokens_.tenant_count(), options.timeouts.stall),
      backend_{resources_, metrics_, tokens_, open_calls_} {
  reclaimer_.emplace(
      kReclaimPeriod, [] { return std::vector<pollfd>(); },
      [this](const std::vector<pollfd>&) { ReclaimIdle(); });
}

absl::Status Server::LoadTokens() {
  TW_RETURN_IF_ERROR(tokens_.Load(options_.token_file));
  open_calls_.SetTenantCount(tokens_.tenant_count());
  return absl::OkStatus();
}

absl::Status Server::ReloadTlsFiles() {
  TW_RETURN_IF_ERROR(
      CheckRereadable({options_.tls_cert, options_.tls_key, options_.tls_client_ca}));
  TW_ASSIGN_OR_RETURN(TlsFiles files,
                      TlsFiles::Read(options_.tls_cert, options_.tls_key, options_.tls_client_ca));
  compute_->ReplaceTlsFiles(std::move(files));
  return absl::OkStatus();
}

// The two are independent, so that a bad certificate does not keep a revoked token alive.
void Server::Reload() {
  const bool has_tls = !options_.tls_cert.empty();
  if (tokens_.required()) {
    const absl::Status rereadable = CheckRereadable({options_.token_file});
    LogReload("tokens", rereadable.ok() ? LoadTokens() : rereadable);
  }
  if (has_tls) LogReload("certificates", ReloadTlsFiles());
  if (!tokens_.required() && !has_tls) Log(LogLevel::kInfo, "nothing to reload");
}

absl::Status Server::StartCompute() {
  std::optional<TlsFiles> tls;
  if (!options_.tls_cert.empty()) {
    TW_ASSIGN_OR_RETURN(
        tls, TlsFiles::Read(options_.tls_cert, options_.tls_key, options_.tls_client_ca));
  }
  std::vector<std::unique_ptr<Listener>> listeners;
  for (Address& address : options_.listen) {
    TW_ASSIGN_OR_RETURN(listeners.emplace_back(), Listen("--listen", address));
    const bool authenticates = tokens_.required() || (tls && !tls->client_ca.empty());
    if (const std::optional<std::string> warning = WarningFor(
            {listeners.back()->reaches_beyond_loopback(), tls.has_value(), authenticates})) {
      Log(LogLevel::kWarning, *warning, {{"listen", address.ToString()}});
    }
  }
  const auto handler = [this](Rpc& rpc) { return HandleRpc(backend_, rpc); };
  TW_ASSIGN_OR_RETURN(compute_,
                      Endpoint::Start(std::move(listeners), handler, open_calls_, tls, options_));
  return absl::OkStatus();
}

absl::Status Server::StartHealth() {
  if (!options_.health_listen) return absl::OkStatus();
  std::vector<std::unique_ptr<Listener>> listeners;
  TW_ASSIGN_OR_RETURN(listeners.emplace_back(), Listen("--health-listen", *options_.health_listen));
  TW_ASSIGN_OR_RETURN(
      health_, Endpoint::Start(std::move(listeners), nullptr, open_calls_, std::nullopt, options_));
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
  TW_ASSIGN_OR_RETURN(auto listener, Listen("--metrics-listen", *options_.metrics_listen));
  const auto scrape = [this] { return metrics_.Scrape(SampleState()); };
  TW_ASSIGN_OR_RETURN(metrics_server_,
                      MetricsServer::Start(std::move(listener), options_.timeouts.stall, scrape));
  return absl::OkStatus();
}

// Takes back what stalled calls and unused buffers hold.
void Server::ReclaimIdle() {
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
void Server::Drain(Clock::time_point deadline) {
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
