// Reaches fields by reflection, so that new ones are fuzzed as soon as they exist.
#include "tilewire/tests/fuzz/damage.h"

namespace tilewire::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Sets a singular field. In a repeated one, replaces entry `index`, or adds one if that is
// negative.
void Overwrite(Choices& choices, Message* message, const FieldDescriptor* field, int index) {
  const Reflection& fields = *message->GetReflection();
#define TW_WRITE(Type, value)                                      \
  (!field->is_repeated() ? fields.Set##Type(message, field, value) \
   : index < 0           ? fields.Add##Type(message, field, value) \
                         : fields.SetRepeated##Type(message, field, index, value))
  const int64_t number = choices.Extreme();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return TW_WRITE(Int32, static_cast<int32_t>(number));
    case FieldDescriptor::CPPTYPE_UINT32:
      return TW_WRITE(UInt32, static_cast<uint32_t>(number));
    case FieldDescriptor::CPPTYPE_INT64:
      return TW_WRITE(Int64, number);
    case FieldDescriptor::CPPTYPE_UINT64:
      return TW_WRITE(UInt64, static_cast<uint64_t>(number));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return TW_WRITE(Double, choices.ExtremeReal());
    case FieldDescriptor::CPPTYPE_FLOAT:
      return TW_WRITE(Float, static_cast<float>(number));
    case FieldDescriptor::CPPTYPE_BOOL:
      return TW_WRITE(Bool, true);
    case FieldDescriptor::CPPTYPE_ENUM:
      return TW_WRITE(EnumValue, choices.Index(18) - 1);
    case FieldDescriptor::CPPTYPE_STRING:
      return TW_WRITE(String, choices.Pick<std::string>({"", "x", "0", "1", std::string(64, 'a')}));
    default:
      field->is_repeated() ? fields.AddMessage(message, field)
                           : fields.MutableMessage(message, field);
  }
#undef TW_WRITE
}

}  // namespace

std::vector<Message*> AllParts(Message& message) {
  std::vector<Message*> parts = {&message};
  for (size_t next = 0; next < parts.size(); ++next) {
    Message* const part = parts[next];
    const Reflection& fields = *part->GetReflection();
    std::vector<const FieldDescriptor*> present;
    fields.ListFields(*part, &present);
    for (const FieldDescriptor* field : present) {
      if (field->message_type() == nullptr) continue;
      if (!field->is_repeated()) parts.push_back(fields.MutableMessage(part, field));
      for (int i = 0; field->is_repeated() && i < fields.FieldSize(*part, field); ++i) {
        parts.push_back(fields.MutableRepeatedMessage(part, field, i));
      }
    }
  }
  return parts;
}

void DamageField(Choices& choices, Message& message) {
  const std::vector<Message*> parts = AllParts(message);
  Message* const part = parts[choices.Index(std::ssize(parts))];
  const google::protobuf::Descriptor& type = *part->GetDescriptor();
  if (type.field_count() == 0) return;
  const FieldDescriptor* const field = type.field(choices.Index(type.field_count()));
  const Reflection& fields = *part->GetReflection();
  if (choices.OneIn(6)) return fields.ClearField(part, field);
  const int entries = field->is_repeated() ? fields.FieldSize(*part, field) : 0;
  Overwrite(choices, part, field, choices.Index(entries + 1) - 1);
}

void DamageBytes(Choices& choices, std::string& bytes) {
  for (int left = choices.Index(4); left >= 0 && !bytes.empty(); --left) {
    const int at = choices.Index(std::ssize(bytes));
    const int count = 1 + choices.Index(16);
    switch (choices.Index(4)) {
      case 0:
        bytes.erase(at, count);
        break;
      case 1:
        bytes.insert(at, bytes.substr(at, count));
        break;
      case 2:
        bytes.insert(at, count, '\xff');
        break;
      default:
        bytes[at] = static_cast<char>(choices.Index(256));
    }
  }
}

}  // namespace tilewire::fuzz
