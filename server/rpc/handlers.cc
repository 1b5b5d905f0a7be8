// Authenticates a call, gives the service its messages, and reports how it ended.
#include "tilewire/server/rpc/handlers.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/rpc/reflection.h"
#include "tilewire/server/rpc/request_id.h"
#include "tilewire/server/service/service.h"
#include "tilewire/server/telemetry/log.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::server {
namespace {

// Asking gRPC whether a call is cancelled can take a system call.
constexpr auto kCancellationInterval = std::chrono::milliseconds(1);

constexpr int kRetryPushbackMs = 50;

// Trailers must stay under 8 KiB, and percent-encoding can triple a message.
constexpr size_t kLongestMessage = 2000;

std::string Shortened(absl::string_view message) {
  if (message.size() <= kLongestMessage) return std::string(message);
  size_t end = kLongestMessage;
  while (end > 0 && (message[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  return absl::StrCat(message.substr(0, end), "...");
}

// Takes one call of ComputeService from its headers to its trailers.
class CallHandler final : private Cancellation, private MessageStream {
 public:
  CallHandler(const Backend& backend, Rpc& rpc, Method method)
      : backend_(backend),
        rpc_(rpc),
        trace_id_(TraceIdOf(rpc.Header(wire::kTraceParentKey))),
        call_{.resources = backend.resources,
              .caller = {.cancellation = this},
              .request_id = ChooseRequestId(rpc.Header(wire::kRequestIdKey), trace_id_),
              .record = {.method = method}} {}

  absl::Status Handle() {
    const absl::Status status = AdmitAndServe();
    call_.record.phases.Update();
    backend_.metrics.Record(call_.record, status);
    LogOutcome(status);
    rpc_.AddTrailer(wire::kRequestIdKey, call_.request_id);
    if (status.ok()) return absl::OkStatus();
    AddFailureTrailers(status);
    return {CodeOf(ReasonOf(status)), Shortened(status.message())};
  }

 private:
  // A caller is authenticated and admitted before any of its request is read.
  absl::Status AdmitAndServe() {
    TW_ASSIGN_OR_RETURN(call_.caller.tenant,
                        backend_.tokens.Authenticate(rpc_.Header(wire::kAuthorizationKey)));
    authenticated_ = true;
    TW_RETURN_IF_ERROR(backend_.open_calls.Admit(rpc_.open_call(), call_.caller.tenant));
    if (call_.record.method == Method::kExecute) return ServeStream(call_, *this);

    TW_ASSIGN_OR_RETURN(std::optional<wire::Payload> request, Read());
    if (!request) return Error(Reason::kBrokenStream, "the call ended without a request");
    TW_ASSIGN_OR_RETURN(const wire::Payload reply, ServeUnary(call_, *std::move(request)));
    call_.record.sent_bytes = reply.size();
    rpc_.SetReply(reply);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<wire::Payload>> Read() override {
    TW_ASSIGN_OR_RETURN(std::optional<wire::Payload> message, rpc_.Read());
    if (message) {
      call_.record.received_bytes += message->size();
    } else {
      // A cancellation looks like the end of the stream.
      TW_RETURN_IF_ERROR(CheckNow());
    }
    return message;
  }

  void Invite() override { rpc_.SendHeader(wire::kAdmittedKey, "1"); }

  absl::Status Write(const wire::Payload& message) override {
    if (!rpc_.Write(message)) return Ended();
    call_.record.sent_bytes += message.size();
    return absl::OkStatus();
  }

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
    if (!rpc_.open_call().stalled() && !PastDeadline() && !rpc_.IsCancelled()) {
      return absl::OkStatus();
    }
    ended_ = true;
    return Ended();
  }

  bool PastDeadline(std::chrono::milliseconds slack = {}) const {
    return rpc_.deadline() <= std::chrono::system_clock::now() + slack;
  }

  absl::Status Ended() const {
    if (rpc_.open_call().stalled()) return backend_.open_calls.StallError();
    // The caller's timer fires a little before ours, which started later and is rounded up.
    constexpr std::chrono::milliseconds kClockSlack(20);
    if (PastDeadline(kClockSlack))
      return Error(Reason::kDeadlineExceeded, "the deadline has passed");
    return Error(Reason::kCancelled, "the call was cancelled");
  }

  void AddFailureTrailers(const absl::Status& failure) {
    const Reason reason = ReasonOf(failure);
    rpc_.AddTrailer(wire::kReasonKey, Name(reason));
    if (reason == Reason::kMissingHandle) {
      rpc_.AddTrailer(wire::kMissingHandlesKey, MissingHandlesOf(failure));
    }
    if (absl::IsResourceExhausted(failure)) {
      rpc_.AddTrailer(wire::kRetryPushbackKey,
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
    fields.push_back({"peer", rpc_.peer()});
    fields.push_back({"op", Name(call_.record.method)});
    fields.push_back({"code", absl::StatusCodeToString(status.code())});
    if (!status.ok()) {
      fields.push_back({"reason", Name(ReasonOf(status))});
      fields.push_back({"error", Shortened(status.message())});
    }
    fields.push_back({"seconds", call_.record.phases.total_seconds()});
    LogSparingly(level, "call", std::move(fields));
  }

  const Backend& backend_;
  Rpc& rpc_;
  const std::string_view trace_id_;
  Call call_;
  bool authenticated_ = false;
  mutable std::atomic<bool> ended_ = false;
  mutable std::atomic<Clock::time_point> next_check_ = Clock::now() + kCancellationInterval;
};

}  // namespace

absl::Status HandleRpc(const Backend& backend, Rpc& rpc) {
  const auto method = std::ranges::find(kMethods, rpc.path(), &MethodNames::path);
  if (method != kMethods.end()) {
    return CallHandler(backend, rpc, static_cast<Method>(method - kMethods.begin())).Handle();
  }
  if (IsReflection(rpc.path())) return ServeReflection(rpc);
  return absl::UnimplementedError("this server has no such method");
}

}  // namespace tilewire::server
