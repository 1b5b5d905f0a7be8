// Resolves names, lists the tensors that come from outside, and applies the limits on graphs.
#include "tilewire/server/service/translate.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "absl/strings/escaping.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/service/read_op.h"
#include "tilewire/wire/options.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

constexpr size_t kLongestName = 1024;

// The name of the field that holds such a request in a node, such as "matmul".
std::string NodeFieldName(const google::protobuf::Descriptor& request) {
  const google::protobuf::OneofDescriptor& ops = *v1::Node::descriptor()->oneof_decl(0);
  int index = 0;
  while (ops.field(index)->message_type() != &request) ++index;
  return std::string(ops.field(index)->name());
}

std::string LabelOf(const v1::Node& node) {
  const auto* op = v1::Node::descriptor()->FindFieldByNumber(node.op_case());
  std::string label = "node " + Quoted(node.name());
  if (op == nullptr) return label;
  const std::string name = node.has_named() ? node.named().name() : std::string(op->name());
  return absl::StrCat(label, " (", absl::Utf8SafeCEscape(name.substr(0, kLongestName)), ")");
}

class ProgramTranslator {
 public:
  ProgramTranslator(const v1::Program& program, const Limits& limits)
      : program_(program), limits_(limits) {}

  absl::StatusOr<Translation> Translate() && {
    TW_RETURN_IF_ERROR(CheckSize());
    TW_ASSIGN_OR_RETURN(math_, wire::FromProto(program_.math()));
    for (const v1::Input& input : program_.inputs()) {
      const std::string label = "input " + Quoted(input.name());
      TW_RETURN_IF_ERROR(Annotate(AddInput(input, label), label));
    }
    for (int i = 0; i < program_.nodes_size(); ++i) TW_RETURN_IF_ERROR(NameResults(i));
    for (const v1::Node& node : program_.nodes()) {
      const std::string label = LabelOf(node);
      TW_RETURN_IF_ERROR(Annotate(AddNode(node, label), label));
    }
    for (const v1::Output& output : program_.outputs()) {
      const std::string label = "output " + Quoted(output.name());
      TW_RETURN_IF_ERROR(Annotate(AddOutput(output, label), label));
    }
    TW_RETURN_IF_ERROR(CheckGraph(graph_, static_cast<int>(sources_.size())));
    return Translation{std::make_shared<const Graph>(std::move(graph_)), std::move(sources_)};
  }

 private:
  absl::Status CheckSize() const {
    const int limit = limits_.max_graph_nodes;
    if (program_.nodes_size() > limit) {
      return Error(Reason::kGraphLimit, LabelOf(program_.nodes(limit)), ": the program's ",
                   program_.nodes_size(), " nodes exceed --max-graph-nodes of ", limit);
    }
    if (std::max(program_.inputs_size(), program_.outputs_size()) > limit) {
      return Error(Reason::kGraphLimit, "the program's ", program_.inputs_size(), " inputs or ",
                   program_.outputs_size(), " outputs exceed --max-graph-nodes of ", limit);
    }
    if (program_.outputs().empty()) return Invalid("the program has no outputs");
    return absl::OkStatus();
  }

  static absl::Status CheckName(const std::string& name) {
    if (!name.empty() && name.size() <= kLongestName) return absl::OkStatus();
    return Invalid("a name needs 1 to ", kLongestName, " bytes, not ", name.size());
  }

  absl::Status Define(const std::string& name, Value value) {
    TW_RETURN_IF_ERROR(CheckName(name));
    if (names_.emplace(name, value).second) return absl::OkStatus();
    return Invalid("the name ", Quoted(name), " is defined twice");
  }

  absl::Status AddInput(const v1::Input& input, const std::string& label) {
    TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(input.dtype()));
    TW_RETURN_IF_ERROR(CheckRank(input.shape_size(), limits_));
    graph_.declarations.push_back({dtype,
                                   wire::ToDims(input.shape()),
                                   {input.axis_names().begin(), input.axis_names().end()}});
    return Define(input.name(), AddSource({label}, input.name()));
  }

  Value AddSource(Source source, std::string name) {
    sources_.push_back(std::move(source));
    graph_.input_names.push_back(std::move(name));
    return Value::Input(static_cast<int>(sources_.size()) - 1);
  }

  absl::Status NameResults(int index) {
    const v1::Node& node = program_.nodes(index);
    absl::Status status = Define(node.name(), Value::Result(index));
    for (int i = 0; i < node.more_outputs_size() && status.ok(); ++i) {
      // An empty name skips an output.
      if (node.more_outputs(i).empty()) continue;
      status = Define(node.more_outputs(i), Value::Result(index, i + 1));
    }
    return status.ok() ? status : Annotate(status, absl::StrCat("nodes[", index, "]"));
  }

  absl::Status AddNode(const v1::Node& message, const std::string& label) {
    Node node = {.name = message.name()};
    const auto add_operand = [&](const v1::Tensor& tensor,
                                 const std::string& field) -> absl::StatusOr<int> {
      if (std::ssize(node.operands) > std::max(limits_.max_graph_nodes, 2 * kMaxStages + 4)) {
        return Error(Reason::kGraphLimit, "the operands exceed --max-graph-nodes of ",
                     limits_.max_graph_nodes);
      }
      TW_ASSIGN_OR_RETURN(Use use,
                          ReadUse(tensor, label + ": " + field, message.name() + "." + field));
      node.operands.push_back(std::move(use));
      return static_cast<int>(node.operands.size()) - 1;
    };
    TW_ASSIGN_OR_RETURN(node.op, ReadOp(message, {add_operand, math_}));
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status AddOutput(const v1::Output& output, const std::string& label) {
    TW_RETURN_IF_ERROR(CheckName(output.name()));
    if (!output_names_.insert(output.name()).second) return Invalid("two outputs have this name");
    TW_ASSIGN_OR_RETURN(Use use, ReadUse(output.value(), label, output.name()));
    graph_.outputs.push_back({output.name(), std::move(use)});
    return absl::OkStatus();
  }

  absl::StatusOr<Value> FindValue(const v1::Tensor& tensor) const {
    if (tensor.keep() || !tensor.values().empty()) {
      return Invalid("keep and values must be unset beside a name");
    }
    const auto found = names_.find(tensor.name());
    if (found == names_.end()) return Invalid("no input or node is called ", Quoted(tensor.name()));
    return found->second;
  }

  // A constant's fixed steps are applied when it is bound, like those of any other input.
  absl::StatusOr<Use> ReadUse(const v1::Tensor& tensor, std::string label, std::string name) {
    TW_RETURN_IF_ERROR(CheckTensorLimits(tensor, limits_));
    Use use;
    if (tensor.has_name()) {
      TW_ASSIGN_OR_RETURN(use.value, FindValue(tensor));
    } else {
      use.value = AddSource({std::move(label), &tensor, true}, std::move(name));
    }
    for (int i = tensor.has_name() ? 0 : wire::FixedSteps(tensor); i < tensor.steps_size(); ++i) {
      absl::StatusOr<ViewStep> step = wire::FromProto(tensor.steps(i));
      if (!step.ok()) return Annotate(step.status(), absl::StrCat("steps[", i, "]"));
      use.steps.push_back(*std::move(step));
    }
    return use;
  }

  const v1::Program& program_;
  const Limits& limits_;
  Math math_ = Math::kStrict;
  Graph graph_;
  std::vector<Source> sources_;
  std::unordered_map<std::string_view, Value> names_;
  std::set<std::string_view> output_names_;
};

}  // namespace

absl::StatusOr<Translation> TranslateOp(const google::protobuf::Message& request) {
  const std::string name = NodeFieldName(*request.GetDescriptor());
  const auto graph = std::make_shared<Graph>();
  Node& node = graph->nodes.emplace_back();
  std::vector<Source> sources;
  sources.reserve(node.operands.capacity());
  const auto add_operand = [&](const v1::Tensor& tensor,
                               const std::string& field) -> absl::StatusOr<int> {
    const int position = static_cast<int>(sources.size());
    sources.push_back({absl::StrCat(name, ": ", field), &tensor});
    graph->input_names.push_back(field);
    node.operands.push_back({Value::Input(position)});
    return position;
  };
  TW_ASSIGN_OR_RETURN(node.op, Annotate(ReadOp(name, request, {add_operand}), name));

  for (const char* result : ResultNames(node.op)) {
    graph->outputs.push_back({result, {Value::Result(0, static_cast<int>(graph->outputs.size()))}});
  }
  return Translation{graph, std::move(sources)};
}

absl::StatusOr<Translation> TranslateProgram(const v1::Program& program, const Limits& limits) {
  return ProgramTranslator(program, limits).Translate();
}

absl::Status CheckTensorLimits(const v1::Tensor& tensor, const Limits& limits) {
  if (tensor.steps_size() > limits.max_view_steps) {
    return Error(Reason::kViewStepsLimit, tensor.steps_size(), " steps exceed --max-view-steps of ",
                 limits.max_view_steps);
  }
  int rank = tensor.layout().shape_size();
  for (const v1::ViewStep& step : tensor.steps()) {
    rank =
        std::max({rank, step.reshape().shape_size(), step.expand().shape_size(),
                  step.computed().reshape().shape_size(), step.computed().expand().shape_size()});
  }
  return CheckRank(rank, limits);
}

}  // namespace tilewire::server
