// A connection to one address, which carries serialized messages. gRPC stays behind this header.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/wire/payload.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tilewire::internal {

using Clock = std::chrono::steady_clock;
using Metadata = std::vector<std::pair<std::string, std::string>>;

// Certificates and a key in PEM.
struct Credentials {
  std::string roots;
  std::string certificate;
  std::string key;
  std::string server_name;
};

// What all attempts of one call share.
struct CallContext {
  // The end of a wait that starts now, or the deadline if that comes sooner.
  Clock::time_point Within(Clock::duration wait) const {
    return std::min(Clock::now() + wait, deadline.value_or(Clock::time_point::max()));
  }
  bool HasExpired() const { return deadline && Clock::now() >= *deadline; }

  std::optional<Clock::time_point> deadline;
  Metadata metadata;
  std::stop_token stop;
};

// gRPC aborts on metadata that HTTP/2 cannot carry.
absl::Status CheckMetadata(const Metadata& metadata);

// A failed call's status holds the server's trailers as payloads. Empty if it lacks this one.
std::string TrailerOf(const absl::Status& status, const char* key);

class Stream {
 public:
  // False once the RPC has ended; its status says why.
  virtual bool Write(const wire::Payload& message) = 0;
  // Waits for the server to admit the call. False if it has ended the call instead.
  virtual bool AwaitAdmission() = 0;
  virtual void EndWrites() = 0;
  virtual std::optional<wire::Payload> Read() = 0;

 protected:
  ~Stream() = default;
};

class Channel {
 public:
  // Connects on first use. `target` is gRPC's name for one socket, such as "ipv4:10.0.0.1:50051".
  // Where the server `has_peers` that a call could go to, it is soon given up when it falls silent.
  Channel(const std::string& target, const std::string& authority,
          const std::optional<Credentials>& tls, bool has_peers);
  ~Channel();

  // Whether this process was forked while channels were open. gRPC would then crash in it.
  static bool WasInUseAtFork();

  // Starts connecting if it is not.
  bool IsConnected() const;
  bool HasFailed() const;
  // Waits until it is connected or has failed, and says whether it is connected.
  bool AwaitConnection(Clock::time_point give_up) const;

  absl::StatusOr<wire::Payload> SendUnary(const char* method, const wire::Payload& request,
                                          const CallContext& context) const;

  // `use` reads until the stream ends, or returns an error, which cancels the RPC.
  absl::Status OpenStream(const char* method, const CallContext& context,
                          absl::FunctionRef<absl::Status(Stream&)> use) const;

 private:
  std::string target_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace tilewire::internal
