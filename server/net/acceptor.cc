// Counts connections, and turns away those beyond the limit.
#include "tilewire/server/net/acceptor.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tilewire/server/telemetry/log.h"

namespace tilewire::server {
namespace {

ino_t SocketInode(int fd) {
  struct stat file = {};
  return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

// What is written to a Unix socket is with its peer at once.
bool HasBytesUnderWay(int fd) {
  int family = AF_UNIX;
  socklen_t size = sizeof(family);
  getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
  int unacknowledged = 0;
  return family != AF_UNIX && ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0;
}

}  // namespace

Acceptor::Acceptor(std::vector<std::unique_ptr<Listener>> listeners, int max_connections,
                   AcceptThread::Adopter adopt)
    : max_connections_(max_connections) {
  thread_.emplace(std::move(listeners), [this, adopt = std::move(adopt)](
                                            int listening_socket, FileDescriptor connection) {
    if (Admit(connection.get())) {
      adopt(listening_socket, std::move(connection));
    } else {
      RecordRefusal();
    }
  });
}

int Acceptor::CountConnections() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  return static_cast<int>(connections_.size());
}

void Acceptor::Close() { thread_.reset(); }

void Acceptor::HangUp(Clock::time_point deadline) {
  while (CountConnections() > 0) {
    // The pause also lets peers read their last replies, which they drop once a write has failed.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const std::lock_guard lock(mutex_);
    ForgetClosed();
    std::erase_if(connections_, [&](const auto& entry) {
      if (Clock::now() < deadline && HasBytesUnderWay(entry.first)) return false;
      shutdown(entry.first, SHUT_RDWR);
      return true;
    });
  }
}

bool Acceptor::Admit(int connection) {
  const std::lock_guard lock(mutex_);
  if (std::ssize(connections_) >= max_connections_) ForgetClosed();
  if (std::ssize(connections_) >= max_connections_) return false;
  connections_[connection] = SocketInode(connection);
  return true;
}

void Acceptor::RecordRefusal() {
  ++refused_;
  const std::string why =
      absl::StrCat("too many connections: --max-connections is ", max_connections_);
  LogSparingly(LogLevel::kWarning, "refused", {{"error", why}});
}

void Acceptor::ForgetClosed() {
  std::erase_if(connections_,
                [](const auto& entry) { return SocketInode(entry.first) != entry.second; });
}

}  // namespace tilewire::server
