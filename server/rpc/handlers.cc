// Authenticates a call, gives the core its messages, and reports how it ended.
#include "tilewire/server/rpc/handlers.h"

#include <grpc/grpc.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/service/service.h"
#include "tilewire/server/rpc/request_id.h"
#include "tilewire/server/telemetry/log.h"
#include "tilewire/wire/slices.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::server {
namespace {

using grpc::ByteBuffer;

// Asking gRPC whether a call is cancelled can take a system call.
constexpr auto kCancellationInterval = std::chrono::milliseconds(1);

constexpr int kRetryPushbackMs = 50;

// Trailers must stay under 8 KiB, and percent-encoding can triple a message.
constexpr size_t kLongestMessage = 2000;

// The call that this thread is handling.
thread_local OpenCalls::Handle current_call;

// gRPC calls these around each synchronous handler, up to when its reply has been written.
class CallHooks final : public grpc::Server::GlobalCallbacks {
 public:
  explicit CallHooks(OpenCalls& open_calls) : open_calls_(open_calls) {}

  void PreSynchronousRequest(grpc::ServerContext* context) override {
    current_call = open_calls_.Open([context](const absl::Status& why) {
      grpc_call_cancel_with_status(context->c_call(), static_cast<grpc_status_code>(why.code()),
                                   std::string(why.message()).c_str(), nullptr);
    });
  }

  void PostSynchronousRequest(grpc::ServerContext* /*context*/) override {
    open_calls_.Close(current_call);
  }

 private:
  OpenCalls& open_calls_;
};

std::string Shortened(absl::string_view message) {
  if (message.size() <= kLongestMessage) return std::string(message);
  size_t end = kLongestMessage;
  while (end > 0 && (message[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  return absl::StrCat(message.substr(0, end), "...");
}

// One call, from its headers to its trailers.
class Rpc final : private Cancellation {
 public:
  Rpc(Backend& backend, grpc::ServerContext& context, Method method)
      : backend_(backend),
        context_(context),
        trace_id_(TraceIdOf(Header(wire::kTraceParentKey))),
        call_{.resources = backend.resources,
              .caller = {.cancellation = this},
              .request_id = ChooseRequestId(Header(wire::kRequestIdKey), trace_id_),
              .record = {.method = method}} {
    open_.EndWaiting(0);
  }

  Call& call() { return call_; }

  // Before any of the request is read.
  absl::Status Admit() {
    TW_ASSIGN_OR_RETURN(call_.caller.tenant,
                        backend_.tokens.Authenticate(Header(wire::kAuthorizationKey)));
    authenticated_ = true;
    return backend_.open_calls.Admit(open_, call_.caller.tenant);
  }

  template <typename Reader>
  absl::StatusOr<std::optional<wire::Payload>> Read(Reader& reader) {
    ByteBuffer buffer;
    open_.BeginWaiting();
    const bool has_message = reader.Read(&buffer);
    const auto size = static_cast<int64_t>(buffer.Length());
    open_.EndWaiting(size);
    call_.record.received_bytes += size;
    if (has_message) return wire::FromByteBuffer(buffer);
    // A cancellation looks like the end of the stream.
    TW_RETURN_IF_ERROR(CheckNow());
    return std::nullopt;
  }

  void Invite(grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>& writer) {
    context_.AddInitialMetadata(wire::kAdmittedKey, "1");
    open_.BeginWaiting();
    writer.SendInitialMetadata();
    open_.EndWaiting(0);
  }

  absl::Status Write(grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>& writer,
                     const wire::Payload& message) {
    open_.BeginWaiting();
    const bool written = writer.Write(wire::ToByteBuffer(message));
    open_.EndWaiting(message.size());
    if (!written) return Ended();
    call_.record.sent_bytes += message.size();
    return absl::OkStatus();
  }

  grpc::Status Finish(const absl::Status& status) {
    call_.record.phases.Update();
    backend_.metrics.Record(call_.record, status);
    LogOutcome(status);
    open_.BeginWaiting();  // For the reply to be taken.
    context_.AddTrailingMetadata(wire::kRequestIdKey, call_.request_id);
    if (status.ok()) return grpc::Status::OK;
    AddFailureTrailers(status);
    return {static_cast<grpc::StatusCode>(CodeOf(ReasonOf(status))), Shortened(status.message())};
  }

 private:
  absl::Status Check() const override {
    if (ended_.load(std::memory_order_relaxed)) return Ended();
    const Clock::time_point now = Clock::now();
    Clock::time_point due = next_check_.load(std::memory_order_relaxed);
    if (now < due || !next_check_.compare_exchange_strong(due, now + kCancellationInterval)) {
      return absl::OkStatus();
    }
    return CheckNow();
  }

  absl::Status CheckNow() const {
    if (!open_.stalled() && !PastDeadline() && !context_.IsCancelled()) return absl::OkStatus();
    ended_ = true;
    return Ended();
  }

  bool PastDeadline(std::chrono::milliseconds slack = {}) const {
    return context_.deadline() <= std::chrono::system_clock::now() + slack;
  }

  absl::Status Ended() const {
    if (open_.stalled()) return backend_.open_calls.StallError();
    // The caller's timer fires a little before ours, which started later and is rounded up.
    constexpr std::chrono::milliseconds kClockSlack(20);
    if (PastDeadline(kClockSlack))
      return Error(Reason::kDeadlineExceeded, "the deadline has passed");
    return Error(Reason::kCancelled, "the call was cancelled");
  }

  std::string_view Header(const char* key) const {
    const auto found = context_.client_metadata().find(key);
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  void AddFailureTrailers(const absl::Status& failure) {
    const Reason reason = ReasonOf(failure);
    context_.AddTrailingMetadata(wire::kReasonKey, Name(reason));
    if (reason == Reason::kMissingHandle) {
      context_.AddTrailingMetadata(wire::kMissingHandlesKey, MissingHandlesOf(failure));
    }
    if (absl::IsResourceExhausted(failure)) {
      context_.AddTrailingMetadata(wire::kRetryPushbackKey,
                                   std::to_string(RetryCanHelp(reason) ? kRetryPushbackMs : -1));
    }
  }

  void LogOutcome(const absl::Status& status) const {
    LogLevel level = status.ok() ? LogLevel::kDebug : LogLevel::kInfo;
    if (!status.ok() && ReasonOf(status) == Reason::kInternal) level = LogLevel::kError;
    if (!IsLogged(level)) return;
    std::vector<LogField> fields = {{"request_id", call_.request_id}};
    if (!trace_id_.empty()) fields.push_back({"trace_id", std::string(trace_id_)});
    if (authenticated_) fields.push_back({"tenant", backend_.tokens.NameOf(call_.caller.tenant)});
    fields.push_back({"peer", context_.peer()});
    fields.push_back({"op", Name(call_.record.method)});
    fields.push_back({"code", absl::StatusCodeToString(status.code())});
    if (!status.ok()) {
      fields.push_back({"reason", Name(ReasonOf(status))});
      fields.push_back({"error", Shortened(status.message())});
    }
    fields.push_back({"seconds", call_.record.phases.total_seconds()});
    LogSparingly(level, "call", std::move(fields));
  }

  Backend& backend_;
  grpc::ServerContext& context_;
  OpenCall& open_ = *current_call;
  const std::string_view trace_id_;
  Call call_;
  bool authenticated_ = false;
  mutable std::atomic<bool> ended_ = false;
  mutable std::atomic<Clock::time_point> next_check_ = Clock::now() + kCancellationInterval;
};

class ExecuteStream final : public MessageStream {
 public:
  ExecuteStream(Rpc& rpc, grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>& stream)
      : rpc_(rpc), stream_(stream) {}

  void Invite() override { rpc_.Invite(stream_); }
  absl::StatusOr<std::optional<wire::Payload>> Read() override { return rpc_.Read(stream_); }
  absl::Status Write(const wire::Payload& response) override {
    return rpc_.Write(stream_, response);
  }

 private:
  Rpc& rpc_;
  grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>& stream_;
};

absl::Status HandleUnary(Rpc& rpc, grpc::ServerReader<ByteBuffer>& reader, ByteBuffer& response) {
  TW_RETURN_IF_ERROR(rpc.Admit());
  TW_ASSIGN_OR_RETURN(std::optional<wire::Payload> request, rpc.Read(reader));
  if (!request) return Error(Reason::kBrokenStream, "the call ended without a request");
  TW_ASSIGN_OR_RETURN(const wire::Payload reply, ServeUnary(rpc.call(), *std::move(request)));
  rpc.call().record.sent_bytes = reply.size();
  response = wire::ToByteBuffer(reply);
  return absl::OkStatus();
}

absl::Status HandleExecute(Rpc& rpc, grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>& messages) {
  TW_RETURN_IF_ERROR(rpc.Admit());
  ExecuteStream stream(rpc, messages);
  return ServeStream(rpc.call(), stream);
}

// The unary methods are registered as client streams, which is the same on the wire. gRPC would
// otherwise buffer a whole request before any handler sees it, for a caller without a token too,
// and wait for ever for one that stalls.
class ComputeService final : public grpc::Service {
 public:
  explicit ComputeService(Backend& backend) {
    for (size_t i = 0; i < static_cast<size_t>(Method::kExecute); ++i) {
      AddUnary(backend, static_cast<Method>(i));
    }
    AddExecute(backend);
  }

 private:
  using RpcMethod = grpc::internal::RpcServiceMethod;

  void AddUnary(Backend& backend, Method method) {
    const auto handle = [&backend, method](ComputeService*, grpc::ServerContext* context,
                                           grpc::ServerReader<ByteBuffer>* reader,
                                           ByteBuffer* response) {
      Rpc rpc(backend, *context, method);
      return rpc.Finish(HandleUnary(rpc, *reader, *response));
    };
    AddMethod(new RpcMethod(
        kMethods.at(static_cast<size_t>(method)).path, RpcMethod::CLIENT_STREAMING,
        new grpc::internal::ClientStreamingHandler<ComputeService, ByteBuffer, ByteBuffer>(handle,
                                                                                           this)));
  }

  void AddExecute(Backend& backend) {
    const auto handle = [&backend](ComputeService*, grpc::ServerContext* context,
                                   grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>* messages) {
      Rpc rpc(backend, *context, Method::kExecute);
      return rpc.Finish(HandleExecute(rpc, *messages));
    };
    AddMethod(new RpcMethod(
        kMethods.back().path, RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<ComputeService, ByteBuffer, ByteBuffer>(handle,
                                                                                         this)));
  }
};

}  // namespace

std::shared_ptr<grpc::Service> MakeComputeService(Backend& backend) {
  grpc::Server::SetGlobalCallbacks(new CallHooks(backend.open_calls));  // gRPC takes it over.
  return std::make_shared<ComputeService>(backend);
}

}  // namespace tilewire::server
