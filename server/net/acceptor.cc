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

// HTTP/2's empty SETTINGS, and then a GOAWAY with REFUSED_STREAM and up to 247 bytes of text.
std::string Goodbye(const std::string& text) {
  constexpr char kSettings = 4;
  constexpr char kGoAway = 7;
  constexpr char kRefusedStream = 7;
  const auto frame = [](char type, const std::string& payload) {
    return std::string{0, 0, static_cast<char>(payload.size()), type, 0, 0, 0, 0, 0} + payload;
  };
  return frame(kSettings, "") +
         frame(kGoAway, std::string{0, 0, 0, 0, 0, 0, 0, kRefusedStream} + text);
}

}  // namespace

Acceptor::Acceptor(std::vector<std::unique_ptr<Listener>> listeners, int max_connections,
                   bool speaks_plain_http2, Adopter adopt)
    : listeners_(std::move(listeners)),
      max_connections_(max_connections),
      speaks_plain_http2_(speaks_plain_http2),
      adopt_(std::move(adopt)) {
  std::vector<pollfd> sockets;
  for (const auto& listener : listeners_) {
    for (const FileDescriptor& socket : listener->sockets()) {
      sockets.push_back({.fd = socket.get(), .events = POLLIN});
    }
  }
  thread_.emplace(
      std::chrono::seconds(1), [sockets] { return sockets; },
      [this](const std::vector<pollfd>& polled) {
        for (const pollfd& socket : polled) {
          if (socket.revents != 0) AcceptFrom(socket.fd);
        }
      });
}

int Acceptor::CountConnections() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  return static_cast<int>(connections_.size());
}

void Acceptor::Close() {
  thread_.reset();
  listeners_.clear();
}

void Acceptor::HangUp(Clock::time_point deadline) {
  while (CountConnections() > 0) {
    // Also a moment for peers to read their last replies before a failed write discourages them.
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

void Acceptor::AcceptFrom(int listening_socket) {
  FileDescriptor connection = Accept(listening_socket);
  if (!connection.valid()) return;
  if (Admit(connection.get())) {
    adopt_(listening_socket, connection.Release());
  } else {
    Refuse(connection.get());
  }
}

bool Acceptor::Admit(int connection) {
  const std::lock_guard lock(mutex_);
  if (std::ssize(connections_) >= max_connections_) ForgetClosed();
  if (std::ssize(connections_) >= max_connections_) return false;
  connections_[connection] = SocketInode(connection);
  return true;
}

void Acceptor::Refuse(int connection) {
  ++refused_;
  const std::string why =
      absl::StrCat("too many connections: --max-connections is ", max_connections_);
  LogSparingly(LogLevel::kWarning, "refused", {{"error", why}});
  if (!speaks_plain_http2_) return;
  const std::string goodbye = Goodbye(why);
  send(connection, goodbye.data(), goodbye.size(), MSG_NOSIGNAL);
}

void Acceptor::ForgetClosed() {
  std::erase_if(connections_,
                [](const auto& entry) { return SocketInode(entry.first) != entry.second; });
}

}  // namespace tilewire::server
