// The Unix socket over which callers pass their shared memory.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tilewire/server/base/clock.h"
#include "tilewire/server/memory/shared_regions.h"
#include "tilewire/server/net/listener.h"
#include "tilewire/server/net/poll_thread.h"

namespace tilewire::server {

// Each connection registers one region, which lasts as long as the connection does. So a caller
// that dies leaves nothing behind. GetInfoResponse.shared_memory_socket describes the exchange.
class RegionSocket {
 public:
  RegionSocket(std::unique_ptr<Listener> listener, SharedRegions& regions, int max_connections,
               Clock::duration stall_timeout);
  ~RegionSocket();

 private:
  struct Peer {
    FileDescriptor socket;
    Clock::time_point connected;
    std::string region;  // Empty until it has sent one.
  };

  std::vector<pollfd> Watch() const;
  void Handle(const std::vector<pollfd>& polled);
  // These two say whether the peer stays.
  bool Serve(Peer& peer, bool has_event);
  bool Register(Peer& peer);
  void AcceptPeer();

  std::unique_ptr<Listener> listener_;
  SharedRegions& regions_;
  const int max_connections_;
  const Clock::duration stall_timeout_;
  std::list<Peer> peers_;
  std::optional<PollThread> thread_;
};

}  // namespace tilewire::server
