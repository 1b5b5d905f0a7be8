// Starts, joins and drains the parts.
#include "tilewire/server/server.h"

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <system_error>
#include <utility>

#include "tilewire/engine/program/self_check.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/http/routes.h"
#include "tilewire/server/net/exposure.h"
#include "tilewire/server/rpc/handlers.h"
#include "tilewire/server/rpc/library_logs.h"
#include "tilewire/server/start_up_log.h"
#include "tilewire/server/state_samples.h"

namespace tilewire::server {
namespace {

constexpr std::chrono::milliseconds kReclaimPeriod(200);
constexpr std::chrono::seconds kIdleBufferLife(10);
constexpr std::chrono::seconds kWaitBeforeGoaway(3);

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
  TW_RETURN_IF_ERROR(server->StartFrontEnds());
  TW_RETURN_IF_ERROR(server->StartSharedMemory());
  TW_RETURN_IF_ERROR(server->StartMetrics());
  TW_RETURN_IF_ERROR(server->StartHealth());
  server->StartModels();
  return server;
}

Server::Server(const Options& options)
    : options_(options),
      resources_(options.limits, options.cpu,
                 options.shared_memory_socket ? options.shared_memory_socket->path : ""),
      open_calls_(options.limits.max_calls, tokens_.tenant_count(), options.timeouts.stall),
      backend_{resources_, metrics_,          tokens_,        open_calls_,
               is_ready_,  options.slow_call, options_.listen} {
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
  if (http_ != nullptr) {
    TW_ASSIGN_OR_RETURN(HttpServer::TlsContext context, files.MakeContext());
    http_->ReplaceTls(std::move(context));
  }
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
  if (watcher_) watcher_->ScanNow();
  if (!tokens_.required() && !has_tls && !watcher_) Log(LogLevel::kInfo, "nothing to reload");
}

absl::Status Server::StartFrontEnds() {
  std::optional<TlsFiles> tls;
  if (!options_.tls_cert.empty()) {
    TW_ASSIGN_OR_RETURN(
        tls, TlsFiles::Read(options_.tls_cert, options_.tls_key, options_.tls_client_ca));
  }
  const auto listen = [&](const char* flag,
                          Address& address) -> absl::StatusOr<std::unique_ptr<Listener>> {
    TW_ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener, Listen(flag, address));
    const bool authenticates = tokens_.required() || (tls && !tls->client_ca.empty());
    if (const std::optional<std::string> warning =
            WarningFor({listener->reaches_beyond_loopback(), tls.has_value(), authenticates})) {
      Log(LogLevel::kWarning, *warning, {{"listen", address.ToString()}});
    }
    return listener;
  };
  std::vector<std::unique_ptr<Listener>> listeners;
  for (Address& address : options_.listen) {
    TW_ASSIGN_OR_RETURN(listeners.emplace_back(), listen("--listen", address));
  }
  const auto handle_rpc = [this](Rpc& rpc) { return HandleRpc(backend_, rpc); };
  TW_ASSIGN_OR_RETURN(
      compute_, Endpoint::Start(std::move(listeners), handle_rpc, open_calls_, tls, options_));
  if (!options_.http_listen) return absl::OkStatus();

  TW_ASSIGN_OR_RETURN(auto listener, listen("--http-listen", *options_.http_listen));
  TW_ASSIGN_OR_RETURN(auto context, tls ? tls->MakeContext() : HttpServer::TlsContext());
  const auto handle_http = [this](HttpRequest& request) { return HandleHttp(backend_, request); };
  http_ = std::make_unique<HttpServer>(std::move(listener), handle_http, open_calls_,
                                       std::move(context), options_);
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
  // Scrapers must get through when callers have used up --max-connections.
  Options for_scrapers = options_;
  for_scrapers.limits.max_connections = Limits().max_connections;
  metrics_server_ = std::make_unique<HttpServer>(
      std::move(listener), [this](HttpRequest& request) { return AnswerScraper(request); },
      open_calls_, nullptr, std::move(for_scrapers));
  return absl::OkStatus();
}

HttpReply Server::AnswerScraper(const HttpRequest& request) {
  static constexpr char kTextFormat[] = "text/plain; version=0.0.4; charset=utf-8";
  if (request.method() != "GET" || request.path() != "/metrics") {
    return {404, wire::Payload("This port answers only GET /metrics.\n"), kTextFormat};
  }
  FrontEndCounts counts = {open_calls_.admitted()};
  for (Acceptor* acceptor : Acceptors()) {
    counts.connections += acceptor->CountConnections();
    counts.refused_connections += acceptor->refused();
  }
  Metrics::Activities models;
  for (CatalogEntry& entry : resources_.models.List()) models.push_back(std::move(entry.activity));
  return {200, wire::Payload(metrics_.Scrape(SampleState(resources_, counts), models)),
          kTextFormat};
}

std::vector<Acceptor*> Server::Acceptors() {
  if (http_ == nullptr) return {&compute_->acceptor()};
  return {&compute_->acceptor(), &http_->acceptor()};
}

void Server::StartModels() {
  const auto become_ready = [this] {
    SetReady(true);
    LogServing(options_, resources_, tokens_.required());
  };
  if (options_.models.folder.empty()) return become_ready();
  LogLoading(options_);
  watcher_.emplace(resources_, options_.models, become_ready);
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

void Server::SetReady(bool is_ready) {
  is_ready_ = is_ready;
  compute_->SetReady(is_ready);
  if (health_ != nullptr) health_->SetReady(is_ready);
}

// The watcher ends first, or the end of its first scan would make the server ready again.
void Server::WithdrawReadiness() {
  watcher_.reset();
  SetReady(false);
}

// gRPC's own shutdown answers CANCELLED to the calls that cross its GOAWAY, and clients do not
// retry that. A closed connection gives UNAVAILABLE. So the GOAWAY is sent only if peers would
// otherwise go on being refused for long.
void Server::Drain(Clock::time_point deadline) {
  for (Acceptor* acceptor : Acceptors()) acceptor->Close();
  open_calls_.StopAdmitting();
  if (!open_calls_.AwaitNone(std::min(deadline, Clock::now() + kWaitBeforeGoaway))) {
    compute_->BeginShutdown();
  }
  if (!open_calls_.AwaitNone(deadline)) {
    Log(LogLevel::kWarning, "cancelling the calls that outlasted --shutdown-grace",
        {{"calls", int64_t{open_calls_.admitted()}}});
  }
  for (Acceptor* acceptor : Acceptors()) acceptor->HangUp(deadline);
}

}  // namespace tilewire::server
