// Takes a task through its phases.
#include "tilewire/server/execution/computation.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/execution/batch_run.h"

namespace tilewire::server {
namespace {

constexpr size_t kMostLoggedShapes = 8;

template <typename Visitor>
void ForEachOperand(const Task& task, const Visitor& visit) {
  for (const Input& input : task.inputs) visit(input.spec);
  for (const Constant& constant : task.program->constants) visit(constant.spec);
}

}  // namespace

absl::StatusOr<PlanPtr> PlanTask(const Task& task, Call& call) {
  const std::vector<TensorSpec> inputs = task.InputSpecs();
  TW_RETURN_IF_ERROR(CheckInputs(*task.program->graph, inputs));
  return call.resources.plans.Get(
      {call.caller.tenant, *task.program, inputs, task.Layouts()},
      [&](int64_t bytes) { return call.Reserve(bytes, task.ResidentBytes()); });
}

absl::Status Computation::CheckAndPlan() {
  for (const Input& input : task_.inputs) {
    if (call_.record.shapes.size() < kMostLoggedShapes)
      call_.record.shapes.push_back(input.spec.shape());
  }
  TW_ASSIGN_OR_RETURN(plan_, PlanTask(task_, call_));
  TW_RETURN_IF_ERROR(CheckOperations());
  size_ = MeasureSize();
  return CheckPlaces(task_.results, plan_->info().results, task_.inputs);
}

// Reading an element counts as an operation, or a broadcast could stand for endless work.
absl::Status Computation::CheckOperations() const {
  int64_t operations = plan_->info().operations;
  ForEachOperand(
      task_, [&](const TensorSpec& spec) { operations = std::max(operations, spec.view.size()); });
  const int64_t limit = call_.resources.limits.max_operations;
  if (operations <= limit) return absl::OkStatus();
  return Error(Reason::kOperationsLimit, "the call's ", operations,
               " operations exceed --max-operations of ", limit);
}

Job::Size Computation::MeasureSize() const {
  const PlanInfo& info = plan_->info();
  int64_t bytes = info.workspace_bytes / info.threads;
  ForEachOperand(task_,
                 [&](const TensorSpec& spec) { bytes = SaturatingSum(bytes, DenseBytes(spec)); });
  for (const ResultSpec& result : info.results) bytes = SaturatingSum(bytes, result.bytes);
  return {info.operations, bytes, info.threads};
}

bool Computation::CutIntoSlabs() {
  slabs_ = Slabs::Cut(task_, *plan_, call_);
  return slabs_ != nullptr;
}

// One reservation covers the whole run, so no call holds buffers while it waits for more.
absl::StatusOr<Reservation> Computation::Admit(int64_t front_end_bytes,
                                               absl::FunctionRef<absl::Status()> fill) {
  TW_RETURN_IF_ERROR(call_.resources.scheduler.CheckRoom(call_.caller, size_));
  const auto& planned = plan_->info().results;
  const int64_t workspace_bytes = MemoryBudget::BorrowedSize(WorkspaceBytes());
  int64_t bytes = SaturatingSum(front_end_bytes, workspace_bytes);
  bytes = SaturatingSum(bytes, BytesToReceive(task_.inputs));
  for (size_t i = 0; i < planned.size(); ++i) {
    if (task_.results[i].is_shared()) continue;
    bytes = SaturatingSum(bytes, MemoryBudget::BorrowedSize(planned[i].bytes));
  }
  const int64_t plan_bytes = plan_->bytes() + (slabs_ ? slabs_->plan_bytes() : 0);
  TW_ASSIGN_OR_RETURN(Reservation memory, call_.Reserve(bytes, plan_bytes + task_.ResidentBytes()));
  workspace_memory_ = memory.Split(workspace_bytes);
  workspace_memory_.MoveTo(Account::kPromised);

  TW_RETURN_IF_ERROR(ReceiveInputs(task_.inputs, fill, memory, call_));
  for (size_t i = 0; i < planned.size(); ++i) {
    if (task_.results[i].is_shared()) continue;
    TW_ASSIGN_OR_RETURN(ReservedBuffer buffer, call_.resources.budget.Borrow(
                                                   memory, planned[i].bytes, call_.caller.tenant));
    task_.results[i].buffer = std::make_shared<ReservedBuffer>(std::move(buffer));
  }
  return memory;
}

int64_t Computation::WorkspaceBytes() const {
  return slabs_ ? slabs_->workspace_bytes() : plan_->info().workspace_bytes;
}

absl::Status Computation::Run() {
  TW_RETURN_IF_ERROR(call_.Schedule(*this));
  // A slow reader of the reply must not hold on to the inputs.
  for (Input& input : task_.inputs) input.buffer = ReservedBuffer();
  return absl::OkStatus();
}

// Sending has a thread of its own, so that a slow reader never holds the workers.
absl::Status Computation::RunWhileSending(absl::FunctionRef<absl::Status(int64_t bytes)> send) {
  std::future<absl::Status> sending = std::async(std::launch::async, [&]() -> absl::Status {
    int64_t sent = 0;
    while (const std::optional<int64_t> ready = slabs_->AwaitMoreThan(sent)) {
      TW_RETURN_IF_ERROR(send(*ready));
      sent = *ready;
    }
    return absl::OkStatus();
  });
  {
    const absl::Cleanup close = [this] { slabs_->Close(); };
    TW_RETURN_IF_ERROR(Run());
  }
  return sending.get();
}

std::string Computation::BatchKey() {
  if (slabs_ == nullptr) batch_member_ = BatchMember::Of(call_, task_, *plan_);
  return batch_member_ ? batch_member_->key : "";
}

bool Computation::RunTogether(absl::Span<Job* const> jobs, absl::FunctionRef<void()> spare_worker) {
  std::vector<Computation*> computations;
  std::vector<const BatchMember*> members;
  for (Job* job : jobs) {
    // No other kind of job has a key.
    Computation& computation = *computations.emplace_back(static_cast<Computation*>(job));
    computation.call_.record.phases.Enter(Phase::kCompute);
    members.push_back(&computation.batch_member_.value());
  }
  const Clock::time_point start = Clock::now();
  const absl::StatusOr<BatchOutcome> outcome = RunBatch(members, spare_worker);
  if (!outcome.ok()) return false;
  const double seconds = Seconds(Clock::now() - start);
  for (Computation* computation : computations) {
    computation->RecordRun(outcome->algorithm, seconds, static_cast<int>(jobs.size()));
  }
  if (jobs.size() == 1) call_.record.operations = outcome->operations;
  return true;
}

absl::Status Computation::RunAlone() {
  call_.record.phases.Enter(Phase::kCompute);
  TW_RETURN_IF_ERROR(call_.caller.cancellation->Check());
  if (MaySkipPadding(*plan_) && !BatchKey().empty() && RunTogether({this}, [] {})) {
    return absl::OkStatus();
  }
  const Clock::time_point start = Clock::now();
  workspace_memory_.MoveTo(Account::kWork);
  TW_ASSIGN_OR_RETURN(
      const ReservedBuffer workspace,
      call_.resources.budget.Borrow(workspace_memory_, WorkspaceBytes(), call_.caller.tenant));
  const Context context = call_.MakeContext(workspace);
  const std::vector<Operand> operands = task_.Operands();
  absl::InlinedVector<std::byte*, 4> results;
  for (const Result& result : task_.results) results.push_back(result.data());
  if (task_.profile) step_seconds_.resize(static_cast<size_t>(plan_->info().steps));
  TW_RETURN_IF_ERROR(slabs_
                         ? slabs_->Run(operands, results.front(), context)
                         : plan().Run(operands, results, context, absl::MakeSpan(step_seconds_)));
  RecordRun(plan_->info().algorithm, Seconds(Clock::now() - start), 1);
  if (task_.sampler != nullptr) task_.sampler->Store(TakeProfile(), /*is_from_a_caller=*/true);
  return absl::OkStatus();
}

Profile Computation::TakeProfile() const {
  Profile profile = {
      .steps = plan().DescribeSteps(), .seconds = step_seconds_, .time = Clock::now()};
  for (const Input& input : task_.inputs) profile.input_shapes.push_back(input.spec.shape());
  return profile;
}

void Computation::RecordRun(const char* algorithm, double seconds, int batch_size) {
  algorithm_ = algorithm;
  call_.record.operations = plan_->info().operations;
  call_.record.busy_seconds = seconds / batch_size;
  call_.record.batch_size = batch_size;
  call_.record.phases.Enter(Phase::kEncode);
}

}  // namespace tilewire::server
