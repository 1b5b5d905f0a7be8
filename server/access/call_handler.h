// What every front end does around a call: tokens, admission, cancellation, metrics and the log.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tilewire/server/access/incoming_call.h"
#include "tilewire/server/access/tokens.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/server/net/listener.h"
#include "tilewire/server/telemetry/metrics.h"

namespace tilewire::server {

// What the front ends work with.
struct Backend {
  Resources& resources;
  Metrics& metrics;
  const Tokens& tokens;
  OpenCalls& open_calls;
  // The models that were there at the start have been tried, and no shutdown has begun.
  const std::atomic<bool>& is_ready;
  // A call that takes longer is logged. 0 logs none.
  Clock::duration slow_call;
  std::span<const Address> grpc_addresses;
};

class CallHandler final : private Cancellation {
 public:
  CallHandler(const Backend& backend, IncomingCall& incoming, Method method);

  // Authenticates and admits the caller before `serve` reads any of the request. A failure comes
  // back with the code of its reason, and short enough for a trailer.
  absl::Status Handle(absl::FunctionRef<absl::Status(Call&)> serve);

  // Asks the transport at once whether the call has ended.
  absl::Status CheckNow() const;

  // The error for a call that is known to have ended.
  absl::Status Ended() const;

 private:
  absl::Status Check() const override;
  bool PastDeadline(std::chrono::milliseconds slack = {}) const;
  void AddFailureTrailers(const absl::Status& failure);
  void LogOutcome(const absl::Status& status) const;

  const Backend& backend_;
  IncomingCall& incoming_;
  const std::string_view trace_id_;
  Call call_;
  bool authenticated_ = false;
  mutable std::atomic<bool> ended_ = false;
  mutable std::atomic<Clock::time_point> next_check_;
};

}  // namespace tilewire::server
