// Collects a call's operands and results, and rewrites it for a replica that lacks something.
#include "tilewire/client/internal/request.h"

#include "tilewire/client/internal/copy.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::internal {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Nodes and the envelopes of Execute and Explain each have one oneof, with the same names for ops.
const FieldDescriptor* ChosenField(const Message& envelope) {
  return envelope.GetReflection()->GetOneofFieldDescriptor(envelope,
                                                           envelope.GetDescriptor()->oneof_decl(0));
}

Message& FieldNamed(Message& message, const std::string& name) {
  return *message.GetReflection()->MutableMessage(&message,
                                                  message.GetDescriptor()->FindFieldByName(name));
}

absl::Status CheckOut(const Tensor& out, const ResultLayout& layout) {
  TW_RETURN_IF_ERROR(out.status());
  if (!out.is_writable()) return Invalid("the memory is const");
  if (!std::holds_alternative<RowMajorLayout>(layout)) {
    return Invalid("it has its own layout, so out_layout must not be set");
  }
  if (out.is_row_major()) return absl::OkStatus();
  return LayOut(out.dtype(), out.shape(), LayoutOf(out)).status();
}

}  // namespace

Message& PartOf(Message& envelope) {
  return *envelope.GetReflection()->MutableMessage(&envelope, ChosenField(envelope));
}

absl::Status Request::SetOperation(const OperationState& operation) {
  v1::Node node;
  TW_RETURN_IF_ERROR(operation.describe(*this, node));
  // Swapping leaves the operands' messages where they are.
  Message& call = FieldNamed(header, operation.name);
  call.GetReflection()->Swap(&call, &PartOf(node));
  result_bytes = operation.result_bytes;
  return AddDownload(kResultName, &dynamic_cast<v1::ResultOptions&>(FieldNamed(call, kResultName)),
                     operation.result.out_layout, operation.result.out);
}

absl::Status Request::SetRun(const NamedTensors& inputs, std::span<const std::string> outputs,
                             const RunOptions& options) {
  v1::RunRequest& run = *header.mutable_run();
  run.set_profile(options.profile);
  for (const auto& [name, value] : inputs) {
    if (run.inputs().contains(name)) return Invalid("the input ", name, " is given twice");
    TW_RETURN_IF_ERROR(Bind(name, value, &(*run.mutable_inputs())[name]));
  }
  for (const std::string& name : outputs) {
    TW_RETURN_IF_ERROR(AddDownload(
        name, &(*run.mutable_results())[name],
        options.out_layouts.contains(name) ? options.out_layouts.at(name) : ResultLayout(),
        options.out.contains(name) ? std::optional(options.out.at(name)) : std::nullopt));
  }
  return absl::OkStatus();
}

absl::Status Request::AddDownload(std::string name, v1::ResultOptions* message, ResultLayout layout,
                                  std::optional<Tensor> out) {
  if (out) TW_RETURN_IF_ERROR(Annotate(CheckOut(*out, layout), "out"));
  for (const Download& other : downloads) {
    if (out && other.out && ElementsOverlap(*out, *other.out)) {
      return Invalid("out: the tensors for ", other.name, " and ", name, " overlap");
    }
  }
  downloads.push_back({std::move(name), message, std::move(layout), std::move(out)});
  return absl::OkStatus();
}

v1::ExplainRequest Request::ToExplain() {
  v1::ExplainRequest message;
  FieldNamed(message, std::string(ChosenField(header)->name())).CopyFrom(PartOf(header));
  if (message.has_run()) message.mutable_run()->clear_keep();
  return message;
}

bool Request::Inline(const std::string& handle) {
  if (header.has_run() && header.run().handle() == handle) {
    *header.mutable_run()->mutable_program() = program->program;
    header.mutable_run()->set_keep(true);
    return true;
  }
  // A plan differs for resident operands, and a program's weights must be resident before it runs.
  if (explain || (program != nullptr && program->weights.contains(handle))) return false;
  for (const ResidentOperand& operand : residents_) {
    if (operand.message->handle() != handle || operand.state->handle() != handle) continue;
    std::optional<Tensor> snapshot = operand.state->snapshot();
    if (!snapshot) continue;
    // Its other uses in this call would be looked up before it is stored, so they carry it too.
    for (const ResidentOperand& use : residents_) {
      if (use.message->handle() != handle) continue;
      use.message->clear_storage();
      uploads.push_back({use.message, *snapshot, /*keep=*/true});
    }
    return true;
  }
  return false;
}

std::optional<Tensor> Request::FindSnapshot(const std::string& handle) const {
  std::vector<ResidentPtr> candidates;
  if (fetched) candidates.push_back(fetched);
  for (const ResidentOperand& operand : residents_) candidates.push_back(operand.state);
  if (program != nullptr && program->weights.contains(handle)) {
    candidates.push_back(program->weights.at(handle));
  }
  for (const ResidentPtr& candidate : candidates) {
    if (candidate->handle() != handle) continue;
    if (std::optional<Tensor> snapshot = candidate->snapshot()) return snapshot;
  }
  return std::nullopt;
}

absl::Status Request::BindMemory(const Tensor& tensor, v1::Tensor* message) {
  uploads.push_back({message, tensor});
  return absl::OkStatus();
}

absl::Status Request::BindResident(const ResidentPtr& resident, v1::Tensor* message) {
  message->set_handle(resident->handle());
  residents_.push_back({message, resident});
  return absl::OkStatus();
}

absl::Status Request::BindSymbol(const Symbol& symbol, v1::Tensor* /*message*/) {
  return Invalid(symbol.name, " is a graph's value, which has no elements outside its graph");
}

}  // namespace tilewire::internal
