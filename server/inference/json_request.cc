#include "tilewire/server/inference/json_request.h"

#include <simdjson.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"

namespace tilewire::server {
namespace {

using Json = simdjson::dom::element;
using JsonArray = simdjson::dom::array;
using JsonObject = simdjson::dom::object;
using JsonParameters = google::protobuf::Map<std::string, inference::InferParameter>;

// The request, an input and its data lie around the nested lists of a tensor of the highest rank.
constexpr size_t kDeepestNesting = kMaxRank + 8;

// For each byte of text, simdjson allocates 8 for values, 4 for its index and 5/3 for strings.
constexpr int64_t kParsedBytesPerByte = 14;

// What an input or an output takes in the parsed header, which its JSON need not show.
constexpr int64_t kBytesForListedTensor = 2 * kKiB;

// The text, with the room after it that the parser reads into.
absl::StatusOr<std::string> ReadText(RequestBody& body, std::optional<int64_t> size, Call& call) {
  constexpr int64_t kFirstStep = 64 * kKiB;
  std::string text;
  for (int64_t step = size.value_or(kFirstStep);; step = std::ssize(text)) {
    // A string that grows holds its old bytes until it has copied them.
    TW_RETURN_IF_ERROR(call.ReserveForRequest(size ? step : 2 * step));
    const size_t filled = text.size();
    text.reserve(filled + static_cast<size_t>(step) + simdjson::SIMDJSON_PADDING);
    text.resize(filled + static_cast<size_t>(step));
    TW_ASSIGN_OR_RETURN(const int64_t read,
                        body.Read(std::as_writable_bytes(std::span(text)).subspan(filled)));
    text.resize(filled + static_cast<size_t>(read));
    if (size && read < *size) return Invalid("the body ends before its JSON does");
    if (size || read < step) return text;
  }
}

absl::StatusOr<JsonObject> ParseObject(const std::string& text, simdjson::dom::parser& parser,
                                       Call& call) {
  TW_RETURN_IF_ERROR(call.ReserveForRequest(kParsedBytesPerByte * std::ssize(text)));
  Json root;
  simdjson::error_code error = parser.allocate(text.size(), kDeepestNesting);
  if (error == simdjson::SUCCESS) error = parser.parse(text).get(root);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR)
    return Invalid("the JSON is nested deeper than ", kDeepestNesting, " levels");
  if (error != simdjson::SUCCESS)
    return Invalid("the body is not JSON: ", simdjson::error_message(error));
  JsonObject object;
  if (root.get(object) != simdjson::SUCCESS) return Invalid("the body is not a JSON object");
  return object;
}

template <typename T>
constexpr const char* kJsonKind = "a whole number";
template <>
constexpr const char* kJsonKind<bool> = "true or false";
template <>
constexpr const char* kJsonKind<std::string_view> = "a string";
template <>
constexpr const char* kJsonKind<JsonArray> = "a list";
template <>
constexpr const char* kJsonKind<JsonObject> = "an object";

template <typename T>
absl::StatusOr<T> As(Json json, absl::string_view what) {
  T value = {};
  if (json.get(value) == simdjson::SUCCESS) return value;
  return Invalid(what, " must be ", kJsonKind<T>);
}

// Nothing if the member is absent or null.
template <typename T>
absl::StatusOr<std::optional<T>> Optional(const std::optional<JsonObject>& object,
                                          const char* key) {
  Json json;
  if (!object || object->at_key(key).get(json) != simdjson::SUCCESS || json.is_null())
    return std::nullopt;
  TW_ASSIGN_OR_RETURN(T value, As<T>(json, Quoted(key)));
  return value;
}

template <typename T>
absl::StatusOr<T> Required(JsonObject object, const char* key) {
  TW_ASSIGN_OR_RETURN(const std::optional<T> value, Optional<T>(object, key));
  if (!value) return Invalid(Quoted(key), " is missing");
  return *value;
}

// Copies the parameters that Infer acts on, and returns all of them.
absl::StatusOr<std::optional<JsonObject>> ReadParameters(JsonObject owner, JsonParameters& out) {
  TW_ASSIGN_OR_RETURN(const std::optional<JsonObject> parameters,
                      Optional<JsonObject>(owner, "parameters"));
  if (!parameters) return parameters;
  for (const auto [key, value] : *parameters) {
    if (!IsKnownParameter(key) || value.is_null()) continue;
    inference::InferParameter& parameter = out[std::string(key)];
    if (value.is_int64()) {
      parameter.set_int64_param(value.get_int64());
    } else if (value.is_bool()) {
      parameter.set_bool_param(value.get_bool());
    } else {
      parameter.set_string_param(value.is_string() ? std::string(value.get_string().value())
                                                   : "other");
    }
  }
  return parameters;
}

// Calls `visit` with each value that is not a list, in order, until it returns false.
template <typename Visitor>
bool ForEachValue(JsonArray list, Visitor& visit) {
  for (const Json entry : list) {
    JsonArray nested;
    if (!(entry.get(nested) == simdjson::SUCCESS ? ForEachValue(nested, visit) : visit(entry)))
      return false;
  }
  return true;
}

absl::Status WriteValue(Json value, DType dtype, int64_t index, std::byte* out) {
  if (value.is_bool() && dtype == DType::kBool)
    return WriteElement(int64_t{value.get_bool() ? 1 : 0}, dtype, index, out);
  if (value.is_int64()) return WriteElement(value.get_int64().value(), dtype, index, out);
  if (value.is_uint64()) return WriteElement(value.get_uint64().value(), dtype, index, out);
  if (value.is_double()) return WriteElement(value.get_double().value(), dtype, index, out);
  return Invalid("value ", index, " is not a number");
}

absl::Status WriteData(JsonArray data, DType dtype, std::byte* out) {
  absl::Status status;
  auto write = [&, index = int64_t{0}](Json value) mutable {
    if (dtype == DType::kFloat32 && value.type() == simdjson::dom::element_type::DOUBLE) {
      const auto rounded = static_cast<float>(value.get_double().value_unsafe());
      std::memcpy(out + index++ * SizeOf(dtype), &rounded, sizeof(rounded));
      return true;
    }
    status = WriteValue(value, dtype, index++, out);
    return status.ok();
  };
  ForEachValue(data, write);
  return status;
}

InputElements ElementsIn(JsonArray data) {
  int64_t count = 0;
  auto add = [&](Json) { return ++count > 0; };
  ForEachValue(data, add);
  return {false, count, [data](DType dtype, std::span<std::byte> out) {
            return WriteData(data, dtype, out.data());
          }};
}

InputElements ElementsAfter(RequestBody& body, int64_t bytes) {
  return {true, bytes, [&body](DType, std::span<std::byte> out) -> absl::Status {
            TW_ASSIGN_OR_RETURN(const int64_t read, body.Read(out));
            return read == std::ssize(out) ? absl::OkStatus()
                                           : Invalid("the body ends before its bytes do");
          }};
}

absl::Status ReadInput(Json json, RequestBody& body, const Limits& limits, JsonRequest& request) {
  auto& input = *request.header.add_inputs();
  TW_ASSIGN_OR_RETURN(const JsonObject object, As<JsonObject>(json, "it"));
  TW_ASSIGN_OR_RETURN(*input.mutable_name(), Required<std::string_view>(object, "name"));
  TW_ASSIGN_OR_RETURN(*input.mutable_datatype(), Required<std::string_view>(object, "datatype"));
  TW_ASSIGN_OR_RETURN(const JsonArray shape, Required<JsonArray>(object, "shape"));
  TW_RETURN_IF_ERROR(CheckRank(static_cast<int64_t>(shape.size()), limits));
  for (const Json length : shape) {
    TW_ASSIGN_OR_RETURN(*input.mutable_shape()->Add(),
                        As<int64_t>(length, "each length in \"shape\""));
  }
  TW_ASSIGN_OR_RETURN(const auto parameters, ReadParameters(object, *input.mutable_parameters()));
  TW_ASSIGN_OR_RETURN(const auto bytes, Optional<int64_t>(parameters, "binary_data_size"));
  TW_ASSIGN_OR_RETURN(const auto data, Optional<JsonArray>(object, "data"));
  if (bytes && *bytes < 0) return Invalid("binary_data_size is ", *bytes);
  if (bytes && data && data->size() > 0)
    return Invalid("\"data\" and binary_data_size exclude each other");
  if (!bytes && !data && input.parameters().empty()) return Invalid("\"data\" is missing");
  request.elements.push_back(bytes || !data ? ElementsAfter(body, bytes.value_or(0))
                                            : ElementsIn(*data));
  return absl::OkStatus();
}

absl::Status ReadOutput(Json json, JsonRequest& request) {
  auto& output = *request.header.add_outputs();
  TW_ASSIGN_OR_RETURN(const JsonObject object, As<JsonObject>(json, "it"));
  TW_ASSIGN_OR_RETURN(*output.mutable_name(), Required<std::string_view>(object, "name"));
  TW_ASSIGN_OR_RETURN(const auto parameters, ReadParameters(object, *output.mutable_parameters()));
  TW_ASSIGN_OR_RETURN(const auto is_binary, Optional<bool>(parameters, "binary_data"));
  request.binary_outputs.push_back(is_binary.value_or(request.all_outputs_are_binary));
  return absl::OkStatus();
}

absl::Status ReadList(JsonArray list, const char* name, Call& call,
                      absl::FunctionRef<absl::Status(Json)> read) {
  const auto count = static_cast<int64_t>(list.size());
  if (const int limit = call.resources.limits.max_graph_nodes; count > limit) {
    return Error(Reason::kGraphLimit, "the ", name, " exceed --max-graph-nodes of ", limit);
  }
  TW_RETURN_IF_ERROR(call.ReserveForRequest(count * kBytesForListedTensor));
  int index = 0;
  for (const Json entry : list) {
    TW_RETURN_IF_ERROR(Annotate(read(entry), absl::StrCat(name, "[", index++, "]")));
  }
  return absl::OkStatus();
}

// A body in chunks shows its length only by ending, so its last binary input checks that it does.
absl::Status CheckTail(JsonRequest& request, RequestBody& body, int64_t json_bytes) {
  int64_t declared = 0;
  InputElements* last = nullptr;
  for (InputElements& elements : request.elements) {
    if (elements.is_raw) declared = SaturatingSum(declared, (last = &elements)->count);
  }
  if (const std::optional<int64_t> size = body.size()) {
    if (*size - json_bytes == declared) return absl::OkStatus();
    return Invalid(
        "the inputs declare ", declared, " bytes of binary data, but ", *size - json_bytes,
        " follow the JSON, whose length the header Inference-Header-Content-Length gives");
  }
  const auto check_end = [&body]() -> absl::Status {
    std::byte extra = {};
    TW_ASSIGN_OR_RETURN(const int64_t read, body.Read({&extra, 1}));
    return read == 0 ? absl::OkStatus() : Invalid("the body is longer than its inputs declare");
  };
  if (last == nullptr) return check_end();
  last->write = [write = std::move(last->write), check_end](DType dtype, std::span<std::byte> out) {
    const absl::Status status = write(dtype, out);
    return status.ok() ? check_end() : status;
  };
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<JsonRequest> ReadInferRequest(RequestBody& body, std::optional<int64_t> json_bytes,
                                             Call& call) {
  const Limits& limits = call.resources.limits;
  if (const int64_t most = body.size().value_or(limits.max_message_size); json_bytes > most) {
    return Invalid("Inference-Header-Content-Length is ", *json_bytes,
                   ", but the body has at most ", most, " bytes");
  }
  TW_ASSIGN_OR_RETURN(const std::string text,
                      ReadText(body, json_bytes ? json_bytes : body.size(), call));
  const auto parser = std::make_shared<simdjson::dom::parser>();
  TW_ASSIGN_OR_RETURN(const JsonObject root, ParseObject(text, *parser, call));

  JsonRequest request = {.document = parser};
  TW_ASSIGN_OR_RETURN(const auto id, Optional<std::string_view>(root, "id"));
  *request.header.mutable_id() = id.value_or("");
  TW_ASSIGN_OR_RETURN(const auto parameters,
                      ReadParameters(root, *request.header.mutable_parameters()));
  TW_ASSIGN_OR_RETURN(const auto all_binary, Optional<bool>(parameters, "binary_data_output"));
  request.all_outputs_are_binary = all_binary.value_or(false);
  TW_ASSIGN_OR_RETURN(const JsonArray inputs, Required<JsonArray>(root, "inputs"));
  TW_RETURN_IF_ERROR(ReadList(inputs, "inputs", call,
                              [&](Json input) { return ReadInput(input, body, limits, request); }));
  TW_ASSIGN_OR_RETURN(const auto outputs, Optional<JsonArray>(root, "outputs"));
  if (outputs) {
    TW_RETURN_IF_ERROR(ReadList(*outputs, "outputs", call,
                                [&](Json output) { return ReadOutput(output, request); }));
  }
  TW_RETURN_IF_ERROR(CheckTail(request, body, std::ssize(text)));
  return request;
}

absl::StatusOr<bool> ReadIndexRequest(RequestBody& body, Call& call) {
  TW_ASSIGN_OR_RETURN(const std::string text, ReadText(body, body.size(), call));
  if (text.empty()) return false;
  simdjson::dom::parser parser;
  TW_ASSIGN_OR_RETURN(const JsonObject root, ParseObject(text, parser, call));
  TW_ASSIGN_OR_RETURN(const std::optional<bool> only_ready, Optional<bool>(root, "ready"));
  return only_ready.value_or(false);
}

}  // namespace tilewire::server
