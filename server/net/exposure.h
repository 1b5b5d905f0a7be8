// Whether a listening socket is open to other hosts, and what it then lacks.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tilewire::server {

// For an IPv4 or IPv6 address.
inline bool IsLoopback(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    const uint32_t host = ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr);
    return host >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

struct Exposure {
  bool beyond_loopback = false;
  bool tls = false;
  bool authenticates = false;  // By tokens or by clients' certificates.
};

inline std::optional<std::string> WarningFor(const Exposure& exposure) {
  const auto [beyond_loopback, tls, authenticates] = exposure;
  if (!beyond_loopback || (tls && authenticates)) return std::nullopt;
  const char* lacking = tls ? "tokens" : (authenticates ? "TLS" : "TLS or tokens");
  return std::string("listening beyond loopback without ") + lacking;
}

}  // namespace tilewire::server
