// Makes calls through gRPC's generic stub, on byte buffers in place of generated messages.
#include "tilewire/client/internal/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/byte_buffer.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "tilewire/client/internal/full_sockets.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/slices.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::internal {
namespace {

constexpr int kConnectTimeoutMs = 5000;
constexpr int kMaxReconnectBackoffMs = 2000;
// Pings during a call find a server that is frozen or has vanished.
struct Pings {
  int interval_ms;
  int timeout_ms;
};
constexpr Pings kPingsAmongReplicas = {2'000, 4'000};
constexpr Pings kPingsToOneServer = {30'000, 20'000};
// An RPC that outlasts its deadline or its cancellation by this much is held by a full socket.
constexpr std::chrono::milliseconds kGrace(200);
constexpr int kMaxTrailerBytes = 1 << 20;
constexpr int kMaxFrameBytes = 4 << 20;

// The process that last opened a channel.
std::atomic<pid_t> channel_process = 0;

grpc::ChannelArguments ArgumentsFor(const std::string& authority, const Pings& pings) {
  grpc::ChannelArguments arguments;
  if (!authority.empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, authority);
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, kMaxTrailerBytes);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxFrameBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, pings.interval_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, pings.timeout_ms);
  arguments.SetInt("grpc.http2.ping_timeout_ms", pings.timeout_ms);  // Newer gRPC reads this one.
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMaxReconnectBackoffMs);
  // The session retries, and a new channel must not inherit an old one's backoff.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Every filter costs each call a little. Old releases of gRPC need the one for deadlines.
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS
  arguments.SetInt(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1);
#endif
  return arguments;
}

// gRPC reads into memory from malloc, which glibc gives back to the system after each chunk and
// then faults in again, until it has once seen a larger block freed. Unlike mallopt, this changes
// nothing that the program could not cause by accident, and overrides none of its settings.
void RaiseMallocTrimThreshold() {
  constexpr size_t kBlockBytes = size_t{8} << 20;
  void* volatile block = std::malloc(kBlockBytes);
  std::free(block);
}

// One RPC's context, which is cancelled when the caller asks to stop, and its completion queue.
class Rpc {
 public:
  Rpc(const std::string& target, const CallContext& call)
      : target_(target), call_(call), on_stop_(call.stop, Canceller{&context_}) {
    if (call.deadline) {
      context_.set_deadline(std::chrono::system_clock::now() + (*call.deadline - Clock::now()));
    }
    for (const auto& [key, value] : call.metadata) context_.AddMetadata(key, value);
  }

  grpc::ClientContext* context() { return &context_; }
  grpc::CompletionQueue* queue() { return &queue_; }

  // Waits for the one operation that is under way, and says whether it succeeded. It polls until
  // `poll_until`, and sleeps after that.
  bool Await(Clock::time_point poll_until = {}) {
    void* tag = nullptr;
    bool ok = false;
    while (Clock::now() < poll_until) {
      const auto outcome = queue_.AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
      if (outcome == grpc::CompletionQueue::GOT_EVENT) return ok;
      std::this_thread::yield();
    }
    bool is_overdue = false;
    while (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kGrace) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (is_overdue) ShutDownFullSockets(target_);
      is_overdue = call_.HasExpired() || call_.stop.stop_requested();
    }
    return ok;
  }

  absl::Status ToStatus(const grpc::Status& outcome) const {
    if (outcome.ok()) return absl::OkStatus();
    absl::Status status(static_cast<absl::StatusCode>(outcome.error_code()),
                        outcome.error_message());
    const auto& trailers = context_.GetServerTrailingMetadata();
    for (const char* key : {wire::kRequestIdKey, wire::kReasonKey, wire::kMissingHandlesKey,
                            wire::kRetryPushbackKey}) {
      if (const auto found = trailers.find(key); found != trailers.end()) {
        status.SetPayload(
            key, absl::Cord(absl::string_view(found->second.data(), found->second.size())));
      }
    }
    return status;
  }

 private:
  struct Canceller {
    void operator()() const { context->TryCancel(); }
    grpc::ClientContext* context;
  };

  const std::string& target_;
  const CallContext& call_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::stop_callback<Canceller> on_stop_;
};

// Going to sleep and being woken costs about a fifth of the shortest round trip. So a process's
// lone call polls for its reply, if the last one took no longer than this.
constexpr std::chrono::microseconds kLongestPoll(500);

// What the process's unary calls know of one another.
struct Traffic {
  std::atomic<int> in_flight = 0;
  std::atomic<bool> last_was_quick = false;
};

class GrpcStream final : public Stream {
 public:
  GrpcStream(grpc::GenericStub stub, const char* method, Rpc& rpc) : rpc_(rpc) {
    // The headers leave with the first message, so starting the call is no operation to wait for.
    rpc.context()->set_initial_metadata_corked(true);
    stream_ = stub.PrepareCall(rpc.context(), method, rpc.queue());
    stream_->StartCall(this);
  }

  bool Write(const wire::Payload& message) override {
    stream_->Write(wire::ToByteBuffer(message), this);
    return rpc_.Await();
  }
  bool AwaitAdmission() override {
    stream_->ReadInitialMetadata(this);
    rpc_.Await();
    return rpc_.context()->GetServerInitialMetadata().contains(wire::kAdmittedKey);
  }
  void EndWrites() override {
    stream_->WritesDone(this);
    rpc_.Await();
  }
  std::optional<wire::Payload> Read() override {
    grpc::ByteBuffer buffer;
    stream_->Read(&buffer, this);
    if (!rpc_.Await()) return std::nullopt;
    return wire::FromByteBuffer(buffer).value_or(wire::Payload());
  }
  grpc::Status Finish() {
    grpc::Status outcome;
    stream_->Finish(&outcome, this);
    rpc_.Await();
    return outcome;
  }

 private:
  Rpc& rpc_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace

absl::Status CheckMetadata(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (key.empty() ||
        key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
      return Invalid("metadata: the key \"", absl::CEscape(key),
                     "\" must be lower-case letters, digits, '-', '_' and '.'");
    }
    if (!key.ends_with("-bin") && !std::ranges::all_of(value, absl::ascii_isprint)) {
      return Invalid("metadata: the value of ", key, " is not printable ASCII");
    }
  }
  return absl::OkStatus();
}

std::string TrailerOf(const absl::Status& status, const char* key) {
  return std::string(status.GetPayload(key).value_or(absl::Cord()));
}

Channel::Channel(const std::string& target, const std::string& authority,
                 const std::optional<Credentials>& tls, bool has_peers)
    : target_(target),
      channel_(grpc::CreateCustomChannel(
          target,
          tls ? grpc::SslCredentials({tls->roots, tls->key, tls->certificate})
              : grpc::InsecureChannelCredentials(),
          ArgumentsFor(tls && !tls->server_name.empty() ? tls->server_name : authority,
                       has_peers ? kPingsAmongReplicas : kPingsToOneServer))) {
  channel_process = getpid();
  static std::once_flag once;
  std::call_once(once, RaiseMallocTrimThreshold);
}

Channel::~Channel() = default;

bool Channel::WasInUseAtFork() {
  return channel_process != 0 && channel_process != getpid() && grpc_is_initialized() != 0;
}

bool Channel::IsConnected() const { return channel_->GetState(true) == GRPC_CHANNEL_READY; }

bool Channel::AwaitConnection(Clock::time_point give_up) const {
  const auto deadline = std::chrono::system_clock::now() + (give_up - Clock::now());
  while (true) {
    const grpc_connectivity_state state = channel_->GetState(true);
    if (state == GRPC_CHANNEL_READY) return true;
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) return false;
    if (!channel_->WaitForStateChange(state, deadline)) return false;
  }
}

bool Channel::HasFailed() const {
  return channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE;
}

absl::StatusOr<wire::Payload> Channel::SendUnary(const char* method, const wire::Payload& request,
                                                 const CallContext& context) const {
  Rpc rpc(target_, context);
  grpc::ByteBuffer reply;
  static Traffic traffic;
  const grpc::ByteBuffer bytes = wire::ToByteBuffer(request);
  const Clock::time_point start = Clock::now();
  const bool poll = ++traffic.in_flight == 1 && traffic.last_was_quick;
  const auto reader =
      grpc::GenericStub(channel_).PrepareUnaryCall(rpc.context(), method, bytes, rpc.queue());
  grpc::Status outcome;
  reader->StartCall();
  reader->Finish(&reply, &outcome, &outcome);
  rpc.Await(poll ? start + kLongestPoll : start);
  traffic.last_was_quick = --traffic.in_flight == 0 && Clock::now() - start < kLongestPoll;
  TW_RETURN_IF_ERROR(rpc.ToStatus(outcome));
  return wire::FromByteBuffer(reply);
}

absl::Status Channel::OpenStream(const char* method, const CallContext& context,
                                 absl::FunctionRef<absl::Status(Stream&)> use) const {
  Rpc rpc(target_, context);
  GrpcStream stream(grpc::GenericStub(channel_), method, rpc);
  const absl::Status used = use(stream);
  if (!used.ok()) rpc.context()->TryCancel();
  const absl::Status finished = rpc.ToStatus(stream.Finish());
  return used.ok() ? finished : used;
}

}  // namespace tilewire::internal
