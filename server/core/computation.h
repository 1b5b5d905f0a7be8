// The one path of every call that computes: check and plan, admit, run, encode.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tilewire/server/core/inputs.h"
#include "tilewire/server/core/outputs.h"
#include "tilewire/server/core/slabs.h"
#include "tilewire/server/core/task.h"

namespace tilewire::server {

class Computation final : private Job {
 public:
  Computation(Call& call, Exchange& exchange, Task task);

  // Fills in the exchange's response, through Outputs::Deliver.
  using Responder = absl::FunctionRef<void()>;

  // The whole call, up to the end of its reply.
  absl::Status Serve(Responder respond);

  // The same, but it leaves Exchange::Finish to the caller.
  absl::Status Compute(Responder respond);

  // Checks and plans, and nothing more.
  absl::Status Explain(v1::ExplainResponse& response);

  const Task& task() const { return task_; }
  const Outputs& outputs() const { return outputs_; }
  const PlanInfo& plan_info() const { return plan_->info(); }
  const std::string& kept_program() const { return kept_program_; }

 private:
  friend class Batch;

  // How this call's rows can join those of others.
  struct Joinable {
    std::string identity;
    std::vector<TensorSpec> inputs;
    Rows rows;
  };

  absl::Status CheckAndPlan(Inputs::Purpose purpose);
  absl::StatusOr<PlanPtr> FindPlan(const std::string& identity, absl::Span<const TensorSpec> inputs,
                                   absl::Span<const ResultLayout> layouts = {});
  bool AnswersInValues() const;
  absl::Status CheckOperations() const;
  absl::Status Admit();
  absl::Status RunWhileSending(Responder respond);
  int64_t WorkspaceBytes() const;
  void NoteRun(double seconds, int batch_size);
  void Describe(v1::CallInfo& info);

  Size size() const override;
  std::string BatchKey() override;
  absl::Status RunAlone() override;
  bool RunTogether(absl::Span<Job* const> jobs) override;

  Call& call_;
  Exchange& exchange_;
  Task task_;
  Inputs inputs_;
  Outputs outputs_;
  PlanPtr plan_;
  std::unique_ptr<Slabs> slabs_;
  std::optional<Joinable> joinable_;
  Reservation memory_;
  Reservation workspace_memory_;
  std::vector<double> step_seconds_;
  const char* algorithm_ = "";
  std::string kept_program_;
};

}  // namespace tilewire::server
