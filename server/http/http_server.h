// An HTTP server on a listener of our own, with a thread for each connection.
#pragma once

#include <future>
#include <list>
#include <memory>
#include <mutex>

#include "tilewire/server/http/http.h"
#include "tilewire/server/net/acceptor.h"
#include "tilewire/server/options.h"

struct ssl_ctx_st;

namespace tilewire::server {

class HttpServer {
 public:
  using TlsContext = std::shared_ptr<ssl_ctx_st>;

  // `tls` may be null.
  HttpServer(std::unique_ptr<Listener> listener, HttpHandler handler, OpenCalls& open_calls,
             TlsContext tls, Options options);

  // Ends the connections that are left, which cancels their calls.
  ~HttpServer();

  Acceptor& acceptor() { return *acceptor_; }

  // New connections use it, and open ones carry on.
  void ReplaceTls(TlsContext tls);

 private:
  void Adopt(FileDescriptor connection);

  const HttpHandler handler_;
  OpenCalls& open_calls_;
  const Options options_;
  std::mutex tls_mutex_;
  TlsContext tls_;
  std::list<std::future<void>> connections_;  // Only the acceptor's thread changes it.
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace tilewire::server
