// A gRPC server on sockets of our own, with the standard health service.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/net/acceptor.h"
#include "tilewire/server/options.h"
#include "tilewire/server/rpc/access.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace tilewire::server {

// Sends what gRPC and protobuf have to say to our log.
void CaptureLibraryLogs();

class Endpoint {
 public:
  // Without a service, there is health alone. With one, there is also reflection.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Start(
      std::vector<std::unique_ptr<Listener>> listeners, grpc::Service* service,
      const std::optional<TlsFiles>& tls, const Options& options);

  // Cancels the calls that are left.
  ~Endpoint();

  Acceptor& acceptor() { return *acceptor_; }

  // Every health service but "liveness" turns NOT_SERVING.
  void WithdrawReadiness();

  // Stops listening and asks peers to go away. Open calls carry on.
  void BeginShutdown();

 private:
  Endpoint();

  std::shared_ptr<void> placeholder_service_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
  std::future<void> shutdown_;
};

}  // namespace tilewire::server
