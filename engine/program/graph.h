// A graph of ops, as a caller describes it. It says nothing of shapes, so many plans can share one.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/ops/binary.h"
#include "tilewire/engine/ops/concat.h"
#include "tilewire/engine/ops/conv.h"
#include "tilewire/engine/ops/conv_transpose.h"
#include "tilewire/engine/ops/layer_norm.h"
#include "tilewire/engine/ops/map.h"
#include "tilewire/engine/ops/matmul.h"
#include "tilewire/engine/ops/pool.h"
#include "tilewire/engine/ops/quantize.h"
#include "tilewire/engine/ops/softmax.h"
#include "tilewire/engine/ops/tile_pack.h"
#include "tilewire/engine/ops/top_k.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {

struct MaterializeOptions {};

// A map whose operand must hold int32 sums.
struct RequantizeOptions : MapOptions {};

// The op's own header says which operands it takes and which results it gives.
using Op = std::variant<MatMulOptions, ConvOptions, PackOptions, UnpackOptions, MaterializeOptions,
                        QuantizeOptions, DequantizeOptions, RequantizeOptions, ConvTransposeOptions,
                        BinaryOptions, MapOptions, PoolOptions, ConcatOptions, SoftmaxOptions,
                        LayerNormOptions, TopKOptions>;

// "matmul", "conv_transpose" and so on.
const char* Name(const Op& op);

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

// Every tensor from outside is an input, be it the caller's, a resident tensor or a constant.
struct Graph {
  // What Explain calls the inputs. Those beyond the list go by their position.
  std::vector<std::string> input_names;
  std::vector<Node> nodes;  // In any order, without cycles.
  std::vector<Output> outputs;
};

// The checks that need no shapes, which planning also makes: each value exists, each node has the
// operands that its op needs, and there is no cycle.
absl::Status CheckGraph(const Graph& graph, int input_count);

}  // namespace tilewire
