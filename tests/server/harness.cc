// Serializes with ordinary protobuf, so the server's own codec is checked against it.
#include "tilewire/tests/server/harness.h"

#include <stdexcept>

#include "google/protobuf/text_format.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::server {
namespace {

class Never final : public Cancellation {
 public:
  absl::Status Check() const override { return absl::OkStatus(); }
};

std::string Flatten(const wire::Payload& payload) {
  std::string bytes(static_cast<size_t>(payload.size()), '\0');
  payload.CopyTo(reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

class ScriptedStream final : public MessageStream {
 public:
  ScriptedStream(const std::vector<v1::ExecuteRequest>& requests,
                 const std::function<void(const v1::ExecuteResponse&)>& on_reply)
      : requests_(requests), on_reply_(on_reply) {}

  void Invite() override {}

  absl::StatusOr<std::optional<wire::Payload>> Read() override {
    if (next_ == requests_.size()) return std::nullopt;
    return wire::Payload(requests_[next_++].SerializeAsString());
  }

  absl::Status Write(const wire::Payload& response) override {
    v1::ExecuteResponse message;
    if (!message.ParseFromString(Flatten(response))) return absl::DataLossError("malformed reply");
    on_reply_(message);
    return absl::OkStatus();
  }

 private:
  const std::vector<v1::ExecuteRequest>& requests_;
  const std::function<void(const v1::ExecuteResponse&)>& on_reply_;
  size_t next_ = 0;
};

Limits MakeLimits(const std::function<void(Limits&)>& adjust) {
  Limits limits;
  limits.SetMemory(512 * kMiB);
  if (adjust) adjust(limits);
  return limits;
}

Cpu MakeCpu(int threads) {
  Cpu cpu = DetectCpu();
  cpu.threads = threads;
  return cpu;
}

}  // namespace

v1::ExecuteRequest ParseRequest(const std::string& text) {
  v1::ExecuteRequest request;
  if (!google::protobuf::TextFormat::ParseFromString(text, &request)) {
    throw std::invalid_argument("not a request: " + text);
  }
  return request;
}

Harness::Harness(const std::function<void(Limits&)>& adjust, int threads)
    : resources_(MakeLimits(adjust), MakeCpu(threads)) {}

absl::StatusOr<v1::ExecuteResponse> Harness::Unary(const v1::ExecuteRequest& request,
                                                   Origin origin) {
  const int number = request.part_case();
  const google::protobuf::Message& part = v1::ExecuteRequest::GetReflection()->GetMessage(
      request, v1::ExecuteRequest::descriptor()->FindFieldByNumber(number));
  const auto method = static_cast<Method>(number - v1::ExecuteRequest::kMatmulFieldNumber);
  TW_ASSIGN_OR_RETURN(const std::string reply,
                      UnaryBytes(method, part.SerializeAsString(), origin));

  v1::ExecuteResponse response;
  const bool parsed =
      v1::ExecuteResponse::GetReflection()
          ->MutableMessage(&response, v1::ExecuteResponse::descriptor()->FindFieldByNumber(number))
          ->ParseFromString(reply);
  if (!parsed) return absl::DataLossError("malformed reply");
  return response;
}

absl::StatusOr<std::string> Harness::UnaryBytes(Method method, const std::string& request,
                                                Origin origin, UnaryFunction serve) {
  Call call = MakeCall(method, origin);
  TW_ASSIGN_OR_RETURN(const wire::Payload reply, serve(call, wire::Payload(request)));
  return Flatten(reply);
}

absl::Status Harness::Stream(const std::vector<v1::ExecuteRequest>& requests,
                             const std::function<void(const v1::ExecuteResponse&)>& on_reply,
                             Origin origin) {
  Call call = MakeCall(Method::kExecute, origin);
  ScriptedStream stream(requests, on_reply);
  return ServeStream(call, stream);
}

int64_t Harness::reserved_bytes() {
  const MemoryBudget::Usage usage = resources_.budget.usage();
  return usage.of_calls();
}

Call Harness::MakeCall(Method method, Origin origin) {
  static const Never never;
  return {.resources = resources_,
          .caller = {origin.tenant, origin.cancellation != nullptr ? origin.cancellation : &never},
          .record = {.method = method}};
}

}  // namespace tilewire::server
