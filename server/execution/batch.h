// Runs waiting calls on the same weights as one, by joining their rows.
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

  const Call* call = nullptr;
  const Task* task = nullptr;
  const PlanInfo* plan_info = nullptr;
  // The task's inputs, except that a product's lone vector has become a matrix of one row.
  std::vector<TensorSpec> inputs;
  Rows rows;
  // Two members have the same key only if they differ in nothing but their rows.
  std::string key;
};

// Computes the results of members that have the same key, and returns the algorithm. A failure does
// not say whose it is. It writes no result, so the members can then run alone.
absl::StatusOr<const char*> RunBatch(absl::Span<const BatchMember* const> members);

}  // namespace tilewire::server
