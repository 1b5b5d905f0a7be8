// Accepts connections for gRPC, which has no limit on their number of its own.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tilewire/server/base/clock.h"
#include "tilewire/server/net/listener.h"
#include "tilewire/server/net/poll_thread.h"

namespace tilewire::server {

class Acceptor {
 public:
  // Takes over a connection, and closes it some day.
  using Adopter = std::function<void(int listening_socket, int connection)>;

  // A refused peer is told why only if it `speaks_plain_http2`.
  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, int max_connections,
           bool speaks_plain_http2, Adopter adopt);

  int CountConnections();
  int64_t refused() const { return refused_; }

  // Stops listening. Connections stay.
  void Close();

  // Ends each connection once its peer has all that was written to it, or at the deadline.
  void HangUp(Clock::time_point deadline);

 private:
  void AcceptFrom(int listening_socket);
  bool Admit(int connection);
  void Refuse(int connection);
  void ForgetClosed();

  std::vector<std::unique_ptr<Listener>> listeners_;
  const int max_connections_;
  const bool speaks_plain_http2_;
  const Adopter adopt_;
  std::atomic<int64_t> refused_ = 0;

  // Nobody says when a connection closes. It has when its descriptor no longer has its inode.
  std::mutex mutex_;
  std::map<int, ino_t> connections_;

  std::optional<PollThread> thread_;
};

}  // namespace tilewire::server
