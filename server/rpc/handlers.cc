#include "tilewire/server/rpc/handlers.h"

#include <string_view>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/inference/grpc_calls.h"
#include "tilewire/server/rpc/reflection.h"
#include "tilewire/server/service/service.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::server {
namespace {

// The messages of an admitted call, which it counts.
class RpcMessages final : public MessageStream {
 public:
  RpcMessages(Rpc& rpc, const CallHandler& handler, CallRecord& record)
      : rpc_(rpc), handler_(handler), record_(record) {}

  absl::StatusOr<std::optional<wire::Payload>> Read() override {
    TW_ASSIGN_OR_RETURN(std::optional<wire::Payload> message, rpc_.Read());
    if (message) {
      record_.received_bytes += message->size();
    } else {
      // A cancellation looks like the end of the stream.
      TW_RETURN_IF_ERROR(handler_.CheckNow());
    }
    return message;
  }

  void Invite() override { rpc_.SendHeader(wire::kAdmittedKey, "1"); }

  absl::Status Write(const wire::Payload& message) override {
    if (!rpc_.Write(message)) return handler_.Ended();
    record_.sent_bytes += message.size();
    return absl::OkStatus();
  }

 private:
  Rpc& rpc_;
  const CallHandler& handler_;
  CallRecord& record_;
};

absl::Status HandleStream(const Backend& backend, Rpc& rpc) {
  CallHandler handler(backend, rpc, Method::kExecute);
  return handler.Handle([&](Call& call) {
    RpcMessages messages(rpc, handler, call.record);
    return ServeStream(call, messages);
  });
}

absl::Status HandleUnary(const Backend& backend, Rpc& rpc, Method method, UnaryServer serve) {
  CallHandler handler(backend, rpc, method);
  return handler.Handle([&](Call& call) -> absl::Status {
    TW_ASSIGN_OR_RETURN(std::optional<wire::Payload> request,
                        RpcMessages(rpc, handler, call.record).Read());
    if (!request) return Error(Reason::kBrokenStream, "the call ended without a request");
    TW_ASSIGN_OR_RETURN(const wire::Payload reply, serve(call, *std::move(request)));
    call.record.sent_bytes = reply.size();
    rpc.SetReply(reply);
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status HandleRpc(const Backend& backend, Rpc& rpc) {
  const std::string_view path = rpc.path();
  for (size_t i = 0; kMethods[i].path != nullptr; ++i) {
    if (path != kMethods[i].path) continue;
    const auto method = static_cast<Method>(i);
    return method == Method::kExecute ? HandleStream(backend, rpc)
                                      : HandleUnary(backend, rpc, method, ServeUnary);
  }
  if (const InferenceMethod* method = FindInferenceMethod(path)) {
    return HandleUnary(backend, rpc, method->method, method->serve);
  }
  if (const std::optional<wire::Payload> reply = AnswerProbe(path, backend.is_ready)) {
    rpc.SetReply(*reply);
    return absl::OkStatus();
  }
  if (IsReflection(path)) return ServeReflection(rpc);
  return absl::UnimplementedError("this server has no such method");
}

}  // namespace tilewire::server
