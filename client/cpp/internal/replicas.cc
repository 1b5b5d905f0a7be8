// Parses and resolves addresses, and tracks which replicas answer.
#include "tilewire/client/internal/replicas.h"

#include <netdb.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::internal {
namespace {

using Address = ReplicaSet::Address;

// A draining server stays connected while it refuses calls, so a connection alone proves nothing.
constexpr std::chrono::milliseconds kRestAfterFailure(250);
constexpr std::chrono::seconds kBusyAfterRefusal(1);
constexpr std::chrono::seconds kNameLifetime(10);
constexpr std::chrono::milliseconds kNameLifetimeAfterFailure(250);
constexpr std::chrono::seconds kNoSharedMemoryLifetime(30);
constexpr int kMaxPort = 65535;

absl::StatusOr<Address> ParseOne(absl::string_view text) {
  if (absl::StartsWith(text, "unix:") && text != "unix:") return Address{std::string(text)};
  absl::string_view rest = absl::StripPrefix(text, "dns:///");
  const size_t colon = rest.rfind(':');
  absl::string_view host = rest.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  int port = 0;
  if (colon == absl::string_view::npos || !absl::SimpleAtoi(rest.substr(colon + 1), &port) ||
      port < 1 || port > kMaxPort || host.empty() ||
      host.find_first_of(bracketed ? "/ " : ":/ ") != absl::string_view::npos) {
    return Invalid("the address \"", absl::CEscape(text), "\" is not HOST:PORT or unix:PATH");
  }
  return Address{std::string(host), absl::StrCat(port)};
}

std::string JoinHostAndPort(const std::string& host, const std::string& port) {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<std::vector<Endpoint>> Resolve(const Address& address) {
  if (address.port.empty()) return std::vector<Endpoint>{{address.host, "localhost", true}};
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &list)) {
    return absl::UnavailableError(
        absl::StrCat("cannot resolve ", address.host, ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);

  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> buffer = {};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, buffer.data(), buffer.size(), nullptr, 0,
                NI_NUMERICHOST);
    const std::string ip = buffer.data();
    endpoints.push_back({.target = (entry->ai_family == AF_INET6 ? "ipv6:" : "ipv4:") +
                                   JoinHostAndPort(ip, address.port),
                         .authority = JoinHostAndPort(address.host, address.port),
                         .local = ip.starts_with("127.") || ip == "::1"});
  }
  return endpoints;
}

std::shared_ptr<Replica> Find(const Replicas& replicas, const Endpoint& endpoint) {
  const auto found = std::ranges::find(replicas, endpoint, &Replica::endpoint);
  return found == replicas.end() ? nullptr : *found;
}

}  // namespace

Replica::Replica(Endpoint endpoint, std::optional<Credentials> tls)
    : endpoint_(std::move(endpoint)), tls_(std::move(tls)) {}

std::string Replica::address() const {
  return std::string(absl::StripPrefix(absl::StripPrefix(endpoint_.target, "ipv4:"), "ipv6:"));
}

std::shared_ptr<Channel> Replica::channel() {
  const std::scoped_lock lock(mutex_);
  if (!channel_ || (down_ && channel_->HasFailed())) {
    channel_ = std::make_shared<Channel>(endpoint_.target, endpoint_.authority, tls_);
  }
  return channel_;
}

bool Replica::IsHealthy() {
  if (!down_) return true;
  const std::scoped_lock lock(mutex_);
  return Clock::now() >= down_until_ && channel_->IsConnected();
}

void Replica::MarkDown() {
  ForgetSharedSocket();
  const std::scoped_lock lock(mutex_);
  down_until_ = Clock::now() + kRestAfterFailure;
  down_ = true;
}

bool Replica::IsBusy() const { return Clock::now() < busy_until_.load(); }

void Replica::MarkBusy() { busy_until_ = Clock::now() + kBusyAfterRefusal; }

std::optional<SharedSocket> Replica::shared_socket() {
  const std::scoped_lock lock(mutex_);
  if (!shared_socket_ && endpoint_.local && Clock::now() >= ask_again_at_) return std::nullopt;
  return shared_socket_;
}

void Replica::SetSharedSocket(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  ask_again_at_ = Clock::now() + kNoSharedMemoryLifetime;
  if (path.empty()) {
    shared_socket_ = nullptr;
  } else if (!shared_socket_) {
    shared_socket_ = std::make_shared<const std::string>(path);
  }
}

void Replica::ForgetSharedSocket() {
  const std::scoped_lock lock(mutex_);
  shared_socket_ = nullptr;
  ask_again_at_ = {};
}

absl::StatusOr<std::vector<Address>> ReplicaSet::Parse(std::string_view addresses) {
  std::vector<Address> parsed;
  for (const absl::string_view text :
       absl::StrSplit(absl::string_view(addresses.data(), addresses.size()), ',')) {
    TW_ASSIGN_OR_RETURN(parsed.emplace_back(), ParseOne(absl::StripAsciiWhitespace(text)));
  }
  return parsed;
}

absl::StatusOr<Replicas> ReplicaSet::Rotate(bool after_failure) {
  ResolveIfStale(after_failure ? kNameLifetimeAfterFailure : kNameLifetime);
  std::unique_lock lock(mutex_);
  if (replicas_.empty()) return resolution_;
  Replicas all = replicas_;
  lock.unlock();
  if (all.size() == 1) return all;

  Replicas order;
  Replicas unhealthy;
  for (auto& replica : all)
    (replica->IsHealthy() ? order : unhealthy).push_back(std::move(replica));
  if (!order.empty()) {
    std::ranges::rotate(order, order.begin() + static_cast<ptrdiff_t>(turn_++ % order.size()));
  }
  order.insert(order.end(), unhealthy.begin(), unhealthy.end());
  return order;
}

void ReplicaSet::ResolveIfStale(Clock::duration lifetime) {
  std::unique_lock lock(mutex_);
  if (!replicas_.empty() && Clock::now() < resolved_at_ + lifetime) return;
  resolved_at_ = Clock::now();  // Other calls carry on with the old list meanwhile.
  lock.unlock();

  const std::scoped_lock resolving(resolver_mutex_);
  absl::Status resolution;
  for (Address& address : addresses_) {
    // A name that stops resolving keeps its last addresses.
    absl::StatusOr<std::vector<Endpoint>> endpoints = Resolve(address);
    resolution.Update(endpoints.status());
    if (endpoints.ok()) address.endpoints = *std::move(endpoints);
  }

  lock.lock();
  Replicas replicas;
  for (const Address& address : addresses_) {
    for (const Endpoint& endpoint : address.endpoints) {
      if (Find(replicas, endpoint)) continue;
      const std::shared_ptr<Replica> known = Find(replicas_, endpoint);
      replicas.push_back(known ? known : std::make_shared<Replica>(endpoint, tls_));
    }
  }
  replicas_ = std::move(replicas);
  resolution_ = resolution;
}

}  // namespace tilewire::internal
