// The whole server: its parts, started in order and drained in order.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tilewire/server/access/call_handler.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/server/http/http_server.h"
#include "tilewire/server/loading/watcher.h"
#include "tilewire/server/net/poll_thread.h"
#include "tilewire/server/net/region_socket.h"
#include "tilewire/server/options.h"
#include "tilewire/server/rpc/endpoint.h"

namespace tilewire::server {

// A process may start one.
class Server {
 public:
  // Reads the credentials, listens on every address, and begins to load the models. Once they
  // have all been tried, the server is ready and logs "serving".
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options);

  // Reads the tokens and the TLS files again, and logs the outcome for each. If a file is bad, what
  // it would have replaced stays in force. It also has the model folder scanned.
  void Reload();

  // The first step of a shutdown: probes fail, but calls are still served.
  void WithdrawReadiness();

  // The second: refuses new calls, and gives the accepted ones until the deadline to finish.
  void Drain(Clock::time_point deadline);

 private:
  explicit Server(const Options& options);

  absl::Status LoadTokens();
  absl::Status ReloadTlsFiles();
  absl::Status StartFrontEnds();
  absl::Status StartHealth();
  absl::Status StartSharedMemory();
  absl::Status StartMetrics();
  void StartModels();
  void SetReady(bool is_ready);
  void ReclaimIdle();
  HttpReply AnswerScraper(const HttpRequest& request);
  std::vector<Acceptor*> Acceptors();

  Options options_;  // With the ports that the system chose.
  Tokens tokens_;
  Resources resources_;
  Metrics metrics_;
  OpenCalls open_calls_;
  std::atomic<bool> is_ready_ = false;
  const Backend backend_;
  std::optional<RegionSocket> region_socket_;
  std::unique_ptr<Endpoint> health_;
  std::unique_ptr<Endpoint> compute_;
  std::unique_ptr<HttpServer> http_;
  // The rest use the other parts, so they end first.
  std::unique_ptr<HttpServer> metrics_server_;
  std::optional<ModelWatcher> watcher_;
  Clock::time_point last_trim_ = Clock::now();
  std::optional<PollThread> reclaimer_;
};

}  // namespace tilewire::server
