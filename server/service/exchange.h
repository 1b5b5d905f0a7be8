// A request and its reply, as one message each or as the two streams of Execute.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "google/protobuf/arena.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/server/service/message_size.h"
#include "tilewire/server/service/service.h"
#include "tilewire/v1/service.pb.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// Where the bytes of a tensor with `streamed` storage are to go.
struct Destination {
  const std::string* label = nullptr;
  uint32_t id = 0;
  std::span<std::byte> bytes;
};

// Returns the field of this number, which must hold one message.
google::protobuf::Message& Submessage(google::protobuf::Message& message, int number);

// Either way the request looks like the header of an Execute stream, so each call is written once.
class Exchange {
 public:
  using Describer = absl::FunctionRef<void(v1::CallInfo& info)>;

  virtual ~Exchange() = default;

  v1::ExecuteRequest& request() { return *request_; }
  v1::ExecuteResponse& response() { return *response_; }
  const MessageCost& request_cost() const { return request_cost_; }

  // The field `result` of the response to an op or to GetTensor.
  v1::Tensor& response_result();

  virtual absl::Status CheckStreamed(const v1::StreamedData& streamed) const = 0;
  virtual absl::Status CheckReplySize(int64_t data_bytes, int64_t value_bytes) const = 0;

  // Takes in the rest of the request. It must come before any of the reply.
  virtual absl::Status Receive(std::span<const Destination> destinations) = 0;

  // Makes the bytes the storage of a tensor in the response. Large ones are not copied, and need
  // not be written before they are sent.
  void Attach(v1::Tensor& tensor, std::span<const std::byte> bytes,
              std::shared_ptr<const void> owner);

  // Whether SendUpTo sends anything.
  virtual bool can_send_early() const { return false; }

  // Sends the response, which is now final, and the first `bytes` of what is attached to it.
  virtual absl::Status SendUpTo(int64_t /*bytes*/) { return absl::OkStatus(); }

  // Sends what is left. `describe` comes with calls that compute, and is called as late as can be.
  virtual absl::Status Finish(std::optional<Describer> describe = std::nullopt) = 0;

 protected:
  Exchange(Call& call, int64_t largest_inline_result);

  Call& call() const { return call_; }

  struct Attachment {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
  };
  const std::vector<Attachment>& attachments() const { return attachments_; }

  // Checks the message's size and reserves what parsing it takes.
  absl::Status Admit(const wire::Payload& serialized, const google::protobuf::Descriptor& type,
                     LargeTensors large_tensors);

 private:
  // This much holds a small request and its response, which then cost no allocations.
  static constexpr size_t kArenaBytes = 4096;

  Call& call_;
  int64_t largest_inline_result_;
  MessageCost request_cost_;
  alignas(std::max_align_t) std::array<char, kArenaBytes> arena_start_;
  google::protobuf::Arena arena_;
  v1::ExecuteRequest* request_;
  v1::ExecuteResponse* response_;
  std::vector<Attachment> attachments_;
};

class UnaryExchange final : public Exchange {
 public:
  explicit UnaryExchange(Call& call);

  absl::Status Open(wire::Payload serialized);
  wire::Payload TakeReply() { return std::move(reply_); }

  absl::Status CheckStreamed(const v1::StreamedData& streamed) const override;
  absl::Status CheckReplySize(int64_t data_bytes, int64_t value_bytes) const override;
  absl::Status Receive(std::span<const Destination> destinations) override;
  absl::Status Finish(std::optional<Describer> describe) override;

 private:
  wire::Payloads payloads_;
  wire::Payload reply_;
};

class StreamExchange final : public Exchange {
 public:
  StreamExchange(Call& call, MessageStream& stream);

  // Reads the header.
  absl::Status Open();

  absl::Status CheckStreamed(const v1::StreamedData& streamed) const override;
  absl::Status CheckReplySize(int64_t data_bytes, int64_t value_bytes) const override;
  absl::Status Receive(std::span<const Destination> destinations) override;
  bool can_send_early() const override { return true; }
  absl::Status SendUpTo(int64_t bytes) override;
  absl::Status Finish(std::optional<Describer> describe) override;

 private:
  absl::Status Write(const v1::ExecuteResponse& message);

  MessageStream& stream_;
  bool header_sent_ = false;
  // These say which attachment is being sent, and how much of it has been.
  size_t sending_ = 0;
  int64_t sending_offset_ = 0;
  int64_t sent_bytes_ = 0;
};

}  // namespace tilewire::server
