// A gRPC server on sockets of our own, with the standard health service.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/access/open_calls.h"
#include "tilewire/server/access/tls_files.h"
#include "tilewire/server/net/acceptor.h"
#include "tilewire/server/options.h"
#include "tilewire/server/rpc/health.h"
#include "tilewire/server/rpc/rpc.h"

namespace grpc {
class Server;
}  // namespace grpc

namespace tilewire::server {

class Dispatcher;
class ReloadableCredentials;

class Endpoint {
 public:
  // `handler` gets every call but those of the health service. If it is null, they are refused.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Start(
      std::vector<std::unique_ptr<Listener>> listeners, RpcHandler handler, OpenCalls& open_calls,
      const std::optional<TlsFiles>& tls, const Options& options);

  // Cancels the calls that are left.
  ~Endpoint();

  Acceptor& acceptor() { return *acceptor_; }

  // New connections use these files, and open ones carry on. The endpoint must have TLS.
  void ReplaceTlsFiles(TlsFiles files);

  void SetReady(bool is_ready) { health_.SetReady(is_ready); }

  // Stops listening and asks peers to go away. Open calls carry on.
  void BeginShutdown();

 private:
  Endpoint(OpenCalls& open_calls, const Limits& limits);

  Health health_;
  std::shared_ptr<ReloadableCredentials> tls_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
  std::future<void> shutdown_;
};

}  // namespace tilewire::server
