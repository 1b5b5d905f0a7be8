// The servers behind a client's addresses, and the order in which calls try them.
//
// gRPC's own round-robin cannot do this job: uploading again, listing, deleting and shared memory
// all need to address one replica.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/channel.h"
#include "tilewire/client/internal/shared_memory.h"

namespace tilewire::internal {

// One socket address.
struct Endpoint {
  std::string target;     // As gRPC names it.
  std::string authority;  // The HOST:PORT that it was resolved from.
  bool local = false;     // Loopback or a Unix socket.

  bool operator==(const Endpoint&) const = default;
};

class Replica {
 public:
  Replica(Endpoint endpoint, std::optional<Credentials> tls);

  const Endpoint& endpoint() const { return endpoint_; }
  std::string address() const;

  // A channel that failed is replaced, so that a call always gets a real try at connecting.
  std::shared_ptr<Channel> channel();

  // False from a failure until the replica is connected again, which happens in the background.
  bool IsHealthy();
  void MarkUp() { down_ = false; }
  void MarkDown();
  // After a missed deadline. A frozen server's connection looks sound, so a new one is made.
  void MarkSilent();

  // Whether the client has other replicas.
  void SetHasPeers(bool has_peers);

  // Whether it has lately refused a call for lack of room.
  bool IsBusy() const;
  void MarkBusy();

  // Where the server registers shared memory: null if nowhere, and nothing if it must be asked.
  std::optional<SharedSocket> shared_socket();
  void SetSharedSocket(const std::string& path);
  void ForgetSharedSocket();

 private:
  void Connect();  // Needs the lock.

  const Endpoint endpoint_;
  const std::optional<Credentials> tls_;
  std::atomic<bool> down_ = false;
  std::atomic<Clock::time_point> busy_until_;

  std::mutex mutex_;
  bool has_peers_ = false;
  std::shared_ptr<Channel> channel_;
  Clock::time_point down_until_;
  SharedSocket shared_socket_;
  Clock::time_point ask_again_at_;
};

using Replicas = std::vector<std::shared_ptr<Replica>>;

class ReplicaSet {
 public:
  struct Address {
    std::string host;  // Or the whole "unix:PATH".
    std::string port;  // Empty for a Unix socket.
    std::vector<Endpoint> endpoints;
  };

  // HOST:PORT, dns:///HOST:PORT or unix:PATH, with commas between several.
  static absl::StatusOr<std::vector<Address>> Parse(std::string_view addresses);

  ReplicaSet(std::vector<Address> addresses, std::optional<Credentials> tls)
      : tls_(std::move(tls)), addresses_(std::move(addresses)) {}

  // Every replica: the healthy ones first, starting one further along with each call. Names are
  // looked up again now and then, and sooner `after_failure`. UNAVAILABLE if none resolves.
  absl::StatusOr<Replicas> Rotate(bool after_failure, const CallContext& context);

 private:
  class Lookup;

  void ResolveIfStale(Clock::duration lifetime, const CallContext& context);
  void Adopt(const Lookup& lookup);  // Needs the lock.

  const std::optional<Credentials> tls_;
  std::atomic<size_t> turn_ = 0;

  std::mutex mutex_;
  std::vector<Address> addresses_;
  std::shared_ptr<Lookup> lookup_;  // The one under way.
  Clock::time_point resolved_at_;
  absl::Status resolution_;
  Replicas replicas_;
};

}  // namespace tilewire::internal
