// The checks on a graph's structure, and a depth-first sort with a stack of its own.
#include "tilewire/engine/program/order.h"

#include <cstdint>
#include <iterator>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/program/labels.h"
#include "tilewire/engine/program/lengths.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status CheckValue(const Graph& graph, int input_count, Value value) {
  if (value.is_input()) {
    if (value.index >= 0 && value.index < input_count) return absl::OkStatus();
    return Invalid("reads input ", value.index, " but there are ", input_count);
  }
  if (value.node < 0 || value.node >= std::ssize(graph.nodes)) {
    return Invalid("reads node ", value.node, " but there are ", graph.nodes.size());
  }
  const Node& source = graph.nodes[value.node];
  if (value.index >= 0 && value.index < ResultCount(source.op)) return absl::OkStatus();
  return Invalid("reads result ", value.index, " of ", Label(source), ", which has ",
                 ResultCount(source.op));
}

absl::Status CheckNode(const Graph& graph, int input_count, const Node& node) {
  TW_RETURN_IF_ERROR(CheckOperandCount(node.op, static_cast<int>(node.operands.size())));
  for (const Use& use : node.operands) {
    TW_RETURN_IF_ERROR(CheckValue(graph, input_count, use.value));
  }
  return absl::OkStatus();
}

absl::Status CheckReferences(const Graph& graph, int input_count) {
  if (graph.outputs.empty()) return Invalid("the program has no outputs");
  for (const Node& node : graph.nodes) {
    const absl::Status status = CheckNode(graph, input_count, node);
    if (!status.ok()) return Annotate(status, Label(node));
  }
  for (const Output& output : graph.outputs) {
    const absl::Status status = CheckValue(graph, input_count, output.use.value);
    if (!status.ok()) return Annotate(status, Label(output));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<int>> OrderNodes(const Graph& graph, int input_count) {
  TW_RETURN_IF_ERROR(CheckReferences(graph, input_count));

  enum class Mark : uint8_t { kNew, kOnPath, kListed };
  struct Visit {
    int node;
    size_t next_operand;
  };
  absl::InlinedVector<Mark, 8> marks(graph.nodes.size(), Mark::kNew);
  absl::InlinedVector<Visit, 8> path;
  const auto enter = [&](int node) {
    if (marks[node] != Mark::kNew) return;
    marks[node] = Mark::kOnPath;
    path.push_back({node, 0});
  };

  std::vector<int> order;
  order.reserve(graph.nodes.size());
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      const Node& node = graph.nodes[visit.node];
      if (visit.next_operand == node.operands.size()) {
        marks[visit.node] = Mark::kListed;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const Value value = node.operands[visit.next_operand++].value;
      if (value.is_input()) continue;
      if (marks[value.node] == Mark::kOnPath) {
        return Invalid(Label(node), ": is in a cycle, since it reads ",
                       Label(graph.nodes[value.node]), ", which depends on it");
      }
      enter(value.node);
    }
  }
  return order;
}

absl::Status CheckGraph(const Graph& graph, int input_count) {
  TW_RETURN_IF_ERROR(OrderNodes(graph, input_count).status());
  return CheckFormulas(graph);
}

}  // namespace tilewire
