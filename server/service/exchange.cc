// Parses requests, assembles chunks into tensors, and cuts results into chunks.
#include "tilewire/server/service/exchange.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/protobuf_versions.h"

namespace tilewire::server {
namespace {

using google::protobuf::Message;

constexpr int kFirstCallField = v1::ExecuteRequest::kMatmulFieldNumber;
static_assert(kFirstCallField + static_cast<int>(Method::kListPrograms) ==
              v1::ExecuteRequest::kListProgramsFieldNumber);

constexpr int64_t kLargestResultInHeader = 64 * kKiB;

// A chunk has few fields. This bounds what a message that only resembles one can cost to parse.
constexpr int64_t kMostStructureInChunk = 64 * kKiB;

Message& PartFor(Method method, Message& execute_message) {
  return Submessage(execute_message, kFirstCallField + static_cast<int>(method));
}

template <typename... Pieces>
absl::Status Broken(const Pieces&... pieces) {
  return Error(Reason::kBrokenStream, "execute: ", pieces...);
}

// Copies chunks to their tensors, and checks that they add up.
class Assembler {
 public:
  absl::Status Expect(const Destination& destination) {
    const auto [entry, is_new] = tensors_.try_emplace(destination.id, Progress{&destination});
    if (is_new) return absl::OkStatus();
    return Broken(*entry->second.destination->label, " and ", *destination.label,
                  " both have streamed.id ", destination.id);
  }

  absl::Status Take(const wire::Chunk& chunk) {
    const auto found = tensors_.find(chunk.id);
    if (found == tensors_.end()) {
      return Broken("a chunk has id ", chunk.id, ", but no tensor of the header has");
    }
    auto& [destination, received] = found->second;
    if (chunk.data.size() > std::ssize(destination->bytes) - received) {
      return Broken("the stream is too long: ", *destination->label, " has streamed.size ",
                    destination->bytes.size(), ", but its chunks hold at least ",
                    received + chunk.data.size(), " bytes");
    }
    chunk.data.CopyTo(destination->bytes.data() + received);
    received += chunk.data.size();
    return absl::OkStatus();
  }

  absl::Status CheckComplete() const {
    for (const auto& [id, progress] : tensors_) {
      if (progress.received == std::ssize(progress.destination->bytes)) continue;
      return Broken("the stream is too short: ", *progress.destination->label,
                    " has streamed.size ", progress.destination->bytes.size(),
                    ", but its chunks hold ", progress.received, " bytes");
    }
    return absl::OkStatus();
  }

 private:
  struct Progress {
    const Destination* destination = nullptr;
    int64_t received = 0;
  };

  std::map<uint32_t, Progress> tensors_;
};

absl::StatusOr<wire::Chunk> ReadChunk(const wire::Payload& serialized, const Limits& limits) {
  TW_ASSIGN_OR_RETURN(
      const MessageCost cost,
      MeasureMessage(serialized, *v1::ExecuteRequest::descriptor(), LargeTensors::kCopied, limits));
  if (cost.structure_bytes <= kMostStructureInChunk) {
    v1::ExecuteRequest other;
    TW_ASSIGN_OR_RETURN(std::optional<wire::Chunk> chunk, wire::DecodeStreamed(serialized, &other));
    if (chunk) return *std::move(chunk);
  }
  return Broken("only chunks may follow the header");
}

}  // namespace

Message& Submessage(Message& message, int number) {
  return *message.GetReflection()->MutableMessage(
      &message, message.GetDescriptor()->FindFieldByNumber(number));
}

Exchange::Exchange(Call& call, int64_t largest_inline_result)
    : call_(call),
      largest_inline_result_(largest_inline_result),
      arena_(arena_start_.data(), arena_start_.size()),
      request_(wire::NewMessage<v1::ExecuteRequest>(&arena_)),
      response_(wire::NewMessage<v1::ExecuteResponse>(&arena_)) {}

absl::Status Exchange::Admit(const wire::Payload& serialized,
                             const google::protobuf::Descriptor& type, LargeTensors large_tensors) {
  TW_ASSIGN_OR_RETURN(request_cost_,
                      MeasureMessage(serialized, type, large_tensors, call_.resources.limits));
  call_.buffered_bytes = serialized.size();
  TW_RETURN_IF_ERROR(call_.ReserveForRequest(request_cost_.total()));
  call_.buffered_bytes = 0;
  return absl::OkStatus();
}

v1::Tensor& Exchange::response_result() {
  Message& part = PartFor(call_.record.method, response());
  return static_cast<v1::Tensor&>(Submessage(part, v1::MatMulResponse::kResultFieldNumber));
}

void Exchange::Attach(v1::Tensor& tensor, std::span<const std::byte> bytes,
                      std::shared_ptr<const void> owner) {
  if (std::ssize(bytes) <= largest_inline_result_) {
    tensor.set_data(bytes.data(), bytes.size());
    // Many small results must not add up to a header that is too large for the client.
    largest_inline_result_ -= std::ssize(bytes);
    return;
  }
  tensor.mutable_streamed()->set_id(static_cast<uint32_t>(attachments_.size()));
  tensor.mutable_streamed()->set_size(std::ssize(bytes));
  attachments_.push_back({bytes, std::move(owner)});
}

UnaryExchange::UnaryExchange(Call& call) : Exchange(call, wire::kMinPayloadBytes) {}

absl::Status UnaryExchange::Open(wire::Payload serialized) {
  Message& part = PartFor(call().record.method, request());
  TW_RETURN_IF_ERROR(Admit(serialized, *part.GetDescriptor(), LargeTensors::kLeftInPlace));
  TW_ASSIGN_OR_RETURN(payloads_, wire::Decode(serialized, &part));
  if (!payloads_.empty()) call().buffered_bytes = serialized.size();
  return absl::OkStatus();
}

absl::Status UnaryExchange::CheckStreamed(const v1::StreamedData& streamed) const {
  return wire::FindPayload(payloads_, streamed).status();
}

absl::Status UnaryExchange::CheckReplySize(int64_t data_bytes, int64_t value_bytes) const {
  return CheckFitsOneMessage(SaturatingSum(data_bytes, value_bytes), "it must go through Execute");
}

absl::Status UnaryExchange::Receive(std::span<const Destination> destinations) {
  for (const Destination& destination : destinations) {
    payloads_.at(destination.id).CopyTo(destination.bytes.data());
  }
  payloads_.clear();
  call().buffered_bytes = 0;
  return absl::OkStatus();
}

absl::Status UnaryExchange::Finish(std::optional<Describer> describe) {
  Message& part = PartFor(call().record.method, response());
  if (describe) {
    // Every reply that has an `info` has it under this number.
    (*describe)(static_cast<v1::CallInfo&>(Submessage(part, v1::MatMulResponse::kInfoFieldNumber)));
  }
  wire::Payloads payloads;
  for (const auto& [bytes, owner] : attachments()) payloads.emplace_back(bytes, owner);
  TW_ASSIGN_OR_RETURN(reply_, wire::Encode(part, payloads));
  return absl::OkStatus();
}

StreamExchange::StreamExchange(Call& call, MessageStream& stream)
    : Exchange(call, kLargestResultInHeader), stream_(stream) {}

absl::Status StreamExchange::Open() {
  TW_ASSIGN_OR_RETURN(const std::optional<wire::Payload> header, stream_.Read());
  if (!header) return Broken("the stream ended before its header");
  TW_RETURN_IF_ERROR(Admit(*header, *v1::ExecuteRequest::descriptor(), LargeTensors::kCopied));
  TW_ASSIGN_OR_RETURN(const std::optional<wire::Chunk> chunk,
                      wire::DecodeStreamed(*header, &request()));
  if (chunk) return Broken("the first message must be a call, but it is a chunk");
  if (request().part_case() == v1::ExecuteRequest::PART_NOT_SET) {
    return Broken("the first message holds no call that this server knows");
  }
  call().record.method = static_cast<Method>(request().part_case() - kFirstCallField);
  return absl::OkStatus();
}

absl::Status StreamExchange::CheckStreamed(const v1::StreamedData& streamed) const {
  if (streamed.size() >= 0 && streamed.size() <= BytesOf(DType::kFloat64, kMaxElements)) {
    return absl::OkStatus();
  }
  return Invalid("streamed.size is ", streamed.size());
}

absl::Status StreamExchange::CheckReplySize(int64_t /*data_bytes*/, int64_t value_bytes) const {
  return CheckFitsOneMessage(value_bytes, "the operands must be `data` and not `values`");
}

absl::Status StreamExchange::Receive(std::span<const Destination> destinations) {
  Assembler assembler;
  for (const Destination& destination : destinations) {
    TW_RETURN_IF_ERROR(assembler.Expect(destination));
  }
  stream_.Invite();
  for (;;) {
    TW_ASSIGN_OR_RETURN(const std::optional<wire::Payload> message, stream_.Read());
    if (!message) return assembler.CheckComplete();
    TW_ASSIGN_OR_RETURN(const wire::Chunk chunk, ReadChunk(*message, call().resources.limits));
    TW_RETURN_IF_ERROR(assembler.Take(chunk));
  }
}

absl::Status StreamExchange::SendUpTo(int64_t bytes) {
  if (!std::exchange(header_sent_, true)) TW_RETURN_IF_ERROR(Write(response()));
  while (sending_ < attachments().size() && sent_bytes_ < bytes) {
    const auto& [all, owner] = attachments()[sending_];
    const int64_t size =
        std::min({wire::kChunkBytes, std::ssize(all) - sending_offset_, bytes - sent_bytes_});
    const wire::Payload piece(
        all.subspan(static_cast<size_t>(sending_offset_), static_cast<size_t>(size)), owner);
    TW_RETURN_IF_ERROR(stream_.Write(wire::EncodeChunk({static_cast<uint32_t>(sending_), piece})));
    sent_bytes_ += size;
    sending_offset_ += size;
    if (sending_offset_ == std::ssize(all)) {
      ++sending_;
      sending_offset_ = 0;
    }
  }
  return absl::OkStatus();
}

absl::Status StreamExchange::Finish(std::optional<Describer> describe) {
  TW_RETURN_IF_ERROR(SendUpTo(std::numeric_limits<int64_t>::max()));
  if (!describe) return absl::OkStatus();
  v1::ExecuteResponse last;
  (*describe)(*last.mutable_info());
  return Write(last);
}

absl::Status StreamExchange::Write(const v1::ExecuteResponse& message) {
  TW_ASSIGN_OR_RETURN(const wire::Payload serialized, wire::Encode(message));
  return stream_.Write(serialized);
}

}  // namespace tilewire::server
