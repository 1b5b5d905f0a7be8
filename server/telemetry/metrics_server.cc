// Hands connections to libmicrohttpd, and answers its requests.
#include "tilewire/server/telemetry/metrics_server.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <exception>
#include <string_view>
#include <utility>
#include <vector>

namespace tilewire::server {
namespace {

MHD_Result Reply(MHD_Connection* connection, unsigned status, std::string body) {
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
      MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  if (response == nullptr) return MHD_NO;
  MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE,
                          "text/plain; version=0.0.4; charset=utf-8");
  return MHD_queue_response(connection, status, response.get());
}

MHD_Result Answer(void* scraper, MHD_Connection* connection, const char* path, const char* method,
                  const char* /*version*/, const char* /*body*/, size_t* /*body_size*/,
                  void** /*state*/) {
  const std::string_view verb = method;
  try {
    if (std::string_view(path) != "/metrics" || (verb != "GET" && verb != "HEAD")) {
      return Reply(connection, MHD_HTTP_NOT_FOUND, "This port answers only GET /metrics.\n");
    }
    return Reply(connection, MHD_HTTP_OK, (*static_cast<MetricsServer::Scraper*>(scraper))());
  } catch (const std::exception&) {
    return MHD_NO;  // Memory ran out, and this closes the connection.
  }
}

void Adopt(MHD_Daemon* daemon, FileDescriptor connection) {
  sockaddr_storage storage = {};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  if (getpeername(connection.get(), peer, &size) != 0) return;
  MHD_add_connection(daemon, connection.Release(), peer, size);
}

}  // namespace

MetricsServer::MetricsServer(Scraper scrape)
    : scrape_(std::move(scrape)), daemon_(nullptr, MHD_stop_daemon) {}

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    std::unique_ptr<Listener> listener, std::chrono::milliseconds stall_timeout, Scraper scrape) {
  std::unique_ptr<MetricsServer> server(new MetricsServer(std::move(scrape)));
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(stall_timeout).count();
  MHD_Daemon* daemon =
      MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
                       nullptr, nullptr, Answer, &server->scrape_, MHD_OPTION_CONNECTION_TIMEOUT,
                       static_cast<unsigned>(seconds), MHD_OPTION_END);
  if (daemon == nullptr) {
    return absl::UnavailableError("--metrics-listen: cannot serve HTTP: " + LastSystemError());
  }
  server->daemon_.reset(daemon);

  std::vector<std::unique_ptr<Listener>> listeners;
  listeners.push_back(std::move(listener));
  server->accept_thread_.emplace(std::move(listeners),
                                 [daemon](int /*listening_socket*/, FileDescriptor connection) {
                                   Adopt(daemon, std::move(connection));
                                 });
  return server;
}

}  // namespace tilewire::server
