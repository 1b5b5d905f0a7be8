#include "tilewire/server/http/http_server.h"

#include <system_error>
#include <utility>
#include <vector>

#include "tilewire/server/http/connection.h"
#include "tilewire/server/telemetry/log.h"

namespace tilewire::server {

HttpServer::HttpServer(std::unique_ptr<Listener> listener, HttpHandler handler,
                       OpenCalls& open_calls, TlsContext tls, Options options)
    : handler_(std::move(handler)),
      open_calls_(open_calls),
      options_(std::move(options)),
      tls_(std::move(tls)) {
  std::vector<std::unique_ptr<Listener>> listeners;
  listeners.push_back(std::move(listener));
  acceptor_ =
      std::make_unique<Acceptor>(std::move(listeners), options_.limits.max_connections,
                                 [this](int /*listening_socket*/, FileDescriptor connection) {
                                   Adopt(std::move(connection));
                                 });
}

HttpServer::~HttpServer() {
  acceptor_->Close();
  acceptor_->HangUp(Clock::now());
  connections_.clear();
}

void HttpServer::ReplaceTls(TlsContext tls) {
  const std::lock_guard lock(tls_mutex_);
  tls_ = std::move(tls);
}

// An exception, which means that memory has run out, ends only its own connection.
void HttpServer::Adopt(FileDescriptor connection) {
  connections_.remove_if([](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const auto serve = [this](FileDescriptor accepted, const TlsContext& tls) {
    Socket socket(std::move(accepted), tls.get());
    ServeConnection(socket, handler_, open_calls_, options_);
  };
  try {
    const std::lock_guard lock(tls_mutex_);
    connections_.push_back(std::async(std::launch::async, serve, std::move(connection), tls_));
  } catch (const std::system_error& error) {
    LogSparingly(LogLevel::kWarning, "cannot start a thread", {{"error", error.what()}});
  }
}

}  // namespace tilewire::server
