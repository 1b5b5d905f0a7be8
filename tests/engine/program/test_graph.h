// A graph together with its inputs, and two ways to run it.
#pragma once

#include <string>
#include <vector>

#include "tilewire/engine/program/plan.h"
#include "tilewire/tests/support/run.h"

namespace tilewire::test {

inline MapOptions Activate(Activation function) { return {{ActivateStage{function}}}; }
inline ConvOptions SameConv() { return {.window = {.auto_pad = AutoPad::kSameUpper}}; }

// The use through one more step.
Use Then(Use use, const ViewStep& step);
// Another result of the same node.
Use Result(const Use& use, int index);

struct TestGraph {
  Use Input(Stored tensor);
  Use Input(DimSpan shape, DType dtype = DType::kFloat32);
  // Resident.
  Use Weights(DimSpan shape, DType dtype = DType::kFloat32);
  // The nodes are called n0, n1, ...
  Use Add(Op op, const std::vector<Use>& operands);
  void Return(const Use& use);

  absl::StatusOr<Plan> MakePlan(const Cpu& cpu = TestCpus().back()) const;
  // The op of each step.
  std::vector<std::string> Steps() const;
  // In guarded memory.
  absl::StatusOr<std::vector<Array>> Run(const Plan& plan,
                                         const Cancellation* cancellation = nullptr) const;
  // Without the planner: each node alone, in the order given, on row-major tensors, and
  // with the portable kernels on one thread.
  std::vector<Array> RunNodeByNode() const;
  // Expects both ways to give the same bits.
  void ExpectSameBits(const Cpu& cpu = TestCpus().back()) const;

  Random random{1};
  Graph graph;
  std::vector<Stored> inputs;
  std::vector<ResultLayout> layouts;
};

// Expects the plan's rows, in two slices, to give the bits that they give together.
void ExpectRowsAreIndependent(const TestGraph& whole, const Rows& rows);

}  // namespace tilewire::test
