// The one path of every call that computes: check and plan, admit, batch, run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tilewire/server/execution/batch.h"
#include "tilewire/server/execution/slabs.h"
#include "tilewire/server/execution/task.h"

namespace tilewire::server {

// Finds or makes the task's plan. That checks its types and shapes, and reads no elements.
absl::StatusOr<PlanPtr> PlanTask(const Task& task, Call& call);

// A front end fills in a Task, calls CheckAndPlan, Admit and Run in that order, and then encodes
// the task's results. It stops at the first failure.
class Computation final : private Job {
 public:
  Computation(Call& call, Task& task) : call_(call), task_(task) {}

  absl::Status CheckAndPlan();

  // A front end that can send a result in pieces may call this before Admit. If it returns true,
  // the task's one result is computed in slabs of rows, and RunWhileSending takes the place of Run.
  bool CutIntoSlabs();

  // Waits for all the memory that the call needs, and then has `fill` write the incoming inputs. It
  // returns `front_end_bytes` more, for what the front end allocates itself.
  absl::StatusOr<Reservation> Admit(int64_t front_end_bytes,
                                    absl::FunctionRef<absl::Status()> fill);

  // Waits for workers and computes the results, together with other calls where it can. It fails
  // on the call's own data or cancellation, never on another's.
  absl::Status Run();

  // Meanwhile calls `send`, on another thread, with how many bytes of the result are final.
  absl::Status RunWhileSending(absl::FunctionRef<absl::Status(int64_t bytes)> send);

  const Plan& plan() const { return plan_->plan(); }

  // These three describe the run. Steps are timed only if the task asks for a profile.
  const char* algorithm() const { return algorithm_; }
  const std::vector<double>& step_seconds() const { return step_seconds_; }
  Profile TakeProfile() const;

 private:
  absl::Status CheckOperations() const;
  Size MeasureSize() const;
  int64_t WorkspaceBytes() const;
  void RecordRun(const char* algorithm, double seconds, int batch_size);

  Size size() const override { return size_; }
  std::string BatchKey() override;
  absl::Status RunAlone() override;
  bool RunTogether(absl::Span<Job* const> jobs, absl::FunctionRef<void()> spare_worker) override;

  Call& call_;
  Task& task_;
  PlanPtr plan_;
  Size size_;
  std::unique_ptr<Slabs> slabs_;
  std::optional<BatchMember> batch_member_;
  Reservation workspace_memory_;
  std::vector<double> step_seconds_;
  const char* algorithm_ = "";
};

}  // namespace tilewire::server
