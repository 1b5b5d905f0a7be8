// A planned graph: checked, fused, laid out and ready to run any number of times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/ops/common/position_tracer.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/program/graph.h"
#include "tilewire/engine/runtime/context.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

struct PlanInfo {
  // There is one result for each of the graph's outputs.
  absl::InlinedVector<ResultSpec, 1> results;
  // The memory for the intermediate tensors and the scratch of every step.
  int64_t workspace_bytes = 0;
  // The number of arithmetic operations, in which a multiply-add counts as two.
  int64_t operations = 0;
  // The most threads that any step uses.
  int threads = 1;
  // The algorithm of the step with the most arithmetic.
  const char* algorithm = "";
  int steps = 0;
  // About how much memory the plan itself holds, its graph aside.
  int64_t own_bytes = 0;
};

// One planned op, after fusion.
struct StepDescription {
  std::vector<std::string> nodes;
  const char* op = "";
  const char* algorithm = "";
  int64_t operations = 0;
};

// How one operand of a step is read.
struct ViewDescription {
  std::string operand;  // The name is "a" in a node without a name, and otherwise like "conv1.x".
  ViewKind kind = ViewKind::kContiguous;
  std::string index_expression;
};

struct Explanation {
  std::string text;
  std::vector<ViewDescription> views;
};

// Says that the graph treats each index of a leading axis, a row, on its own. Row i of every output
// follows from row i of the inputs in `by_row` and from the whole of the others, and strict math
// gives it the same bits among any other rows. So the graph may be planned again for a slice of the
// rows, or for the joined rows of several calls whose other inputs are equal. Two cautions hold for
// joined rows: their plan must report the same `by_row`, since some fast algorithms for large sizes
// mix rows; and a failure on the data does not say whose row it was, so each call must then run
// alone.
struct Rows {
  int64_t count = 0;
  std::vector<bool> by_row;  // There is one entry for each input.
};

// Says that each row is a sequence along axis 1, whose padding at the end changes nothing else. If
// `masks` hide all of a row's positions from n on, and n is at least `least`, then the row may be
// cut to any length from n on. Strict math then gives the same bits to each output without
// positions, and to the others up to n. This takes what is computed for padding to be finite.
struct Positions {
  // An operand whose values show which positions along `axis` count.
  struct Mask {
    int node;
    int operand;
    int axis;
    int rank;
    Hiding hiding;
  };

  int64_t length = 0;
  int64_t least = 1;
  std::vector<bool> inputs;   // Whether each input has the positions.
  std::vector<bool> outputs;  // Whether each output has them.
  std::vector<Mask> masks;
};

struct Schedule;

// A plan is immutable, so any number of threads may run one plan at once, each with its own
// workspace.
class Plan {
 public:
  // `inputs` has an entry for each input of the graph, and `layouts` has none, for row-major
  // results, or one for each output. This does all the checking, in time and memory that follow the
  // size of the graph and not that of its tensors.
  static absl::StatusOr<Plan> Make(std::shared_ptr<const Graph> graph,
                                   absl::Span<const TensorSpec> inputs,
                                   absl::Span<const ResultLayout> layouts, const Cpu& cpu);

  // Returns an upper bound on the `own_bytes` of any plan of the graph, without planning.
  static int64_t MostBytes(const Graph& graph, int input_count);

  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  const PlanInfo& info() const;

  // `results` holds the start of each output's storage, which overlaps no input, and
  // `context.scratch` is the workspace. `step_seconds` is empty, or takes the time of each step.
  // Fails only by cancellation or on its data, as Operator says, and then names the node.
  absl::Status Run(absl::Span<const Operand> inputs, absl::Span<std::byte* const> results,
                   const Context& context, absl::Span<double> step_seconds = {}) const;

  // These four descriptions are worked out anew each time.
  std::vector<StepDescription> DescribeSteps() const;
  Explanation Explain() const;
  std::optional<Rows> FindRows() const;
  std::optional<Positions> FindPositions() const;

 private:
  explicit Plan(std::unique_ptr<const Schedule> schedule);

  std::unique_ptr<const Schedule> schedule_;
};

}  // namespace tilewire
