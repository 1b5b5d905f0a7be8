// Listening sockets, for TCP and Unix addresses.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/base/clock.h"
#include "tilewire/server/base/file_descriptor.h"

namespace tilewire::server {

// "HOST:PORT", "[IPV6]:PORT" or "unix:PATH". Without a host, ":PORT" is every address of every
// family that the system has.
struct Address {
  static absl::StatusOr<Address> Parse(const std::string& text);

  bool is_unix() const { return !path.empty(); }
  std::string ToString() const;

  std::string host;
  int port = 0;
  std::string path;
};

// Never shares a port with another process, and removes its socket file when it is destroyed.
class Listener {
 public:
  // The error names the address and the cause.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(Address address);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // With the port that the system chose for port 0.
  const Address& address() const { return address_; }
  bool reaches_beyond_loopback() const { return beyond_loopback_; }

  // One for each address of the host's name. They do not block.
  const std::vector<FileDescriptor>& sockets() const { return sockets_; }

  // The next connection of one of the sockets, which does not block, or an invalid descriptor. If
  // descriptors or memory have run out, it logs that and pauses, so that a polling caller rests.
  FileDescriptor Accept(const FileDescriptor& socket);

 private:
  explicit Listener(Address address) : address_(std::move(address)) {}

  absl::Status BindTcp();
  absl::Status BindUnix();

  Address address_;
  bool beyond_loopback_ = false;
  std::vector<FileDescriptor> sockets_;
  Clock::time_point next_warning_;
};

}  // namespace tilewire::server
