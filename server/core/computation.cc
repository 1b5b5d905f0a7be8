// Takes a task through its phases.
#include "tilewire/server/core/computation.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/core/batch.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

void DescribeSteps(const Plan& plan, absl::Span<const double> seconds,
                   google::protobuf::RepeatedPtrField<v1::StepInfo>& out) {
  for (StepDescription& step : plan.DescribeSteps()) {
    const auto index = static_cast<size_t>(out.size());
    v1::StepInfo& info = *out.Add();
    for (std::string& node : step.nodes) {
      if (!node.empty()) info.add_nodes(std::move(node));
    }
    info.set_op(step.op);
    info.set_algorithm(step.algorithm);
    info.set_operations(step.operations);
    if (index < seconds.size()) info.set_seconds(seconds[index]);
  }
}

}  // namespace

Computation::Computation(Call& call, Exchange& exchange, Task task)
    : call_(call),
      exchange_(exchange),
      task_(std::move(task)),
      inputs_(call, exchange, task_.loaded.get()),
      outputs_(call, exchange) {}

absl::Status Computation::Serve(Responder respond) {
  TW_RETURN_IF_ERROR(Compute(respond));
  return exchange_.Finish([this](v1::CallInfo& info) { Describe(info); });
}

absl::Status Computation::Compute(Responder respond) {
  TW_RETURN_IF_ERROR(CheckAndPlan(Inputs::Purpose::kCompute));
  TW_RETURN_IF_ERROR(CheckOperations());
  TW_RETURN_IF_ERROR(outputs_.Bind({plan_info().results.data(), plan_info().results.size()},
                                   inputs_, AnswersInValues()));
  if (exchange_.can_send_early() && !task_.profile && task_.targets.size() == 1 &&
      outputs_.is_row_major() && outputs_.is_sent_as_bytes(0)) {
    slabs_ = Slabs::Cut(*plan_, task_.graph, inputs_.specs(), call_.resources.cpu);
  }

  TW_RETURN_IF_ERROR(Admit());
  if (slabs_ != nullptr) return RunWhileSending(respond);
  TW_RETURN_IF_ERROR(call_.Schedule(*this));
  inputs_.ReleaseBuffers();
  respond();
  return absl::OkStatus();
}

absl::Status Computation::CheckAndPlan(Inputs::Purpose purpose) {
  TW_RETURN_IF_ERROR(outputs_.ReadLayouts(task_.targets));
  TW_RETURN_IF_ERROR(inputs_.Bind(task_.sources, purpose));
  for (size_t i = 0; task_.program != nullptr && std::cmp_less(i, task_.program->inputs_size());
       ++i) {
    const v1::Input& declared = task_.program->inputs(static_cast<int>(i));
    TW_RETURN_IF_ERROR(
        Annotate(CheckDeclaration(declared, inputs_.specs()[i]), task_.sources[i].label));
  }
  TW_ASSIGN_OR_RETURN(plan_, FindPlan(task_.identity, inputs_.specs(), outputs_.layouts()));
  algorithm_ = plan_info().algorithm;
  return absl::OkStatus();
}

absl::StatusOr<PlanPtr> Computation::FindPlan(const std::string& identity,
                                              absl::Span<const TensorSpec> inputs,
                                              absl::Span<const ResultLayout> layouts) {
  const int64_t graph_bytes = task_.loaded != nullptr ? task_.loaded->content().program->graph_bytes
                                                      : exchange_.request_cost().structure_bytes;
  return call_.resources.plans.Get(
      {call_.caller.tenant, identity, task_.graph, graph_bytes, inputs, layouts});
}

// A program's constants say how its author typed them, and count only if there is nothing else.
bool Computation::AnswersInValues() const {
  const bool only_constants = !task_.sources.empty() && task_.sources.front().constant;
  return std::ranges::any_of(task_.sources, [&](const Source& source) {
    return source.constant == only_constants && !source.tensor->values().empty();
  });
}

// Reading an element counts as an operation, or a broadcast could stand for endless work.
absl::Status Computation::CheckOperations() const {
  int64_t operations = plan_info().operations;
  for (const TensorSpec& spec : inputs_.specs())
    operations = std::max(operations, spec.view.size());
  const int64_t limit = call_.resources.limits.max_operations;
  if (operations <= limit) return absl::OkStatus();
  return Error(Reason::kOperationsLimit, "the call's ", operations,
               " operations exceed --max-operations of ", limit);
}

// One reservation covers the whole call, so no call holds some memory while it waits for more.
absl::Status Computation::Admit() {
  TW_RETURN_IF_ERROR(call_.resources.scheduler.CheckRoom(call_.caller, size()));
  const MessageCost& request = exchange_.request_cost();
  int64_t program_bytes = 0;
  if (task_.keep_program) {
    TW_ASSIGN_OR_RETURN(program_bytes,
                        BytesToStoreProgram(inputs_, request, call_.resources.store));
  }
  int64_t bytes = slabs_ ? slabs_->own_bytes() : 0;
  for (const int64_t part : {inputs_.BytesToReserve(), outputs_.BytesToReserve(), program_bytes,
                             plan_info().own_bytes, MemoryBudget::BorrowedSize(WorkspaceBytes())}) {
    bytes = SaturatingSum(bytes, part);
  }
  TW_ASSIGN_OR_RETURN(memory_, call_.Reserve(bytes, request.total() + inputs_.ResidentBytes(),
                                             exchange_.held_bytes()));
  workspace_memory_ = memory_.Split(MemoryBudget::BorrowedSize(WorkspaceBytes()));
  workspace_memory_.MoveTo(Account::kPromised);

  TW_RETURN_IF_ERROR(inputs_.Receive(memory_));
  if (task_.keep_program) {
    TW_ASSIGN_OR_RETURN(const Store::Insertion insertion,
                        StoreProgram(*task_.program, inputs_, request, memory_, call_));
    kept_program_ = insertion.resident->content().handle;
  }
  return outputs_.Allocate(memory_);
}

int64_t Computation::WorkspaceBytes() const {
  return slabs_ ? slabs_->workspace_bytes() : plan_info().workspace_bytes;
}

// Sending has a thread of its own, so that a slow reader never holds the workers.
absl::Status Computation::RunWhileSending(Responder respond) {
  respond();
  std::future<absl::Status> sending = std::async(std::launch::async, [this]() -> absl::Status {
    int64_t sent = 0;
    while (const std::optional<int64_t> ready = slabs_->AwaitMoreThan(sent)) {
      TW_RETURN_IF_ERROR(exchange_.SendUpTo(*ready));
      sent = *ready;
    }
    return absl::OkStatus();
  });
  {
    const absl::Cleanup close = [this] { slabs_->Close(); };
    TW_RETURN_IF_ERROR(call_.Schedule(*this));
  }
  inputs_.ReleaseBuffers();
  return sending.get();
}

Job::Size Computation::size() const {
  Size size = {.operations = plan_info().operations, .threads = plan_info().threads};
  for (const TensorSpec& spec : inputs_.specs()) {
    size.bytes = SaturatingSum(size.bytes, DenseBytes(spec));
  }
  for (const ResultSpec& result : plan_info().results) {
    size.bytes = SaturatingSum(size.bytes, result.bytes);
  }
  size.bytes = SaturatingSum(size.bytes, plan_info().workspace_bytes / size.threads);
  return size;
}

std::string Computation::BatchKey() { return Batch::KeyOf(*this); }

bool Computation::RunTogether(absl::Span<Job* const> jobs) {
  std::vector<Computation*> members;
  for (Job* job : jobs) members.push_back(static_cast<Computation*>(job));  // Only these have keys.
  return Batch(members).Run().ok();
}

absl::Status Computation::RunAlone() {
  call_.record.phases.Enter(Phase::kCompute);
  TW_RETURN_IF_ERROR(call_.caller.cancellation->Check());
  const Clock::time_point start = Clock::now();
  workspace_memory_.MoveTo(Account::kWork);
  TW_ASSIGN_OR_RETURN(
      const Block workspace,
      call_.resources.budget.Borrow(workspace_memory_, WorkspaceBytes(), call_.caller.tenant));
  const Context context = call_.MakeContext(workspace);
  const std::vector<Operand> operands = inputs_.Operands();
  if (task_.profile) step_seconds_.resize(static_cast<size_t>(plan_info().steps));
  TW_RETURN_IF_ERROR(slabs_ ? slabs_->Run(operands, outputs_.storage().front(), context)
                            : plan_->plan().Run(operands, outputs_.storage(), context,
                                                absl::MakeSpan(step_seconds_)));
  NoteRun(Seconds(Clock::now() - start), 1);
  return absl::OkStatus();
}

void Computation::NoteRun(double seconds, int batch_size) {
  call_.record.operations = plan_info().operations;
  call_.record.busy_seconds = seconds / batch_size;
  call_.record.batch_size = batch_size;
  call_.record.phases.Enter(Phase::kEncode);
}

void Computation::Describe(v1::CallInfo& info) {
  info.set_request_id(call_.request_id);
  info.set_algorithm(algorithm_);
  info.set_isa(Name(call_.resources.cpu.isa));
  info.set_operations(plan_info().operations);
  info.set_batch_size(call_.record.batch_size);
  // In a request, the program comes before the inputs.
  for (const bool constant : {true, false}) {
    for (const Input& input : inputs_.all()) {
      if (input.source->constant == constant && input.source->tensor->keep()) {
        info.add_kept(input.resident->content().handle);
      }
    }
  }
  if (task_.profile) DescribeSteps(plan_->plan(), step_seconds_, *info.mutable_steps());

  PhaseTimer& phases = call_.record.phases;
  phases.Update();
  info.set_decode_seconds(phases.seconds(Phase::kDecode));
  info.set_queue_seconds(phases.seconds(Phase::kQueue));
  info.set_compute_seconds(phases.seconds(Phase::kCompute));
  info.set_encode_seconds(phases.seconds(Phase::kEncode));
}

absl::Status Computation::Explain(v1::ExplainResponse& response) {
  TW_RETURN_IF_ERROR(CheckAndPlan(Inputs::Purpose::kExplain));
  // The text is held here, by the message and by its serialized form.
  constexpr int64_t kTextPerPlanByte = 8;
  TW_ASSIGN_OR_RETURN(memory_, call_.Reserve(kTextPerPlanByte * plan_info().own_bytes,
                                             exchange_.request_cost().total(), 0));
  Explanation explanation = plan_->plan().Explain();
  response.set_text(std::move(explanation.text));
  response.set_scratch_bytes(plan_info().workspace_bytes);
  response.set_isa(Name(call_.resources.cpu.isa));
  DescribeSteps(plan_->plan(), {}, *response.mutable_steps());
  for (ViewDescription& view : explanation.views) {
    v1::ViewInfo& info = *response.add_views();
    info.set_operand(std::move(view.operand));
    info.set_kind(Name(view.kind));
    info.set_index_expression(std::move(view.index_expression));
  }
  for (size_t i = 0; i < task_.targets.size(); ++i) {
    DescribeResult(plan_info().results[i], outputs_.layouts()[i],
                   (*response.mutable_results())[task_.graph->outputs[i].name]);
  }
  return exchange_.Finish();
}

}  // namespace tilewire::server
