// A connection, with or without TLS, whose reads and writes wait until a deadline.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "tilewire/server/base/clock.h"
#include "tilewire/server/base/file_descriptor.h"

struct ssl_ctx_st;
struct ssl_st;

namespace tilewire::server {

class Socket {
 public:
  // `tls` may be null. Its handshake is part of the first read.
  Socket(FileDescriptor connection, ssl_ctx_st* tls);

  // Returns 0 once the peer has closed its side, the connection has failed or the deadline is past.
  size_t ReadSome(std::span<std::byte> out, Clock::time_point deadline);
  size_t WriteSome(std::span<const std::byte> bytes, Clock::time_point deadline);

  // Any thread may call these two. After the second, nothing waits any more, but what the peer has
  // room for can still be written.
  bool HasPeerLeft() const;
  void StopWaiting() const;

  // Closing with unread bytes would reset the connection, and the peer could lose the last reply.
  // So this ends our side, and drops what arrives until the peer ends its own.
  void Linger(Clock::time_point deadline);

  // Such as "ipv4:127.0.0.1:40000", as gRPC writes it.
  std::string peer() const;

 private:
  // `attempt` returns what recv or SSL_read does. Without TLS, `events` is what it waits for.
  size_t Retry(absl::FunctionRef<long()> attempt, short events, Clock::time_point deadline);

  FileDescriptor connection_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace tilewire::server
