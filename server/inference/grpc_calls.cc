#include "tilewire/server/inference/grpc_calls.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/inference/datatypes.h"
#include "tilewire/server/inference/infer.h"
#include "tilewire/server/inference/metadata.h"
#include "tilewire/server/service/message_size.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/fields.h"

namespace tilewire::server {
namespace {

using inference::InferTensorContents;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

// Checks the message's size, and reserves what parsing it takes.
absl::Status AdmitMessage(const wire::Payload& serialized, const google::protobuf::Descriptor& type,
                          Call& call) {
  TW_ASSIGN_OR_RETURN(
      const MessageCost cost,
      MeasureMessage(serialized, type, LargeTensors::kLeftInPlace, call.resources.limits));
  call.buffered_bytes = serialized.size();
  return call.ReserveForRequest(cost.total());
}

template <typename Request>
absl::StatusOr<Request> ParseRequest(const wire::Payload& serialized, Call& call) {
  TW_RETURN_IF_ERROR(AdmitMessage(serialized, *Request::descriptor(), call));
  Request request;
  TW_RETURN_IF_ERROR(wire::Decode(serialized, &request).status());
  return request;
}

// Parses all but `raw_input_contents`, which it returns without a copy.
absl::StatusOr<wire::Payloads> ParseAroundRaw(const wire::Payload& serialized,
                                              ModelInferRequest& request) {
  wire::FieldReader reader(serialized);
  wire::PayloadStream source(serialized);
  wire::Payload rest;
  wire::Payloads raw;
  while (const std::optional<wire::Field> field = reader.Next(serialized.size())) {
    reader.Skip(*field);
    if (field->number != ModelInferRequest::kRawInputContentsFieldNumber || !field->delimited)
      continue;
    rest.Append(source.Take(field->begin - source.ByteCount()));
    source.Skip(static_cast<int>(field->content - field->begin));
    raw.push_back(source.Take(field->size()));
  }
  rest.Append(source.Take(serialized.size()));
  wire::PayloadStream stream(rest);
  if (request.ParseFromZeroCopyStream(&stream)) return raw;
  return Invalid("the bytes are not a valid inference.ModelInferRequest");
}

template <typename Number>
absl::Status WriteList(const google::protobuf::RepeatedField<Number>& list, DType dtype,
                       std::span<std::byte> out) {
  if (list.size() * SizeOf(dtype) != std::ssize(out)) {
    return Invalid("`contents` holds its values in a field that is not the one for ",
                   DatatypeOf(dtype));
  }
  if (SizeOf(dtype) == sizeof(Number)) {
    wire::CopyBytes(std::as_bytes(std::span(list.data(), static_cast<size_t>(list.size()))),
                    out.data());
    return absl::OkStatus();
  }
  for (int i = 0; i < list.size(); ++i) {
    TW_RETURN_IF_ERROR(WriteElement(static_cast<int64_t>(list[i]), dtype, i, out.data()));
  }
  return absl::OkStatus();
}

absl::Status WriteContents(const InferTensorContents& contents, DType dtype,
                           std::span<std::byte> out) {
  switch (dtype) {
    case DType::kBool:
      return WriteList(contents.bool_contents(), dtype, out);
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return WriteList(contents.int_contents(), dtype, out);
    case DType::kUInt8:
    case DType::kUInt16:
    case DType::kUInt32:
      return WriteList(contents.uint_contents(), dtype, out);
    case DType::kInt64:
      return WriteList(contents.int64_contents(), dtype, out);
    case DType::kUInt64:
      return WriteList(contents.uint64_contents(), dtype, out);
    case DType::kFloat32:
      return WriteList(contents.fp32_contents(), dtype, out);
    case DType::kFloat64:
      return WriteList(contents.fp64_contents(), dtype, out);
    default:
      return Invalid(DatatypeOf(dtype), " can come only in raw_input_contents");
  }
}

int64_t CountValues(const InferTensorContents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size();
}

absl::StatusOr<std::vector<InputElements>> FindElements(const ModelInferRequest& request,
                                                        const wire::Payloads& raw) {
  if (!raw.empty() && std::ssize(raw) != request.inputs_size()) {
    return Invalid("there are ", request.inputs_size(), " inputs, but ", raw.size(),
                   " raw_input_contents");
  }
  std::vector<InputElements> elements;
  for (const auto& input : request.inputs()) {
    const InferTensorContents& contents = input.contents();
    if (raw.empty()) {
      elements.push_back(
          {false, CountValues(contents), [&contents](DType dtype, std::span<std::byte> out) {
             return WriteContents(contents, dtype, out);
           }});
      continue;
    }
    if (CountValues(contents) > 0)
      return Invalid("`contents` and raw_input_contents exclude each other");
    const wire::Payload& bytes = raw[elements.size()];
    elements.push_back({true, bytes.size(), [&bytes](DType, std::span<std::byte> out) {
                          bytes.CopyTo(out.data());
                          return absl::OkStatus();
                        }});
  }
  return elements;
}

absl::StatusOr<int64_t> CheckRawReply(std::span<const InferredTensor> outputs) {
  int64_t bytes = 0;
  for (const InferredTensor& output : outputs)
    bytes = SaturatingSum(bytes, DenseBytes(output.spec));
  TW_RETURN_IF_ERROR(CheckFitsOneMessage(bytes, "ask for less, or use HTTP with binary outputs"));
  return 0;
}

absl::StatusOr<wire::Payload> ModelInfer(Call& call, wire::Payload serialized) {
  TW_RETURN_IF_ERROR(AdmitMessage(serialized, *ModelInferRequest::descriptor(), call));
  ModelInferRequest request;
  TW_ASSIGN_OR_RETURN(const wire::Payloads raw, ParseAroundRaw(serialized, request));
  TW_ASSIGN_OR_RETURN(const int64_t version, ParseVersion(request.model_version()));
  TW_ASSIGN_OR_RETURN(const ModelPtr model, UseModel(request.model_name(), version, call));
  TW_ASSIGN_OR_RETURN(const std::vector<InputElements> elements, FindElements(request, raw));
  TW_ASSIGN_OR_RETURN(const Inference inference,
                      Infer(model, request, elements, CheckRawReply, call));

  ModelInferResponse response;
  response.set_model_name(request.model_name());
  response.set_model_version(std::to_string(call.record.model->id().version));
  response.set_id(request.id());
  for (const InferredTensor& output : inference.outputs) {
    auto& tensor = *response.add_outputs();
    tensor.set_name(output.name);
    tensor.set_datatype(DatatypeOf(output.spec.dtype));
    tensor.mutable_shape()->Add(output.spec.shape().begin(), output.spec.shape().end());
  }
  TW_ASSIGN_OR_RETURN(wire::Payload reply, wire::Encode(response));
  for (const InferredTensor& output : inference.outputs) {
    reply.Append(wire::Payload(wire::DelimitedHeader(
        ModelInferResponse::kRawOutputContentsFieldNumber, std::ssize(output.elements.bytes))));
    reply.Append(output.elements);
  }
  return reply;
}

template <auto kDescribe>
absl::StatusOr<wire::Payload> AboutModel(Call& call, wire::Payload serialized) {
  TW_ASSIGN_OR_RETURN(const auto request, ParseRequest<inference::ModelRequest>(serialized, call));
  TW_ASSIGN_OR_RETURN(const auto response, kDescribe(call.resources.models, request));
  return wire::Encode(response);
}

// Triton's clients expect a model that is not there to be "not ready".
absl::StatusOr<inference::ModelReadyResponse> IsThereAndReady(
    const Catalog& catalog, const inference::ModelRequest& request) {
  return AskIfReady(catalog, request).value_or(inference::ModelReadyResponse());
}

absl::StatusOr<wire::Payload> ServerMetadata(Call& /*call*/, wire::Payload /*serialized*/) {
  return wire::Encode(DescribeServer());
}

absl::StatusOr<wire::Payload> RepositoryIndex(Call& call, wire::Payload serialized) {
  TW_ASSIGN_OR_RETURN(const auto request,
                      ParseRequest<inference::RepositoryIndexRequest>(serialized, call));
  return wire::Encode(IndexModels(call.resources.models, request.ready()));
}

constexpr std::array<InferenceMethod, 6> kInferenceMethods = {{
    {"/inference.GRPCInferenceService/ModelInfer", Method::kInfer, ModelInfer},
    {"/inference.GRPCInferenceService/ModelReady", Method::kMetadata, AboutModel<IsThereAndReady>},
    {"/inference.GRPCInferenceService/ModelMetadata", Method::kMetadata,
     AboutModel<DescribeTensors>},
    {"/inference.GRPCInferenceService/ModelConfig", Method::kMetadata, AboutModel<DescribeConfig>},
    {"/inference.GRPCInferenceService/ServerMetadata", Method::kMetadata, ServerMetadata},
    {"/inference.GRPCInferenceService/RepositoryIndex", Method::kMetadata, RepositoryIndex},
}};

}  // namespace

const InferenceMethod* FindInferenceMethod(std::string_view path) {
  const auto* found = std::ranges::find(kInferenceMethods, path, &InferenceMethod::path);
  return found == kInferenceMethods.end() ? nullptr : found;
}

std::optional<wire::Payload> AnswerProbe(std::string_view path, bool is_ready) {
  if (path == "/inference.GRPCInferenceService/ServerLive") {
    return wire::Payload(wire::VarintField(inference::ServerLiveResponse::kLiveFieldNumber, 1));
  }
  if (path != "/inference.GRPCInferenceService/ServerReady") return std::nullopt;
  return wire::Payload(
      wire::VarintField(inference::ServerReadyResponse::kReadyFieldNumber, is_ready ? 1 : 0));
}

}  // namespace tilewire::server
