#include "tilewire/server/inference/json_reply.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <variant>

#include "absl/strings/str_join.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/inference/datatypes.h"

namespace tilewire::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Such as "-2.2250738585072014e-308,", and "-1.17549435e-38," for the narrower types.
constexpr int64_t kLongestWideNumber = 25;
constexpr int64_t kLongestNumber = 16;

// A float32 comes back from nine digits even if the reader first rounds them to a float64.
constexpr int kFloat32Digits = 9;

int64_t MostTextBytes(const TensorSpec& spec) {
  return spec.view.size() * (SizeOf(spec.dtype) == 8 ? kLongestWideNumber : kLongestNumber);
}

char* WriteWord(std::string_view word, char* out) { return std::ranges::copy(word, out).out; }

// JSON has no words for what is not finite. These are the ones that Python reads and writes.
char* WriteFloat(double value, DType dtype, char* out) {
  if (std::isnan(value)) return WriteWord("NaN", out);
  if (std::isinf(value)) return WriteWord(value < 0 ? "-Infinity" : "Infinity", out);
  // Readers take "-0" for an integer, and drop its sign.
  if (value == 0) return WriteWord(std::signbit(value) ? "-0.0" : "0.0", out);
  if (dtype == DType::kFloat64) return std::to_chars(out, out + kLongestWideNumber, value).ptr;
  return std::to_chars(out, out + kLongestNumber, static_cast<float>(value),
                       std::chars_format::general, kFloat32Digits)
      .ptr;
}

// Writes the elements with commas between them, and returns the end.
char* WriteValues(const InferredTensor& tensor, char* out) {
  const DType dtype = tensor.spec.dtype;
  for (int64_t i = 0; i < tensor.spec.view.size(); ++i) {
    if (i > 0) *out++ = ',';
    out = std::visit(Overloaded{
                         [&](double value) { return WriteFloat(value, dtype, out); },
                         [&](auto value) {
                           if (dtype == DType::kBool)
                             return WriteWord(value != 0 ? "true" : "false", out);
                           return std::to_chars(out, out + kLongestWideNumber, value).ptr;
                         },
                     },
                     DecodeScalar(tensor.elements.bytes.data() + i * SizeOf(dtype), dtype));
  }
  return out;
}

absl::StatusOr<wire::Payload> ValuesOf(const InferredTensor& tensor, Reservation& memory,
                                       Call& call) {
  TW_ASSIGN_OR_RETURN(
      ReservedBuffer buffer,
      call.resources.budget.Borrow(memory, MostTextBytes(tensor.spec), call.caller.tenant));
  char* const text = reinterpret_cast<char*>(buffer.data());
  const std::span written(text, WriteValues(tensor, text));
  return wire::Payload(std::as_bytes(written), std::make_shared<ReservedBuffer>(std::move(buffer)));
}

// `index` is -1 for a field that is not repeated.
std::string ValueToJson(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const bool one = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(one ? reflection.GetMessage(message, field)
                        : reflection.GetRepeatedMessage(message, field, index));
    case FieldDescriptor::CPPTYPE_STRING:
      return JsonString(one ? reflection.GetString(message, field)
                            : reflection.GetRepeatedString(message, field, index));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat(one ? reflection.GetInt64(message, field)
                              : reflection.GetRepeatedInt64(message, field, index));
    case FieldDescriptor::CPPTYPE_ENUM:
      return JsonString(reflection.GetEnum(message, field)->name());
    default:  // The protocol's descriptions have only one further type.
      return absl::StrCat(reflection.GetInt32(message, field));
  }
}

}  // namespace

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string ToJson(const Message& message, int field_number) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByNumber(field_number);
  if (!field->is_repeated()) return ValueToJson(message, field, -1);
  std::vector<std::string> entries;
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    entries.push_back(ValueToJson(message, field, i));
  }
  return absl::StrCat("[", absl::StrJoin(entries, ","), "]");
}

std::string ToJson(const Message& message) {
  std::vector<std::string> members;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor& field = *message.GetDescriptor()->field(i);
    members.push_back(absl::StrCat(JsonString(field.name()), ":", ToJson(message, field.number())));
  }
  return absl::StrCat("{", absl::StrJoin(members, ","), "}");
}

absl::StatusOr<JsonReply> AnswerInferRequest(const ModelPtr& model, const JsonRequest& request,
                                             Call& call) {
  const auto text_cost = [&](std::span<const InferredTensor> outputs) -> absl::StatusOr<int64_t> {
    int64_t bytes = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (request.IsBinary(i)) continue;
      if (IsBlockFormat(outputs[i].spec.dtype))
        return Error(Reason::kUnsupported, "a block format can only be binary");
      bytes = SaturatingSum(bytes, MemoryBudget::BorrowedSize(MostTextBytes(outputs[i].spec)));
    }
    return bytes;
  };
  TW_ASSIGN_OR_RETURN(Inference inference,
                      Infer(model, request.header, request.elements, text_cost, call));

  const ModelId& id = call.record.model->id();
  std::string text = absl::StrCat(R"({"model_name":)", JsonString(id.name), R"(,"model_version":")",
                                  id.version, "\"");
  if (!request.header.id().empty())
    absl::StrAppend(&text, R"(,"id":)", JsonString(request.header.id()));
  text += R"(,"outputs":[)";
  JsonReply reply;
  std::optional<wire::Payload> tail;
  for (size_t i = 0; i < inference.outputs.size(); ++i) {
    const InferredTensor& output = inference.outputs[i];
    absl::StrAppend(&text, i > 0 ? "," : "", R"({"name":)", JsonString(output.name),
                    R"(,"datatype":")", DatatypeOf(output.spec.dtype), R"(","shape":[)",
                    absl::StrJoin(output.spec.shape(), ","), "],");
    if (request.IsBinary(i)) {
      absl::StrAppend(&text, R"("parameters":{"binary_data_size":)", output.elements.bytes.size(),
                      "}}");
      (tail ? *tail : tail.emplace()).Append(output.elements);
      continue;
    }
    reply.body.Append(wire::Payload(std::exchange(text, "]}") + R"("data":[)"));
    TW_ASSIGN_OR_RETURN(const wire::Payload values, ValuesOf(output, inference.memory, call));
    reply.body.Append(values);
  }
  reply.body.Append(wire::Payload(text + "]}"));
  if (tail) {
    reply.json_bytes = reply.body.size();
    reply.body.Append(*tail);
  }
  return reply;
}

}  // namespace tilewire::server
