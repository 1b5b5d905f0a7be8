#include "tilewire/server/inference/infer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/str_join.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/execution/computation.h"
#include "tilewire/server/inference/datatypes.h"

namespace tilewire::server {
namespace {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Triton's deadline, in microseconds.
constexpr char kTimeoutParameter[] = "timeout";

// These change what a call means. The protocol lets a server pass over all others.
constexpr std::array<std::string_view, 3> kRefusedParameters = {"classification", "sequence_id",
                                                                "shared_memory_region"};

absl::Status CheckParameters(const Parameters& parameters) {
  for (const auto& [name, value] : parameters) {
    const bool is_set = value.bool_param() || value.int64_param() != 0 ||
                        value.uint64_param() != 0 || value.double_param() != 0 ||
                        !value.string_param().empty();
    if (is_set && std::ranges::count(kRefusedParameters, name) > 0) {
      return Error(Reason::kUnsupported, "the parameter ", Quoted(name), " is not supported");
    }
  }
  return absl::OkStatus();
}

absl::Status ApplyTimeout(const Parameters& parameters, Call& call) {
  const auto found = parameters.find(kTimeoutParameter);
  if (found == parameters.end()) return absl::OkStatus();
  const inference::InferParameter& value = found->second;
  if (!value.has_uint64_param() && (!value.has_int64_param() || value.int64_param() < 0)) {
    return Invalid("the parameter \"timeout\" must be a whole number of microseconds");
  }
  // A longer one would overflow the clock, and is as good as none.
  constexpr uint64_t kLongest = uint64_t{1} << 50;
  const uint64_t microseconds = value.uint64_param() + static_cast<uint64_t>(value.int64_param());
  if (microseconds > 0 && microseconds < kLongest) {
    call.deadline = Clock::now() + std::chrono::microseconds(microseconds);
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> PositionOf(const std::string& name,
                                  std::span<const NamedDeclaration> declared, const char* what) {
  const auto found = std::ranges::find(declared, name, &NamedDeclaration::name);
  if (found != declared.end()) return found - declared.begin();
  const auto show = [](std::string* out, const NamedDeclaration& tensor) {
    *out += Quoted(tensor.name);
  };
  return Invalid("the model has no ", what, " ", Quoted(name), ", only ",
                 absl::StrJoin(declared, ", ", show));
}

absl::StatusOr<TensorSpec> ReadSpec(const inference::ModelInferRequest::InferInputTensor& tensor,
                                    const InputElements& elements, DType dtype,
                                    const Limits& limits) {
  TW_RETURN_IF_ERROR(CheckParameters(tensor.parameters()));
  if (tensor.datatype() != DatatypeOf(dtype)) {
    return Invalid("the datatype is ", Quoted(tensor.datatype()), ", but the model takes ",
                   DatatypeOf(dtype));
  }
  if (IsBlockFormat(dtype)) return Error(Reason::kUnsupported, "the protocol has no block formats");
  TW_RETURN_IF_ERROR(CheckRank(tensor.shape_size(), limits));
  TW_RETURN_IF_ERROR(CheckShape(tensor.shape()));
  TensorSpec spec = {dtype, View(tensor.shape())};
  const int64_t needed = elements.is_raw ? DenseBytes(spec) : spec.view.size();
  if (elements.count == needed) return spec;
  return Invalid(tensor.datatype(), " ", ToString(spec.shape()), " needs ", needed,
                 elements.is_raw ? " bytes" : " values", ", but has ", elements.count);
}

// Returns the position among the task's inputs of each of the request's.
absl::StatusOr<std::vector<size_t>> AddInputs(const Model& model,
                                              const inference::ModelInferRequest& request,
                                              std::span<const InputElements> elements,
                                              const Limits& limits, Task& task) {
  std::vector<size_t> positions;
  task.inputs.resize(model.inputs.size());
  for (const auto& tensor : request.inputs()) {
    const InputElements& given = elements[positions.size()];
    TW_ASSIGN_OR_RETURN(positions.emplace_back(), PositionOf(tensor.name(), model.inputs, "input"));
    Input& input = task.inputs[positions.back()];
    if (!input.label.empty()) return Invalid(input.label, " is given twice");
    input.label = "input " + Quoted(tensor.name());
    TW_ASSIGN_OR_RETURN(
        input.spec, Annotate(ReadSpec(tensor, given, model.inputs[positions.back()].dtype, limits),
                             input.label));
    input.incoming_bytes = DenseBytes(input.spec);
  }
  for (size_t i = 0; i < task.inputs.size(); ++i) {
    if (task.inputs[i].label.empty())
      return Invalid("input ", Quoted(model.inputs[i].name), " is missing");
  }
  return positions;
}

absl::StatusOr<std::vector<size_t>> ChooseOutputs(const Model& model,
                                                  const inference::ModelInferRequest& request) {
  std::vector<size_t> positions;
  for (const auto& output : request.outputs()) {
    TW_ASSIGN_OR_RETURN(const size_t position, PositionOf(output.name(), model.outputs, "output"));
    const std::string label = "output " + Quoted(output.name());
    if (std::ranges::count(positions, position) > 0) return Invalid(label, " is asked for twice");
    TW_RETURN_IF_ERROR(Annotate(CheckParameters(output.parameters()), label));
    positions.push_back(position);
  }
  while (request.outputs().empty() && positions.size() < model.outputs.size()) {
    positions.push_back(positions.size());
  }
  return positions;
}

}  // namespace

bool IsKnownParameter(std::string_view name) {
  return name == kTimeoutParameter || std::ranges::count(kRefusedParameters, name) > 0;
}

absl::Status WriteElement(const Scalar& value, DType dtype, int64_t index, std::byte* elements) {
  const absl::StatusOr<uint64_t> bits = EncodeScalar(value, dtype);
  if (!bits.ok()) return Annotate(bits.status(), absl::StrCat("value ", index));
  std::memcpy(elements + index * SizeOf(dtype), &*bits, static_cast<size_t>(SizeOf(dtype)));
  return absl::OkStatus();
}

absl::StatusOr<Inference> Infer(const ModelPtr& model, const inference::ModelInferRequest& request,
                                std::span<const InputElements> elements, EncodingCost encoding_cost,
                                Call& call) {
  TW_RETURN_IF_ERROR(CheckParameters(request.parameters()));
  TW_RETURN_IF_ERROR(ApplyTimeout(request.parameters(), call));
  Task task;
  TW_ASSIGN_OR_RETURN(const std::vector<size_t> inputs,
                      AddInputs(*model, request, elements, call.resources.limits, task));
  TW_ASSIGN_OR_RETURN(const std::vector<size_t> outputs, ChooseOutputs(*model, request));
  if (!task.inputs.empty()) call.record.dtype = task.inputs.front().spec.dtype;
  task.results.resize(model->outputs.size());
  SetProgram(task, model);

  Computation computation(call, task);
  TW_RETURN_IF_ERROR(computation.CheckAndPlan());
  const auto& planned = computation.plan().info().results;
  Inference inference;
  for (const size_t position : outputs) {
    inference.outputs.push_back({model->outputs[position].name, planned[position].tensor});
  }
  TW_ASSIGN_OR_RETURN(const int64_t encoding_bytes, encoding_cost(inference.outputs));
  const auto fill = [&]() -> absl::Status {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Input& input = task.inputs[inputs[i]];
      const std::span out(input.buffer.data(), input.bytes.size());
      TW_RETURN_IF_ERROR(Annotate(elements[i].write(input.spec.dtype, out), input.label));
    }
    call.buffered_bytes = 0;
    return absl::OkStatus();
  };
  TW_ASSIGN_OR_RETURN(inference.memory, computation.Admit(encoding_bytes, fill));
  TW_RETURN_IF_ERROR(computation.Run());

  for (size_t i = 0; i < outputs.size(); ++i) {
    const Result& result = task.results[outputs[i]];
    inference.outputs[i].elements = {
        {result.data(), static_cast<size_t>(planned[outputs[i]].bytes)}, result.buffer};
  }
  return inference;
}

}  // namespace tilewire::server
