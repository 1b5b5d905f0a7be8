// Listening sockets, for TCP and Unix addresses.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/base/file_descriptor.h"

namespace tilewire::server {

// "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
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

 private:
  explicit Listener(Address address) : address_(std::move(address)) {}

  absl::Status BindTcp();
  absl::Status BindUnix();

  Address address_;
  bool beyond_loopback_ = false;
  std::vector<FileDescriptor> sockets_;
};

// The next connection, which does not block, or an invalid descriptor.
FileDescriptor Accept(int listening_socket);

}  // namespace tilewire::server
