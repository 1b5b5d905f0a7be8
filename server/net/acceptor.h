// Accepts connections for gRPC, which has no limit on their number of its own.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tilewire/server/base/clock.h"
#include "tilewire/server/net/accept_thread.h"
#include "tilewire/server/net/listener.h"

namespace tilewire::server {

class Acceptor {
 public:
  // `adopt` gets the connections within the limit. The others are closed at once.
  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, int max_connections,
           AcceptThread::Adopter adopt);

  int CountConnections();
  int64_t refused() const { return refused_; }

  // Stops listening. Connections stay.
  void Close();

  // Ends each connection once its peer has all that was written to it, or at the deadline.
  void HangUp(Clock::time_point deadline);

 private:
  bool Admit(int connection);
  void RecordRefusal();
  void ForgetClosed();

  const int max_connections_;
  std::atomic<int64_t> refused_ = 0;

  // gRPC does not say when it closes a connection. So each descriptor is kept with its socket's
  // inode, and the connection is closed if the descriptor has another inode or none.
  std::mutex mutex_;
  std::map<int, ino_t> connections_;

  std::optional<AcceptThread> thread_;
};

}  // namespace tilewire::server
