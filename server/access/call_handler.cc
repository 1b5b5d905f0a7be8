#include "tilewire/server/access/call_handler.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/access/request_id.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/telemetry/log.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::server {
namespace {

// Asking the transport whether a call is cancelled can take a system call.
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

void AddWhatRan(const CallRecord& record, std::vector<LogField>& fields) {
  if (record.model != nullptr) {
    fields.push_back({"model", record.model->id().name});
    fields.push_back({"version", record.model->id().version});
  }
  if (!record.program.empty()) fields.push_back({"program", record.program});
  if (record.shapes.empty()) return;
  const auto show = [](std::string* out, const Dims& shape) { *out += ToString(shape); };
  fields.push_back({"shapes", absl::StrJoin(record.shapes, " ", show)});
}

void AddPhases(const CallRecord& record, std::vector<LogField>& fields) {
  for (size_t i = 0; i < kPhaseNames.size(); ++i) {
    fields.push_back(
        {absl::StrCat(kPhaseNames[i], "_seconds"), record.phases.seconds(static_cast<Phase>(i))});
  }
  fields.push_back({"batch_size", int64_t{record.batch_size}});
}

}  // namespace

CallHandler::CallHandler(const Backend& backend, IncomingCall& incoming, Method method)
    : backend_(backend),
      incoming_(incoming),
      trace_id_(TraceIdOf(incoming.Header(wire::kTraceParentKey))),
      call_{.resources = backend.resources,
            .caller = {.cancellation = this},
            .request_id = ChooseRequestId(incoming.Header(wire::kRequestIdKey), trace_id_),
            .record = {.method = method}},
      next_check_(Clock::now() + kCancellationInterval) {}

absl::Status CallHandler::Handle(absl::FunctionRef<absl::Status(Call&)> serve) {
  absl::Status status = Guarded([&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(call_.caller.tenant,
                        backend_.tokens.Authenticate(incoming_.Header(wire::kAuthorizationKey)));
    authenticated_ = true;
    TW_RETURN_IF_ERROR(backend_.open_calls.Admit(incoming_.open_call(), call_.caller.tenant));
    return serve(call_);
  });
  // To the code that reads a request, a stall looks like a peer that has gone.
  if (!status.ok() && incoming_.open_call().stalled()) status = Ended();
  call_.record.phases.Update();
  backend_.metrics.Record(call_.record, status);
  LogOutcome(status);
  incoming_.AddTrailer(wire::kRequestIdKey, call_.request_id);
  if (status.ok()) return status;
  AddFailureTrailers(status);
  return WithReason(ReasonOf(status), Shortened(status.message()));
}

absl::Status CallHandler::Check() const {
  if (ended_.load(std::memory_order_relaxed)) return Ended();
  const Clock::time_point now = Clock::now();
  Clock::time_point due = next_check_.load(std::memory_order_relaxed);
  if (now < due || !next_check_.compare_exchange_strong(due, now + kCancellationInterval)) {
    return absl::OkStatus();
  }
  return CheckNow();
}

absl::Status CallHandler::CheckNow() const {
  if (!incoming_.open_call().stalled() && !PastDeadline() && !incoming_.IsCancelled()) {
    return absl::OkStatus();
  }
  ended_ = true;
  return Ended();
}

bool CallHandler::PastDeadline(std::chrono::milliseconds slack) const {
  return incoming_.deadline() <= std::chrono::system_clock::now() + slack ||
         call_.deadline <= Clock::now();
}

absl::Status CallHandler::Ended() const {
  if (incoming_.open_call().stalled()) return backend_.open_calls.StallError();
  // The caller's timer fires a little before ours, which started later and is rounded up.
  constexpr std::chrono::milliseconds kClockSlack(20);
  if (PastDeadline(kClockSlack)) return Error(Reason::kDeadlineExceeded, "the deadline has passed");
  return Error(Reason::kCancelled, "the call was cancelled");
}

void CallHandler::AddFailureTrailers(const absl::Status& failure) {
  const Reason reason = ReasonOf(failure);
  incoming_.AddTrailer(wire::kReasonKey, Name(reason));
  if (reason == Reason::kMissingHandle) {
    incoming_.AddTrailer(wire::kMissingHandlesKey, MissingHandlesOf(failure));
  }
  if (absl::IsResourceExhausted(failure)) {
    incoming_.AddTrailer(wire::kRetryPushbackKey,
                         std::to_string(RetryCanHelp(reason) ? kRetryPushbackMs : -1));
  }
}

void CallHandler::LogOutcome(const absl::Status& status) const {
  const CallRecord& record = call_.record;
  const double seconds = record.phases.total_seconds();
  const bool is_slow = backend_.slow_call.count() > 0 && seconds > Seconds(backend_.slow_call);
  LogLevel level = status.ok() && !is_slow ? LogLevel::kDebug : LogLevel::kInfo;
  if (!status.ok() && ReasonOf(status) == Reason::kInternal) level = LogLevel::kError;
  if (!IsLogged(level)) return;
  std::vector<LogField> fields = {{"request_id", call_.request_id}};
  if (!trace_id_.empty()) fields.push_back({"trace_id", std::string(trace_id_)});
  if (authenticated_) fields.push_back({"tenant", backend_.tokens.NameOf(call_.caller.tenant)});
  fields.push_back({"peer", incoming_.peer()});
  fields.push_back({"op", Name(record.method)});
  AddWhatRan(record, fields);
  fields.push_back({"code", absl::StatusCodeToString(status.code())});
  if (!status.ok()) {
    fields.push_back({"reason", Name(ReasonOf(status))});
    fields.push_back({"error", Shortened(status.message())});
  }
  fields.push_back({"seconds", seconds});
  if (is_slow) {
    fields.push_back({"slow", "true"});
    AddPhases(record, fields);
  }
  LogSparingly(level, "call", std::move(fields));
}

}  // namespace tilewire::server
