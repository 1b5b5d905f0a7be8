// Walks a serialized message field by field, adding up generous estimates.
#include "tilewire/server/service/message_size.h"

#include <algorithm>
#include <optional>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/v1/program.pb.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/fields.h"

namespace tilewire::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr int64_t kBytesForField = 48;
constexpr int64_t kBytesForMessage = 256;
constexpr int64_t kBytesForTensor = 1024;  // This covers its views.
// A list doubles its capacity as it is parsed, and is then copied into an op's options.
constexpr int64_t kCopiesOfContent = 3;

// The Open Inference message whose lists of numbers are a tensor's elements.
constexpr char kTypedElements[] = "InferTensorContents";

class CostCounter {
 public:
  CostCounter(const wire::Payload& serialized, int64_t max_header_size)
      : reader_(serialized), max_header_size_(max_header_size) {}

  const MessageCost& cost() const { return cost_; }

  // No message type contains itself, so the schema bounds the depth of the recursion.
  absl::Status Walk(const Descriptor& type, int64_t end, LargeTensors large_tensors) {
    const bool is_tensor = &type == v1::Tensor::descriptor();
    if (&type == v1::Program::descriptor()) large_tensors = LargeTensors::kCopied;
    cost_.structure_bytes += is_tensor ? kBytesForTensor : kBytesForMessage;
    while (reader_.position() < end) {
      const std::optional<wire::Field> field = reader_.Next(end);
      if (!field) return Invalid("the bytes are not a valid ", type.full_name());
      cost_.structure_bytes += kBytesForField;
      const FieldDescriptor* declared =
          field->delimited ? type.FindFieldByNumber(field->number) : nullptr;
      if (declared != nullptr && declared->message_type() != nullptr) {
        TW_RETURN_IF_ERROR(Walk(*declared->message_type(), field->end, large_tensors));
      } else if (declared != nullptr && declared->type() == FieldDescriptor::TYPE_BYTES) {
        SkipElements(*field, large_tensors);
      } else {
        if (type.name() == kTypedElements) element_bytes_ += field->size();
        SkipOther(*field, declared);
      }
      if (reader_.position() - element_bytes_ > max_header_size_) return HeaderTooLarge();
    }
    return absl::OkStatus();
  }

 private:
  void SkipElements(const wire::Field& field, LargeTensors large_tensors) {
    element_bytes_ += field.size();
    if (large_tensors == LargeTensors::kCopied || field.size() < wire::kMinPayloadBytes) {
      cost_.copied_bytes += field.size();
    }
    reader_.Skip(field);
  }

  void SkipOther(const wire::Field& field, const FieldDescriptor* declared) {
    const bool holds_varints = declared != nullptr && declared->is_packable() &&
                               declared->type() != FieldDescriptor::TYPE_DOUBLE &&
                               declared->type() != FieldDescriptor::TYPE_FLOAT;
    cost_.structure_bytes += field.size() * (holds_varints ? 8 : 1) * kCopiesOfContent;
    reader_.Skip(field);
  }

  absl::Status HeaderTooLarge() const {
    return Error(Reason::kMessageLimit,
                 "apart from its tensors' `data`, the message exceeds --max-header-size of ",
                 FormatBytes(max_header_size_));
  }

  wire::FieldReader reader_;
  int64_t max_header_size_;
  int64_t element_bytes_ = 0;
  MessageCost cost_;
};

}  // namespace

absl::StatusOr<MessageCost> MeasureMessage(const wire::Payload& serialized, const Descriptor& type,
                                           LargeTensors large_tensors, const Limits& limits) {
  if (serialized.size() > std::min(limits.max_message_size, wire::kMaxMessageBytes)) {
    const bool is_ours = type.file()->package() == v1::Tensor::descriptor()->file()->package();
    return Error(Reason::kMessageLimit, "a message of ", FormatBytes(serialized.size()),
                 " exceeds --max-message-size of ", FormatBytes(limits.max_message_size),
                 is_ours ? ", so its tensors must go through Execute in smaller chunks" : "");
  }
  CostCounter counter(serialized, limits.max_header_size);
  TW_RETURN_IF_ERROR(counter.Walk(type, serialized.size(), large_tensors));
  return counter.cost();
}

absl::Status CheckFitsOneMessage(int64_t bytes, const char* advice) {
  constexpr int64_t kRoomForOtherFields = 64 * kMiB;
  if (bytes <= wire::kMaxMessageBytes - kRoomForOtherFields) return absl::OkStatus();
  return Error(Reason::kMessageLimit, "a reply of ", FormatBytes(bytes),
               " does not fit protobuf's limit of 2 GiB for one message, so ", advice);
}

}  // namespace tilewire::server
