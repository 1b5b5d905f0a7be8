// Configures gRPC: its limits, timeouts and credentials.
#include "tilewire/server/rpc/endpoint.h"

#include <grpc/grpc.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <utility>

#include "tilewire/server/rpc/dispatcher.h"
#include "tilewire/server/rpc/reloadable_credentials.h"

namespace tilewire::server {
namespace {

// With less, gRPC cannot keep even a few chunks in flight.
constexpr int64_t kLeastTransportBytes = 24 * kMiB;

constexpr int kKeepaliveMs = 60'000;
constexpr int kLeastPingIntervalMs = 1'000;

void BoundMemory(grpc::ServerBuilder& builder, int64_t transport_bytes, const Limits& limits) {
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(
      quota.Resize(static_cast<size_t>(std::max(transport_bytes, kLeastTransportBytes))));
  // gRPC would check a message's size only once it has all of it, as we do, and name no flag.
  builder.SetMaxReceiveMessageSize(-1);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, limits.max_streams);
  // A small compressed message could unpack to any size, outside the quota.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

void SetTimeouts(grpc::ServerBuilder& builder, const Timeouts& timeouts) {
  const auto set = [&](const char* argument, std::chrono::milliseconds time) {
    if (time.count() > 0) builder.AddChannelArgument(argument, static_cast<int>(time.count()));
  };
  set(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, timeouts.stall);
  set(GRPC_ARG_MAX_CONNECTION_IDLE_MS, timeouts.idle);
  set(GRPC_ARG_MAX_CONNECTION_AGE_MS, timeouts.max_connection_age);
  // Pings find a peer that vanished without closing its connection.
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeouts.stall);
  set("grpc.http2.ping_timeout_ms", timeouts.stall);  // Newer gRPC reads this one.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kLeastPingIntervalMs);
}

}  // namespace

Endpoint::Endpoint(OpenCalls& open_calls, const Limits& limits)
    : health_(open_calls, 2 * int64_t{limits.max_connections}) {}

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(
    std::vector<std::unique_ptr<Listener>> listeners, RpcHandler handler, OpenCalls& open_calls,
    const std::optional<TlsFiles>& tls, const Options& options) {
  using External = grpc::experimental::ExternalConnectionAcceptor;
  grpc::ServerBuilder builder;
  BoundMemory(builder, handler ? options.limits.TransportBytes() : 0, options.limits);
  SetTimeouts(builder, options.timeouts);
  std::unique_ptr<Endpoint> endpoint(new Endpoint(open_calls, options.limits));
  endpoint->dispatcher_ = std::make_unique<Dispatcher>(
      builder, open_calls, [&health = endpoint->health_, handler = std::move(handler)](Rpc& rpc) {
        if (Health::Answers(rpc.path())) return health.Serve(rpc);
        return handler ? handler(rpc) : absl::UnimplementedError("this port answers only health");
      });
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::InsecureServerCredentials();
  if (tls) credentials = endpoint->tls_ = std::make_shared<ReloadableCredentials>(*tls);
  const std::shared_ptr<External> external = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);

  endpoint->server_ = builder.BuildAndStart();
  if (endpoint->server_ == nullptr) return absl::InternalError("gRPC could not start");

  endpoint->dispatcher_->Start();
  endpoint->acceptor_ =
      std::make_unique<Acceptor>(std::move(listeners), options.limits.max_connections,
                                 [external](int listening_socket, FileDescriptor connection) {
                                   External::NewConnectionParameters parameters;
                                   parameters.listener_fd = listening_socket;
                                   parameters.fd = connection.Release();
                                   external->HandleNewConnection(&parameters);
                                 });
  return endpoint;
}

Endpoint::~Endpoint() {
  if (acceptor_ == nullptr) return;
  health_.Close();
  BeginShutdown();
  // Peers get a moment to take their GOAWAY. What is open after that, such as a stream of
  // reflection, might never end by itself.
  constexpr std::chrono::milliseconds kMoment(100);
  while (shutdown_.wait_for(kMoment) != std::future_status::ready) {
    grpc_server_cancel_all_calls(server_->c_server());
  }
  dispatcher_->Join();
}

void Endpoint::ReplaceTlsFiles(TlsFiles files) { tls_->Offer(std::move(files)); }

void Endpoint::BeginShutdown() {
  if (shutdown_.valid()) return;
  acceptor_->Close();
  shutdown_ = std::async(std::launch::async, [this] { server_->Shutdown(); });
}

}  // namespace tilewire::server
