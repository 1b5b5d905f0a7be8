// Checks a list of stages and lowers it to the form that kernels run.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/gemm/stage_lists.h"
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

// An operand that a stage reads, in the shape that the stage needs.
struct StageOperand {
  int position;  // The position of the stage that reads the operand.
  int operand;
  TensorSpec spec;
  DType as;
};

// The lowered stages point into `lists`, so a pipeline can be moved but not copied.
struct Pipeline {
  Pipeline() = default;
  Pipeline(Pipeline&&) = default;
  Pipeline& operator=(Pipeline&&) = default;

  DType sums = DType::kFloat32;
  DType dtype = DType::kFloat32;
  std::vector<KernelStage> stages;
  std::vector<std::vector<int32_t>> lists;
  // Lists that come from operands, each with the position of its stage. Each run fills them in.
  std::vector<std::pair<int, StageLists>> operand_lists;
  std::vector<StageOperand> biases;  // The bias vectors. Each run fills in their stages' lists.
  // The tensors that stages read element by element, broadcast to the result's shape.
  std::vector<StageOperand> tensors;

  bool HasListsAlong(Along along) const;
};

// Each stage lowers to at most one kernel stage, and a narrow integer result adds a clamp.
inline constexpr int kMaxKernelStages = kMaxStages + 1;

absl::StatusOr<Pipeline> PlanPipeline(absl::Span<const Stage> stages,
                                      absl::Span<const TensorSpec> operands,
                                      const PipelineSite& site);

}  // namespace tilewire
