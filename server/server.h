// The whole server: its parts, started in order and drained in order.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/server/net/poll_thread.h"
#include "tilewire/server/net/region_socket.h"
#include "tilewire/server/options.h"
#include "tilewire/server/rpc/endpoint.h"
#include "tilewire/server/rpc/handlers.h"

namespace tilewire::server {

// A process may start one.
class Server {
 public:
  // Reads the credentials, listens on every address, and logs the start-up line.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options);

  ~Server();

  // The first step of a shutdown: probes fail, but calls are still served.
  void WithdrawReadiness();

  // The second: refuses new calls, and gives the accepted ones --shutdown-grace to finish.
  void Drain();

 private:
  Server(const Options& options, Tokens tokens);

  absl::Status StartCompute(const std::optional<TlsFiles>& tls);
  absl::Status StartHealth();
  absl::Status StartSharedMemory();
  absl::Status StartMetrics();
  void KeepHouse();
  void LogStart() const;
  std::vector<Sample> SampleState();

  Options options_;  // With the ports that the system chose.
  const Tokens tokens_;
  Resources resources_;
  Metrics metrics_;
  OpenCalls open_calls_;
  Backend backend_;
  std::shared_ptr<grpc::Service> service_;
  std::optional<RegionSocket> region_socket_;
  std::unique_ptr<Endpoint> health_;
  std::unique_ptr<Endpoint> compute_;
  Clock::time_point last_trim_ = Clock::now();
  std::optional<PollThread> housekeeper_;
};

}  // namespace tilewire::server
