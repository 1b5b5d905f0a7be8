// Parses and resolves addresses, and tracks which replicas answer.
#include "tilewire/client/internal/replicas.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <thread>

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
// How long a call waits for a name whose last addresses are known, and for one that has none.
constexpr std::chrono::milliseconds kWaitForNewAddresses(250);
constexpr std::chrono::hours kWaitForFirstAddresses(1);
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

void Replica::Connect() {
  channel_ = std::make_shared<Channel>(endpoint_.target, endpoint_.authority, tls_, has_peers_);
}

void Replica::SetHasPeers(bool has_peers) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_peers_, has_peers) != has_peers && channel_) Connect();
}

std::shared_ptr<Channel> Replica::channel() {
  const std::scoped_lock lock(mutex_);
  if (!channel_ || (down_ && channel_->HasFailed())) Connect();
  return channel_;
}

bool Replica::IsHealthy() {
  if (!down_) return true;
  const std::scoped_lock lock(mutex_);
  return Clock::now() >= down_until_ && channel_ && channel_->IsConnected();
}

void Replica::MarkDown() {
  ForgetSharedSocket();
  const std::scoped_lock lock(mutex_);
  down_until_ = Clock::now() + kRestAfterFailure;
  down_ = true;
}

void Replica::MarkSilent() {
  const std::scoped_lock lock(mutex_);
  if (!has_peers_) return;
  if (!channel_ || channel_->IsConnected()) Connect();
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

// Resolves names on a thread of its own, since getaddrinfo knows no deadline.
class ReplicaSet::Lookup {
 public:
  static std::shared_ptr<Lookup> Start(std::vector<Address> addresses) {
    auto lookup = std::make_shared<Lookup>();
    lookup->addresses_ = std::move(addresses);
    std::thread([lookup] { lookup->Run(); }).detach();
    return lookup;
  }

  // Whether it has finished. Only then may its results be read.
  bool Await(Clock::time_point give_up, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return finished_.wait_until(lock, stop, give_up, [this] { return has_finished_; });
  }
  const std::vector<Address>& addresses() const { return addresses_; }
  const absl::Status& status() const { return status_; }

 private:
  void Run() {
    for (Address& address : addresses_) {
      // A name that stops resolving keeps its last addresses.
      absl::StatusOr<std::vector<Endpoint>> endpoints = Resolve(address);
      status_.Update(endpoints.status());
      if (endpoints.ok()) address.endpoints = *std::move(endpoints);
    }
    const std::scoped_lock lock(mutex_);
    has_finished_ = true;
    finished_.notify_all();
  }

  std::vector<Address> addresses_;
  absl::Status status_;
  std::mutex mutex_;
  std::condition_variable_any finished_;
  bool has_finished_ = false;
};

absl::StatusOr<Replicas> ReplicaSet::Rotate(bool after_failure, const CallContext& context) {
  ResolveIfStale(after_failure ? kNameLifetimeAfterFailure : kNameLifetime, context);
  std::unique_lock lock(mutex_);
  if (replicas_.empty()) {
    if (!resolution_.ok()) return resolution_;
    if (context.stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    return absl::DeadlineExceededError("the deadline passed before any address was resolved");
  }
  Replicas order = replicas_;
  lock.unlock();
  if (order.size() == 1) return order;

  const auto unhealthy = std::stable_partition(
      order.begin(), order.end(), [](const auto& replica) { return replica->IsHealthy(); });
  const auto last = unhealthy == order.begin() ? order.end() : unhealthy;
  const auto count = static_cast<size_t>(last - order.begin());
  std::rotate(order.begin(), order.begin() + static_cast<ptrdiff_t>(turn_++ % count), last);
  return order;
}

void ReplicaSet::ResolveIfStale(Clock::duration lifetime, const CallContext& context) {
  std::unique_lock lock(mutex_);
  if (!replicas_.empty() && Clock::now() < resolved_at_ + lifetime) return;
  Clock::duration wait{};  // Other calls carry on with the old list meanwhile.
  if (!lookup_) {
    lookup_ = Lookup::Start(addresses_);
    wait = kWaitForNewAddresses;
  }
  if (replicas_.empty()) wait = kWaitForFirstAddresses;
  const std::shared_ptr<Lookup> lookup = lookup_;
  lock.unlock();
  if (!lookup->Await(context.Within(wait), context.stop)) return;
  lock.lock();
  if (lookup != lookup_) return;
  Adopt(*lookup);
  lookup_ = nullptr;
}

void ReplicaSet::Adopt(const Lookup& lookup) {
  addresses_ = lookup.addresses();
  resolution_ = lookup.status();
  resolved_at_ = Clock::now();
  Replicas replicas;
  for (const Address& address : addresses_) {
    for (const Endpoint& endpoint : address.endpoints) {
      if (Find(replicas, endpoint)) continue;
      const std::shared_ptr<Replica> known = Find(replicas_, endpoint);
      replicas.push_back(known ? known : std::make_shared<Replica>(endpoint, tls_));
    }
  }
  for (const std::shared_ptr<Replica>& replica : replicas)
    replica->SetHasPeers(replicas.size() > 1);
  replicas_ = std::move(replicas);
}

}  // namespace tilewire::internal
