// Parses, resolves and binds addresses.
#include "tilewire/server/net/listener.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/net/exposure.h"
#include "tilewire/server/telemetry/log.h"

namespace tilewire::server {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::chrono::milliseconds kPauseInShortage(50);
constexpr std::chrono::seconds kWarningInterval(10);

void SetOption(const FileDescriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof(value));
}

in_port_t& PortOf(sockaddr& address) {
  return address.sa_family == AF_INET ? reinterpret_cast<sockaddr_in&>(address).sin_port
                                      : reinterpret_cast<sockaddr_in6&>(address).sin6_port;
}

bool BindAndListen(const FileDescriptor& socket, const sockaddr* address, socklen_t size) {
  return socket.valid() && bind(socket.get(), address, size) == 0 &&
         listen(socket.get(), SOMAXCONN) == 0;
}

// Whether the path is a socket that a process left behind when it died.
bool IsAbandoned(const sockaddr_un& address) {
  struct stat file = {};
  if (lstat(address.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 &&
         errno == ECONNREFUSED;
}

// What a failure of accept says has run out. Empty if only that one connection has failed.
std::string DescribeShortage() {
  if (errno == ENOBUFS || errno == ENOMEM) return "the system's memory for sockets ran out";
  if (errno == ENFILE) return "the system's file descriptors ran out";
  if (errno != EMFILE) return "";
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return absl::StrCat("file descriptors ran out: the limit on open files (ulimit -n) is ",
                      files.rlim_cur);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  absl::string_view rest = text;
  if (absl::ConsumePrefix(&rest, "unix://") || absl::ConsumePrefix(&rest, "unix:")) {
    constexpr size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;
    if (rest.empty() || rest.size() > kLongestPath) {
      return Invalid("the path of a Unix socket needs 1 to ", kLongestPath, " bytes: ", text);
    }
    return Address{.path = std::string(rest)};
  }
  const size_t colon = rest.rfind(':');
  absl::string_view host = rest.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  int port = -1;
  if (colon == absl::string_view::npos || (host.empty() && colon > 0) ||
      (!bracketed && absl::StrContains(host, ':')) ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX) {
    return Invalid("\"", text, "\" is not HOST:PORT, :PORT or unix:PATH");
  }
  return Address{std::string(host), port};
}

std::string Address::ToString() const {
  if (is_unix()) return "unix:" + path;
  return absl::StrCat(absl::StrContains(host, ':') ? "[" + host + "]" : host, ":", port);
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Address address) {
  const std::string context = "cannot listen on " + address.ToString();
  std::unique_ptr<Listener> listener(new Listener(std::move(address)));
  TW_RETURN_IF_ERROR(
      Annotate(listener->address_.is_unix() ? listener->BindUnix() : listener->BindTcp(), context));
  return listener;
}

Listener::~Listener() {
  if (address_.is_unix() && !sockets_.empty()) unlink(address_.path.c_str());
}

absl::Status Listener::BindTcp() {
  const addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  const bool everywhere = address_.host.empty();
  const char* host = everywhere ? nullptr : address_.host.c_str();
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host, "0", &hints, &found); error != 0) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  std::string failure;
  std::set<std::string> seen;
  for (const addrinfo* info = found; info != nullptr; info = info->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(info->ai_addr), info->ai_addrlen).second)
      continue;
    FileDescriptor bound(socket(info->ai_family, SOCK_STREAM | kSocketFlags, 0));
    if (bound.valid()) {
      SetOption(bound, SOL_SOCKET, SO_REUSEADDR, 1);
      SetOption(bound, IPPROTO_TCP, TCP_NODELAY, 1);  // Connections inherit it.
      // "[::]" takes IPv4 too, but ":PORT" has a socket for each family.
      if (info->ai_family == AF_INET6)
        SetOption(bound, IPPROTO_IPV6, IPV6_V6ONLY, everywhere ? 1 : 0);
    }
    PortOf(*info->ai_addr) = htons(static_cast<uint16_t>(address_.port));
    if (!BindAndListen(bound, info->ai_addr, info->ai_addrlen)) {
      // A name such as localhost may have an address of a family that this host lacks.
      const bool family_is_missing = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL;
      failure = LastSystemError();
      if (family_is_missing) continue;
      return absl::UnavailableError(failure);
    }
    socklen_t size = info->ai_addrlen;
    getsockname(bound.get(), info->ai_addr, &size);
    address_.port = ntohs(PortOf(*info->ai_addr));
    beyond_loopback_ |= !IsLoopback(*info->ai_addr);
    sockets_.push_back(std::move(bound));
  }
  return sockets_.empty() ? absl::UnavailableError(failure) : absl::OkStatus();
}

absl::Status Listener::BindUnix() {
  sockaddr_un address = {.sun_family = AF_UNIX};
  address_.path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (IsAbandoned(address)) unlink(address.sun_path);
  FileDescriptor bound(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!BindAndListen(bound, reinterpret_cast<const sockaddr*>(&address), sizeof(address))) {
    return absl::UnavailableError(LastSystemError());
  }
  sockets_.push_back(std::move(bound));
  return absl::OkStatus();
}

FileDescriptor Listener::Accept(const FileDescriptor& socket) {
  FileDescriptor connection(accept4(socket.get(), nullptr, nullptr, kSocketFlags));
  const std::string shortage = connection.valid() ? "" : DescribeShortage();
  if (shortage.empty()) return connection;
  if (Clock::now() >= next_warning_) {
    next_warning_ = Clock::now() + kWarningInterval;
    Log(LogLevel::kWarning, "cannot accept connections",
        {{"listen", address_.ToString()}, {"error", shortage}});
  }
  // The connection stays in the backlog, so the socket stays readable.
  std::this_thread::sleep_for(kPauseInShortage);
  return connection;
}

}  // namespace tilewire::server
