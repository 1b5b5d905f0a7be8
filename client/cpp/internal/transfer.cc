// The unary and the streaming form of a call.
#include "tilewire/client/internal/transfer.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/fields.h"

namespace tilewire::internal {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr char kExecutePath[] = "/tilewire.v1.ComputeService/Execute";

// The path of the unary method that takes this message.
const char* PathFor(const Message& call) {
  static const auto& paths = *new auto([] {
    std::map<const Descriptor*, std::string> by_type;
    const auto& service = *v1::ExecuteRequest::descriptor()->file()->service(0);
    for (int i = 0; i < service.method_count(); ++i) {
      const auto& method = *service.method(i);
      by_type[method.input_type()] = absl::StrCat("/", service.full_name(), "/", method.name());
    }
    return by_type;
  }());
  return paths.at(call.GetDescriptor()).c_str();
}

// The field of this name if it is set, and otherwise null.
template <typename T>
T* FindField(Message& message, const std::string& name) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  if (field == nullptr || !message.GetReflection()->HasField(message, field)) return nullptr;
  return dynamic_cast<T*>(message.GetReflection()->MutableMessage(&message, field));
}

// Takes the info out of a reply's header, and asks `receive` where its results belong. Those in the
// header are copied there; the others are left to `expect`.
absl::Status ReadHeader(
    Reply& reply, Receiver receive,
    absl::FunctionRef<absl::Status(const v1::StreamedData&, std::span<std::byte>)> expect) {
  const auto read = [&](const std::string& name, const v1::Tensor& tensor) -> absl::Status {
    if (tensor.has_shared()) return absl::OkStatus();
    const auto data = std::as_bytes(std::span(tensor.data()));
    const int64_t size = tensor.has_streamed() ? tensor.streamed().size() : std::ssize(data);
    TW_ASSIGN_OR_RETURN(const std::span<std::byte> place, receive(name, tensor, size));
    if (tensor.has_streamed()) return expect(tensor.streamed(), place);
    wire::CopyBytes(data, place.data());
    return absl::OkStatus();
  };
  Message& part = PartOf(reply.header);
  if (auto* info = FindField<v1::CallInfo>(part, "info")) reply.info.Swap(info);
  if (const auto* result = FindField<v1::Tensor>(part, kResultName))
    return read(kResultName, *result);
  for (const auto& [name, tensor] : reply.header.run().outputs())
    TW_RETURN_IF_ERROR(read(name, tensor));
  return absl::OkStatus();
}

void Advance(Progress& progress, int64_t bytes, const Route& route) {
  progress.bytes += bytes;
  if (route.progress) route.progress(progress);
}

// Stops early if the call has ended, which the reads then find.
void SendChunks(const wire::Payloads& payloads, Stream& stream, const Route& route) {
  Progress progress{.sending = true};
  for (const wire::Payload& payload : payloads) progress.total_bytes += payload.size();
  for (uint32_t id = 0; id < payloads.size(); ++id) {
    wire::PayloadStream rest(payloads[id]);
    while (rest.ByteCount() < payloads[id].size()) {
      const wire::Chunk chunk{id, rest.Take(wire::kChunkBytes)};
      if (!stream.Write(wire::EncodeChunk(chunk))) return;
      Advance(progress, chunk.data.size(), route);
    }
  }
}

// Takes in the messages of an Execute reply.
class StreamReader {
 public:
  StreamReader(int part_number, const Route& route, Receiver receive, Reply& reply)
      : part_number_(part_number), route_(route), receive_(receive), reply_(reply) {}

  absl::Status Read(const wire::Payload& serialized) {
    v1::ExecuteResponse message;
    const absl::StatusOr<std::optional<wire::Chunk>> chunk =
        wire::DecodeStreamed(serialized, &message);
    if (!chunk.ok()) return BadReply(chunk.status().message());
    if (const std::optional<wire::Chunk>& data = *chunk) return Store(*data);
    if (message.has_info()) {
      reply_.info.Swap(message.mutable_info());
      return absl::OkStatus();
    }
    if (has_header() || message.part_case() != part_number_) return BadReply("a stray header");
    reply_.header.Swap(&message);
    return ReadHeader(
        reply_, receive_, [this](const v1::StreamedData& data, std::span<std::byte> place) {
          progress_.total_bytes += data.size();
          return unfilled_.emplace(data.id(), place).second ? absl::OkStatus()
                                                            : BadReply("two results share an id");
        });
  }

  bool is_complete() const { return has_header() && progress_.bytes == progress_.total_bytes; }

 private:
  bool has_header() const { return reply_.header.part_case() != v1::ExecuteResponse::PART_NOT_SET; }

  absl::Status Store(const wire::Chunk& chunk) {
    const auto place = unfilled_.find(chunk.id);
    if (place == unfilled_.end() || chunk.data.size() > std::ssize(place->second)) {
      return BadReply("a chunk lies outside every result");
    }
    chunk.data.CopyTo(place->second.data());
    place->second = place->second.subspan(chunk.data.size());
    Advance(progress_, chunk.data.size(), route_);
    return absl::OkStatus();
  }

  int part_number_;
  const Route& route_;
  Receiver receive_;
  Reply& reply_;
  std::map<uint32_t, std::span<std::byte>> unfilled_;
  Progress progress_{.sending = false};
};

}  // namespace

absl::Status TransferUnary(v1::ExecuteRequest& request, const wire::Payloads& payloads,
                           const Route& route, Receiver receive, Reply& reply) {
  const Message& call = PartOf(request);
  TW_ASSIGN_OR_RETURN(const wire::Payload serialized, wire::Encode(call, payloads));
  TW_ASSIGN_OR_RETURN(const wire::Payload answer,
                      route.replica.channel()->SendUnary(PathFor(call), serialized, route.context));

  // A reply has the same field number in its envelope as its call.
  Message* part = v1::ExecuteResponse::GetReflection()->MutableMessage(
      &reply.header, v1::ExecuteResponse::descriptor()->FindFieldByNumber(request.part_case()));
  const absl::StatusOr<wire::Payloads> results = wire::Decode(answer, part);
  if (!results.ok()) return BadReply(results.status().message());
  return ReadHeader(reply, receive, [&](const v1::StreamedData& data, std::span<std::byte> place) {
    const absl::StatusOr<const wire::Payload*> bytes = wire::FindPayload(*results, data);
    if (!bytes.ok()) return BadReply(bytes.status().message());
    (*bytes)->CopyTo(place.data());
    return absl::OkStatus();
  });
}

absl::Status TransferStream(v1::ExecuteRequest& request, const wire::Payloads& payloads,
                            bool ask_first, const Route& route, Receiver receive, Reply& reply) {
  TW_ASSIGN_OR_RETURN(const wire::Payload header, wire::Encode(request));
  StreamReader reader(request.part_case(), route, receive, reply);
  TW_RETURN_IF_ERROR(
      route.replica.channel()->OpenStream(kExecutePath, route.context, [&](Stream& stream) {
        if (stream.Write(header) && (!ask_first || stream.AwaitAdmission())) {
          SendChunks(payloads, stream, route);
        }
        stream.EndWrites();
        while (const std::optional<wire::Payload> message = stream.Read()) {
          TW_RETURN_IF_ERROR(reader.Read(*message));
        }
        return absl::OkStatus();
      }));
  return reader.is_complete() ? absl::OkStatus() : BadReply("the stream ended early");
}

absl::Status BadReply(absl::string_view cause) {
  return absl::DataLossError(absl::StrCat("the server's reply is malformed: ", cause));
}

}  // namespace tilewire::internal
