// Decides which waiting calls on the same weights may run as one, by joining their rows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tilewire/server/execution/task.h"

namespace tilewire::server {

// An admitted call that can join others.
struct BatchMember {
  // Returns nothing for a call that cannot be batched, or would gain nothing by it.
  static std::optional<BatchMember> Of(Call& call, Task& task, const SharedPlan& plan);

  // Returns the program's plan for other inputs, unless that would have to wait for memory.
  absl::StatusOr<PlanPtr> PlanFor(const Program& program, absl::Span<const TensorSpec> specs) const;

  const Call* call = nullptr;
  const Task* task = nullptr;
  const PlanInfo* plan_info = nullptr;
  // If this is set, the rows are sequences, which may be padded or cut to other lengths.
  const Positions* positions = nullptr;
  // The task's inputs, except that a product's lone vector has become a matrix of one row.
  std::vector<TensorSpec> inputs;
  Rows rows;
  // Two members have the same key only if they differ in nothing but their rows and positions.
  std::string key;
};

}  // namespace tilewire::server
