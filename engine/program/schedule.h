// The inside of a plan: its steps in order, and where each tensor lies.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/program/graph.h"
#include "tilewire/engine/program/plan.h"

namespace tilewire {

// A value of the graph. A value that fusion has absorbed, or that nothing needs, keeps only its
// spec.
struct Slot {
  enum class Home : uint8_t { kInput, kResult, kWorkspace };

  TensorSpec spec;
  int64_t bytes = 0;
  Home home = Home::kWorkspace;
  // The index of the input or of the output, or the offset in the workspace.
  int64_t place = 0;
};

// An op and what it reads.
struct BoundOp {
  // The op lies in the graph, unless fusion or its formulas have changed it.
  const Op* op = nullptr;
  std::shared_ptr<const Op> changed_op;
  // If set, the op that takes the product block by block, without the product being stored.
  const Op* consumer = nullptr;
  // Each operand's slot, and the view through which the operand is read.
  absl::InlinedVector<int, 4> operands;
  absl::InlinedVector<TensorSpec, 2> specs;
  // If there are any, these compute the parts of a join, each in its place in the result. Their
  // operands, one after another, are then this op's.
  std::vector<BoundOp> parts;
  Dims part_lengths;
};

struct Step {
  BoundOp bound;
  std::unique_ptr<const Operator> planned;
  // The nodes that the step computes, in order. The copy that makes an output of a view has none.
  absl::InlinedVector<int, 4> nodes;
  // The slot of the step's first result, which the others follow.
  int first_result = 0;

  int result_count() const { return static_cast<int>(planned->info().results.size()); }
};

struct Schedule {
  int SlotOf(Value value) const {
    return value.is_input() ? value.index : first_result[value.node] + value.index;
  }
  // The schedule whose slots have the shapes that the graph gives them.
  const Schedule& AsWritten() const { return unnarrowed == nullptr ? *this : *unnarrowed; }

  std::shared_ptr<const Graph> graph;
  int input_count = 0;
  std::vector<NamedLength> lengths;
  std::vector<int> order;                    // The order of all nodes, even the unneeded ones.
  absl::InlinedVector<int, 4> first_result;  // The slot of each node's first result.
  std::vector<Slot> slots;                   // The inputs come first.
  std::vector<Step> steps;
  // The size of the scratch at the start of the workspace, which the steps use in turn.
  int64_t scratch_bytes = 0;
  PlanInfo info;
  // If this is of a narrowed graph, the schedule of the graph itself, without its steps.
  std::unique_ptr<const Schedule> unnarrowed;
};

}  // namespace tilewire
