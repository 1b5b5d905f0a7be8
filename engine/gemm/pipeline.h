// Checks a list of stages and lowers it to the steps that kernels run.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/kernels/output.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// What an op feeds the pipeline.
struct PipelineSite {
  Dims shape;
  // The axes of the result that a stage's lists may run along, as the kernel's rows and columns.
  std::optional<int> row_axis;
  std::optional<int> column_axis;
  std::optional<int> default_axis;
  DType sums = DType::kFloat32;
  // The result's type, unless a stage changes it.
  DType dtype = DType::kFloat32;
};

// An operand that a step reads, in the shape that the step needs.
struct StepOperand {
  int step;
  int operand;
  TensorSpec spec;
  DType as;
};

// The steps point into `lists`, so a pipeline can be moved but not copied.
struct Pipeline {
  Pipeline() = default;
  Pipeline(Pipeline&&) = default;
  Pipeline& operator=(Pipeline&&) = default;

  DType sums = DType::kFloat32;
  DType dtype = DType::kFloat32;
  std::vector<OutputStep> steps;
  std::vector<std::vector<int32_t>> lists;
  std::vector<StepOperand> biases;   // Vectors. Each run fills in their steps' lists.
  std::vector<StepOperand> addends;  // Broadcast to the result's shape.

  bool HasListsAlong(Along along) const;
};

// Each stage is at most one step, and a narrow integer result adds a clamp.
inline constexpr int kMaxSteps = kMaxStages + 1;

absl::StatusOr<Pipeline> PlanPipeline(absl::Span<const Stage> stages,
                                      absl::Span<const TensorSpec> operands,
                                      const PipelineSite& site);

}  // namespace tilewire
