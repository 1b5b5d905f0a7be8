// Appends inputs and nodes to a program, and turns tensors in memory into its constants.
#include "tilewire/client/internal/graph_state.h"

#include "tilewire/client/internal/copy.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::internal {
namespace {

// Larger constants become resident, which keeps the program itself small.
constexpr int64_t kMaxInlineBytes = 1024;

class GraphBinder final : public Binder {
 public:
  GraphBinder(const GraphState* graph, ProgramSource& source) : graph_(graph), source_(source) {}

 private:
  absl::Status BindMemory(const Tensor& tensor, v1::Tensor* message) override {
    const int64_t size = CompactBytes(tensor);
    if (size > kMaxInlineBytes && !tensor.tiling()) {
      TW_ASSIGN_OR_RETURN(Tensor content, tensor.Copy());
      return BindResident(ResidentState::Of(std::move(content)), message);
    }
    std::string& data = *message->mutable_data();
    data.resize(size);
    DescribeElements(CopyCompactly(tensor, {std::as_writable_bytes(std::span(data))}), message);
    return absl::OkStatus();
  }

  absl::Status BindResident(const ResidentPtr& resident, v1::Tensor* message) override {
    message->set_handle(resident->handle());
    ResidentPtr& known = source_.weights[resident->handle()];
    if (!known || !known->snapshot()) known = resident;
    return absl::OkStatus();
  }

  absl::Status BindSymbol(const Symbol& symbol, v1::Tensor* message) override {
    if (symbol.graph.get() != graph_) return Invalid(symbol.name, " belongs to another graph");
    message->set_name(symbol.name);
    return absl::OkStatus();
  }

  const GraphState* graph_;
  ProgramSource& source_;
};

}  // namespace

GraphState::GraphState(Math math) { source_.program.set_math(wire::ToProto(math)); }

TensorView GraphState::AddInput(const std::string& name, DType dtype, DimSpan shape,
                                absl::Span<const std::string> axis_names) {
  v1::Input& input = *source_.program.add_inputs();
  input.set_name(name);
  input.set_dtype(wire::ToProto(dtype));
  wire::Assign(shape, input.mutable_shape());
  wire::Assign(axis_names, input.mutable_axis_names());
  return ValueNamed(name);
}

TensorView GraphState::AddNode(const char* op,
                               absl::FunctionRef<absl::Status(Binder&, v1::Node&)> describe) {
  std::string name = std::exchange(next_name_, {});
  if (name.empty()) name = absl::StrCat(op, "#", source_.program.nodes_size());
  v1::Node& node = *source_.program.add_nodes();
  node.set_name(name);
  GraphBinder binder(this, source_);
  status_.Update(Annotate(describe(binder, node), name));
  return ValueNamed(std::move(name));
}

TensorView GraphState::AddOutput(const char* suffix) {
  v1::Node& node = *source_.program.mutable_nodes()->rbegin();
  std::string name = absl::StrCat(node.name(), ".", suffix);
  node.add_more_outputs(name);
  return ValueNamed(std::move(name));
}

absl::StatusOr<ProgramSource> GraphState::Finish(const NamedTensors& outputs) const {
  TW_RETURN_IF_ERROR(status_);
  ProgramSource source = source_;
  GraphBinder binder(this, source);
  for (const auto& [name, value] : outputs) {
    v1::Output& output = *source.program.add_outputs();
    output.set_name(name);
    TW_RETURN_IF_ERROR(binder.Bind(name, value, output.mutable_value()));
  }
  return source;
}

TensorView GraphState::ValueNamed(std::string name) {
  return TensorView(std::in_place, Symbol{shared_from_this(), std::move(name)});
}

}  // namespace tilewire::internal
