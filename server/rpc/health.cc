#include "tilewire/server/rpc/health.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include "protocols/health.pb.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/rpc/small_request.h"

namespace tilewire::server {
namespace {

using HealthReply = grpc::health::v1::HealthCheckResponse;

constexpr std::string_view kCheckPath = "/grpc.health.v1.Health/Check";
constexpr std::string_view kWatchPath = "/grpc.health.v1.Health/Watch";

constexpr std::array kReadinessServices = {"", "readiness", "tilewire.v1.ComputeService",
                                           "inference.GRPCInferenceService"};

HealthReply::ServingStatus StatusOf(std::string_view service, bool is_ready) {
  if (service == "liveness") return HealthReply::SERVING;
  if (std::ranges::count(kReadinessServices, service) == 0) return HealthReply::SERVICE_UNKNOWN;
  return is_ready ? HealthReply::SERVING : HealthReply::NOT_SERVING;
}

wire::Payload ReplyOf(HealthReply::ServingStatus status) {
  HealthReply reply;
  reply.set_status(status);
  return wire::Payload(reply.SerializeAsString());
}

}  // namespace

bool Health::Answers(std::string_view path) { return path == kCheckPath || path == kWatchPath; }

absl::Status Health::Serve(Rpc& rpc) {
  grpc::health::v1::HealthCheckRequest request;
  TW_ASSIGN_OR_RETURN(const bool has_request, ReadSmallRequest(rpc, "health", request));
  if (!has_request) return Invalid("the call ended without a request");
  if (rpc.path() == kWatchPath) return Watch(rpc, request.service());
  const std::lock_guard lock(mutex_);
  const HealthReply::ServingStatus status = StatusOf(request.service(), is_ready_);
  if (status == HealthReply::SERVICE_UNKNOWN) return absl::NotFoundError("service name unknown");
  rpc.SetReply(ReplyOf(status));
  return absl::OkStatus();
}

absl::Status Health::Watch(Rpc& rpc, std::string_view service) {
  // A watch whose caller has gone is found within this time.
  constexpr std::chrono::seconds kCancellationInterval(1);
  if (!open_calls_.AdmitWatch(rpc.open_call(), max_watches_)) {
    return absl::ResourceExhaustedError(
        "too many watches on health are open: the limit is twice --max-connections");
  }
  for (std::optional<HealthReply::ServingStatus> sent; !rpc.IsCancelled();) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kCancellationInterval,
                      [&] { return is_closed_ || StatusOf(service, is_ready_) != sent; });
    const HealthReply::ServingStatus status = StatusOf(service, is_ready_);
    if (status == sent && is_closed_) return absl::UnavailableError("the server is shutting down");
    lock.unlock();
    if (status != sent && !rpc.Write(ReplyOf(status))) break;
    sent = status;
  }
  return absl::CancelledError();
}

void Health::SetReady(bool is_ready) {
  const std::lock_guard lock(mutex_);
  is_ready_ = is_ready;
  changed_.notify_all();
}

void Health::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

}  // namespace tilewire::server
