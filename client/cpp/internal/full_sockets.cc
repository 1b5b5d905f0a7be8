// Finds gRPC's sockets among the process's descriptors, by their peers' addresses.
#include "tilewire/client/internal/full_sockets.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <filesystem>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "tilewire/client/internal/files.h"

namespace tilewire::internal {
namespace {

bool LeadsTo(const Descriptor& socket, const std::string& target) {
  sockaddr_storage storage = {};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  if (getpeername(socket.get(), peer, &size) != 0) return false;
  if (peer->sa_family == AF_UNIX) {
    // This is the path as the server sees it, whose folder may be mounted elsewhere here.
    const std::filesystem::path path = &reinterpret_cast<sockaddr_un*>(peer)->sun_path[0];
    absl::string_view own = target;
    return absl::ConsumePrefix(&own, "unix:") &&
           path.filename() == std::filesystem::path(std::string(own)).filename();
  }
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  getnameinfo(peer, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  // gRPC reaches an IPv4 address through an IPv6 socket where it can.
  return target ==
             absl::StrCat("ipv4:", absl::StripPrefix(host.data(), "::ffff:"), ":", port.data()) ||
         target == absl::StrCat("ipv6:[", host.data(), "]:", port.data());
}

bool IsFull(const Descriptor& socket) {
  pollfd watched = {.fd = socket.get(), .events = POLLOUT};
  return poll(&watched, 1, 0) == 0;
}

}  // namespace

void ShutDownFullSockets(const std::string& target) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    int number = -1;
    if (!entry.is_socket(error) || !absl::SimpleAtoi(entry.path().filename().string(), &number)) {
      continue;
    }
    // A copy stays the same socket, even if another thread closes the number and reuses it.
    const Descriptor socket(fcntl(number, F_DUPFD_CLOEXEC, 0));
    if (LeadsTo(socket, target) && IsFull(socket)) shutdown(socket.get(), SHUT_RDWR);
  }
}

}  // namespace tilewire::internal
