// A graph of ops, as a caller describes it. Plans for many sizes can share one.
#pragma once

#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/ops/op.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {

// An input of the graph, or a result of a node.
struct Value {
  static constexpr int kInput = -1;

  static Value Input(int index) { return {kInput, index}; }
  static Value Result(int node, int index = 0) { return {node, index}; }

  bool is_input() const { return node == kInput; }
  bool operator==(const Value&) const = default;

  int node = kInput;
  int index = 0;
};

// A value, seen through view steps.
struct Use {
  Value value;
  std::vector<ViewStep> steps;
};

struct Node {
  // Errors start with `node "conv1" (conv): `, or with `conv: ` if the name is empty.
  std::string name;
  Op op;
  absl::InlinedVector<Use, 3> operands;
};

struct Output {
  std::string name;
  Use use;
};

// What a caller's tensor must be.
struct InputDeclaration {
  DType dtype = DType::kFloat32;
  Dims shape;  // A length of -1 accepts any length.
  // There are no names, or one for each axis, which is empty if the axis has no name. Axes of one
  // name must be equally long, and the graph's formulas can use that name.
  std::vector<std::string> axis_names;
};

// Every tensor from outside is an input, be it the caller's, a resident tensor or a constant.
struct Graph {
  // What Explain calls the inputs. Those beyond the list go by their position.
  std::vector<std::string> input_names;
  std::vector<Node> nodes;  // The nodes may come in any order, without cycles.
  std::vector<Output> outputs;
  std::vector<InputDeclaration> declarations;  // These declare the leading inputs, one each.
};

// Makes the checks that need no shapes: each value exists, each node has the operands that its op
// needs, there is no cycle, and each formula is sound.
absl::Status CheckGraph(const Graph& graph, int input_count);

// Refuses inputs whose types or fixed lengths are not as declared. Planning checks only that the
// named axes agree, so that a graph with a fixed number of rows can still be planned for another.
absl::Status CheckInputs(const Graph& graph, absl::Span<const TensorSpec> inputs);

}  // namespace tilewire
