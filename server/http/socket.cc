#include "tilewire/server/http/socket.h"

#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>
#include <new>
#include <utility>

#include "tilewire/server/net/listener.h"

namespace tilewire::server {
namespace {

int AtMostInt(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX)); }

// False if the deadline has passed, or if reading has ended and the events have not come.
bool AwaitEvents(int fd, short events, Clock::time_point deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return false;
    pollfd watched = {fd, static_cast<short>(events | POLLRDHUP)};
    if (poll(&watched, 1, AtMostInt(static_cast<size_t>(left))) > 0)
      return (watched.revents & events) != 0;
  }
}

}  // namespace

Socket::Socket(FileDescriptor connection, SSL_CTX* tls)
    : connection_(std::move(connection)), tls_(nullptr, SSL_free) {
  if (tls == nullptr) return;
  tls_.reset(SSL_new(tls));
  if (tls_ == nullptr || SSL_set_fd(tls_.get(), connection_.get()) != 1) throw std::bad_alloc();
  SSL_set_accept_state(tls_.get());
}

size_t Socket::Retry(absl::FunctionRef<long()> attempt, short events, Clock::time_point deadline) {
  for (;;) {
    if (tls_ != nullptr) ERR_clear_error();
    const long moved = attempt();
    if (moved > 0) return static_cast<size_t>(moved);
    if (tls_ != nullptr) {
      const int need = SSL_get_error(tls_.get(), static_cast<int>(moved));
      if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) return 0;
      events = need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      return 0;
    }
    if (!AwaitEvents(connection_.get(), events, deadline)) return 0;
  }
}

size_t Socket::ReadSome(std::span<std::byte> out, Clock::time_point deadline) {
  const auto attempt = [&]() -> long {
    if (tls_ != nullptr) return SSL_read(tls_.get(), out.data(), AtMostInt(out.size()));
    return recv(connection_.get(), out.data(), out.size(), 0);
  };
  return Retry(attempt, POLLIN, deadline);
}

size_t Socket::WriteSome(std::span<const std::byte> bytes, Clock::time_point deadline) {
  const auto attempt = [&]() -> long {
    if (tls_ != nullptr) return SSL_write(tls_.get(), bytes.data(), AtMostInt(bytes.size()));
    return send(connection_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  };
  return Retry(attempt, POLLOUT, deadline);
}

bool Socket::HasPeerLeft() const {
  pollfd watched = {connection_.get(), POLLRDHUP};
  return poll(&watched, 1, 0) > 0;
}

void Socket::StopWaiting() const { shutdown(connection_.get(), SHUT_RD); }

void Socket::Linger(Clock::time_point deadline) {
  if (tls_ != nullptr) SSL_shutdown(tls_.get());
  tls_.reset();
  shutdown(connection_.get(), SHUT_WR);
  std::array<std::byte, 1 << 14> dropped;
  while (Clock::now() < deadline && ReadSome(dropped, deadline) > 0) {
  }
}

std::string Socket::peer() const {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  if (getpeername(connection_.get(), address, &size) != 0) return "unknown";
  if (address->sa_family == AF_UNIX) return "unix:";
  if (getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "unknown";
  }
  return (address->sa_family == AF_INET ? "ipv4:" : "ipv6:") +
         Address{host.data(), std::atoi(port.data())}.ToString();
}

}  // namespace tilewire::server
