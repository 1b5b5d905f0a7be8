// Swaps a tensor's `data` and `streamed` fields in serialized bytes, in either direction.
#include "tilewire/wire/codec.h"

#include <tuple>
#include <utility>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/v1/service.pb.h"
#include "tilewire/wire/fields.h"

namespace tilewire::wire {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::Message;

constexpr int kChunkField = v1::ExecuteRequest::kChunkFieldNumber;
static_assert(kChunkField == v1::ExecuteResponse::kChunkFieldNumber);

absl::Status Malformed(const Message& message) {
  return Invalid("the bytes are not a valid ", message.GetTypeName());
}

absl::Status TooLarge(int64_t size) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "a message of ", size, " bytes exceeds protobuf's limit of 2 GiB; stream it with Execute"));
}

bool Parse(const Payload& serialized, Message* message) {
  PayloadStream stream(serialized);
  return message->ParseFromZeroCopyStream(&stream);
}

Payload Delimited(int number, const Payload& content) {
  Payload field(DelimitedHeader(number, content.size()));
  field.Append(content);
  return field;
}

// Copies a serialized message by reference, replacing one field of each of its tensors.
class TensorRewriter {
 public:
  // Turns the content of the chosen field into a whole field.
  using Replacer = absl::FunctionRef<absl::StatusOr<Payload>(Payload content)>;

  // Fields whose content is below `min_size` stay as they are.
  TensorRewriter(const Payload& serialized, int number, int64_t min_size, Replacer replace)
      : reader_(serialized),
        source_(serialized),
        number_(number),
        min_size_(min_size),
        replace_(replace) {}

  // Rewrites the fields from the reader's position to `end`. No message type contains itself, so
  // the schema bounds the depth of the recursion.
  absl::StatusOr<Payload> Rewrite(const Descriptor& type, int64_t end) {
    Payload out;
    while (reader_.position() < end) {
      const std::optional<Field> field = reader_.Next(end);
      if (!field) return Invalid("the bytes are not a valid ", type.full_name());
      if (const Descriptor* nested = WorthEntering(type, *field)) {
        CopyUpTo(*field, out);
        TW_ASSIGN_OR_RETURN(const Payload content, Rewrite(*nested, field->end));
        out.Append(Delimited(field->number, content));
        continue;
      }
      reader_.Skip(*field);
      if (IsChosen(type, *field)) {
        CopyUpTo(*field, out);
        TW_ASSIGN_OR_RETURN(const Payload replacement, replace_(source_.Take(field->size())));
        out.Append(replacement);
      }
    }
    out.Append(source_.Take(end - source_.ByteCount()));
    return out;
  }

 private:
  bool IsLarge(const Field& field) const { return field.delimited && field.size() >= min_size_; }

  bool IsChosen(const Descriptor& type, const Field& field) const {
    return IsLarge(field) && field.number == number_ && &type == v1::Tensor::descriptor();
  }

  // The field's type, if it is a message that may hold a field to replace.
  const Descriptor* WorthEntering(const Descriptor& type, const Field& field) const {
    if (!IsLarge(field) || &type == v1::Tensor::descriptor()) return nullptr;
    const google::protobuf::FieldDescriptor* declared = type.FindFieldByNumber(field.number);
    if (declared == nullptr || declared->message_type() == v1::Program::descriptor()) {
      return nullptr;
    }
    return declared->message_type();
  }

  // Copies what precedes the field, and drops its tag and length.
  void CopyUpTo(const Field& field, Payload& out) {
    out.Append(source_.Take(field.begin - source_.ByteCount()));
    source_.Skip(static_cast<int>(field.content - field.begin));
  }

  FieldReader reader_;
  PayloadStream source_;  // This stream trails the reader.
  int number_;
  int64_t min_size_;
  Replacer replace_;
};

// Returns the chunk, if the message is one chunk and nothing else, as every ordinary serializer
// writes it.
std::optional<Chunk> ReadLoneChunk(const Payload& serialized) {
  FieldReader reader(serialized);
  const int64_t end = serialized.size();
  const std::optional<Field> outer = reader.Next(end);
  if (!outer || outer->number != kChunkField || !outer->delimited || outer->end != end) {
    return std::nullopt;
  }
  Chunk chunk;
  Field data;
  while (reader.position() < end) {
    const std::optional<Field> field = reader.Next(end);
    if (!field) return std::nullopt;
    if (field->number == v1::Chunk::kIdFieldNumber && field->varint) {
      chunk.id = static_cast<uint32_t>(*field->varint);
    } else if (field->number == v1::Chunk::kDataFieldNumber && field->delimited) {
      data = *field;
    }
    reader.Skip(*field);
  }
  PayloadStream source(serialized);
  source.Skip(static_cast<int>(data.content));
  chunk.data = source.Take(data.size());
  return chunk;
}

}  // namespace

absl::StatusOr<Payload> Encode(const Message& message, absl::Span<const Payload> payloads) {
  const auto size = static_cast<int64_t>(message.ByteSizeLong());
  if (size > kMaxMessageBytes) return TooLarge(size);
  std::string bytes(size, '\0');
  std::ignore = message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.data()));
  Payload skeleton(std::move(bytes));
  if (payloads.empty()) return skeleton;

  const auto to_data = [&](const Payload& content) -> absl::StatusOr<Payload> {
    v1::StreamedData streamed;
    if (!Parse(content, &streamed) || streamed.id() >= payloads.size()) {
      return absl::InternalError(absl::StrCat("tensor ", streamed.id(), " has no payload"));
    }
    return Delimited(v1::Tensor::kDataFieldNumber, payloads[streamed.id()]);
  };
  TensorRewriter rewriter(skeleton, v1::Tensor::kStreamedFieldNumber, 0, to_data);
  TW_ASSIGN_OR_RETURN(Payload serialized, rewriter.Rewrite(*message.GetDescriptor(), size));
  if (serialized.size() > kMaxMessageBytes) return TooLarge(serialized.size());
  return serialized;
}

absl::StatusOr<Payloads> Decode(const Payload& serialized, Message* message) {
  if (serialized.size() > kMaxMessageBytes) return TooLarge(serialized.size());
  Payloads payloads;
  if (serialized.size() < kMinPayloadBytes) {
    if (!Parse(serialized, message)) return Malformed(*message);
    return payloads;
  }

  const auto to_streamed = [&](Payload content) -> absl::StatusOr<Payload> {
    // A zero is written too, so that it replaces the id of an earlier copy of the field.
    const Payload streamed(VarintField(v1::StreamedData::kIdFieldNumber, payloads.size()) +
                           VarintField(v1::StreamedData::kSizeFieldNumber, content.size()));
    payloads.push_back(std::move(content));
    return Delimited(v1::Tensor::kStreamedFieldNumber, streamed);
  };
  TensorRewriter rewriter(serialized, v1::Tensor::kDataFieldNumber, kMinPayloadBytes, to_streamed);
  TW_ASSIGN_OR_RETURN(const Payload skeleton,
                      rewriter.Rewrite(*message->GetDescriptor(), serialized.size()));
  if (!Parse(skeleton, message)) return Malformed(*message);
  return payloads;
}

absl::StatusOr<const Payload*> FindPayload(const Payloads& payloads,
                                           const v1::StreamedData& streamed) {
  if (streamed.id() >= payloads.size() || payloads[streamed.id()].size() != streamed.size()) {
    return Invalid("streamed is only valid in an Execute stream");
  }
  return &payloads[streamed.id()];
}

Payload EncodeChunk(const Chunk& chunk) {
  const std::string inner = VarintField(v1::Chunk::kIdFieldNumber, chunk.id) +
                            DelimitedHeader(v1::Chunk::kDataFieldNumber, chunk.data.size());
  Payload serialized(DelimitedHeader(kChunkField, std::ssize(inner) + chunk.data.size()) + inner);
  serialized.Append(chunk.data);
  return serialized;
}

absl::StatusOr<std::optional<Chunk>> DecodeStreamed(const Payload& serialized, Message* message) {
  if (serialized.size() > kMaxMessageBytes) return TooLarge(serialized.size());
  if (std::optional<Chunk> chunk = ReadLoneChunk(serialized)) return chunk;
  if (!Parse(serialized, message)) return Malformed(*message);

  // A chunk beside unknown or repeated fields is still a chunk.
  const google::protobuf::Reflection& reflection = *message->GetReflection();
  const auto* field = message->GetDescriptor()->FindFieldByNumber(kChunkField);
  if (!reflection.HasField(*message, field)) return std::nullopt;
  auto& chunk = dynamic_cast<v1::Chunk&>(*reflection.MutableMessage(message, field));
  return Chunk{chunk.id(), Payload(std::move(*chunk.mutable_data()))};
}

}  // namespace tilewire::wire
