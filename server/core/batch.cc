// Decides which calls may be joined, gathers their rows, and scatters the results.
#include "tilewire/server/core/batch.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/handle.h"

namespace tilewire::server {
namespace {

// A call with more rows than this, in or out, keeps the kernels busy by itself.
constexpr int64_t kMostRowBytes = 4 * kMiB;

// Inline operands without rows, such as a bias, are compared by their hash.
constexpr int64_t kMostHashedBytes = kMiB;

template <typename Request>
std::string SerializeWithoutTensors(Request& options) {
  options.clear_result();
  for (v1::Stage& stage : *options.mutable_stages()) {
    if (stage.has_bias()) stage.mutable_bias()->clear_values();
    if (stage.has_add()) stage.mutable_add()->clear_values();
  }
  return options.GetTypeName() + options.SerializeAsString();
}

// Equal only for equal graphs, whatever their tensors. Of the single ops, those with weights have
// one.
std::string IdentityOf(const Task& task) {
  if (const auto* matmul = dynamic_cast<const v1::MatMulRequest*>(task.op)) {
    v1::MatMulRequest options = *matmul;
    options.clear_a();
    options.clear_b();
    return SerializeWithoutTensors(options);
  }
  if (const auto* conv = dynamic_cast<const v1::ConvRequest*>(task.op)) {
    v1::ConvRequest options = *conv;
    options.clear_x();
    options.clear_w();
    return SerializeWithoutTensors(options);
  }
  return task.op == nullptr ? task.identity : "";
}

// Whether the call is a vector times a matrix, and means the same with the vector as one row.
bool IsLoneRow(const Task& task, absl::Span<const TensorSpec> inputs) {
  if (task.op == nullptr) return false;
  const auto* matmul = std::get_if<MatMulOptions>(&task.graph->nodes.front().op);
  if (matmul == nullptr || inputs[0].rank() != 1 || inputs[1].rank() != 2) return false;
  const auto counts_axes_from_front = [](const auto& stage) {
    if constexpr (requires { stage.axis; }) return stage.axis.value_or(-1) >= 0;
    return false;
  };
  return std::ranges::none_of(matmul->stages, [&](const Stage& stage) {
    return std::visit(counts_axes_from_front, stage);
  });
}

}  // namespace

std::optional<Computation::Joinable> Batch::FindRows(Computation& call) {
  std::vector<TensorSpec> inputs = call.inputs_.specs();
  std::string identity = IdentityOf(call.task_);
  if (identity.empty()) return std::nullopt;
  PlanPtr plan = call.plan_;
  if (IsLoneRow(call.task_, inputs)) {
    absl::StatusOr<View> row = inputs[0].view.Reshape({1, inputs[0].shape()[0]});
    if (!row.ok()) return std::nullopt;
    inputs[0].view = *std::move(row);
    plan = call.FindPlan(identity, inputs).value_or(nullptr);
  }
  if (plan == nullptr || !plan->rows()) return std::nullopt;
  return Computation::Joinable{std::move(identity), std::move(inputs), plan->rows().value()};
}

std::string Batch::KeyOf(Computation& call) {
  const auto is_large = [](const ResultSpec& result) { return result.bytes > kMostRowBytes; };
  if (call.slabs_ != nullptr || call.task_.profile || !call.outputs_.is_row_major() ||
      std::ranges::none_of(call.inputs_.specs(), &TensorSpec::resident) ||
      std::ranges::any_of(call.plan_info().results, is_large) ||
      call.exchange_.request_cost().copied_bytes > kMostRowBytes) {
    return "";
  }
  call.joinable_ = FindRows(call);
  if (!call.joinable_) return "";

  wire::Sha256 key;
  key.Update(call.joinable_->identity);
  for (size_t i = 0; i < call.joinable_->inputs.size(); ++i) {
    const TensorSpec& spec = call.joinable_->inputs[i];
    const Input& input = call.inputs_.all()[i];
    if (call.joinable_->rows.by_row[i]) {
      if (spec.view.kind() != ViewKind::kContiguous || IsBlockFormat(spec.dtype) || spec.resident ||
          DenseBytes(spec) > kMostRowBytes) {
        return "";
      }
      key.Update(
          absl::StrCat("rows", Name(spec.dtype), ToString(DimSpan(spec.shape()).subspan(1))));
      continue;
    }
    key.Update(server::KeyOf(spec));
    if (input.resident != nullptr) {
      key.Update("handle" + input.resident->content().handle);
    } else if (!input.source->constant || call.task_.loaded == nullptr) {
      // The batch reads one member's copy, which that caller must not be able to change.
      if (std::ssize(input.bytes) > kMostHashedBytes || !call.inputs_.MakePrivate(i)) return "";
      key.Update(absl::StrCat("bytes", input.bytes.size(), ":"));
      key.Update(input.bytes);
    }
  }
  return key.Finish();
}

absl::Status Batch::Run() {
  for (Computation* member : members_) member->call_.record.phases.Enter(Phase::kCompute);
  const Clock::time_point start = Clock::now();
  Computation& first = *members_.front();
  const std::vector<bool>& by_row = first.joinable_.value().rows.by_row;
  std::vector<TensorSpec> inputs = first.joinable_.value().inputs;
  TW_ASSIGN_OR_RETURN(const PlanPtr plan, PlanJoined(inputs));

  // Waiting for memory here would hold the workers, so without it the members run alone.
  MemoryBudget& budget = first.call_.resources.budget;
  std::vector<Block> blocks;
  const auto borrow = [&](int64_t bytes) -> absl::StatusOr<std::byte*> {
    auto memory = budget.TryReserve(Account::kWork, MemoryBudget::BorrowedSize(bytes));
    if (!memory) return absl::ResourceExhaustedError("no memory for the joined rows");
    TW_ASSIGN_OR_RETURN(Block block, budget.Borrow(*memory, bytes, first.call_.caller.tenant));
    return blocks.emplace_back(std::move(block)).data();
  };

  std::vector<Operand> operands = first.inputs_.Operands();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!by_row[i]) continue;
    TW_ASSIGN_OR_RETURN(std::byte* const joined, borrow(DenseBytes(inputs[i])));
    Gather(i, joined);
    operands[i] = {joined};
  }
  std::vector<std::byte*> results;
  for (const ResultSpec& result : plan->info().results) {
    TW_ASSIGN_OR_RETURN(results.emplace_back(), borrow(result.bytes));
  }
  TW_RETURN_IF_ERROR(borrow(plan->info().workspace_bytes).status());
  Context context = first.call_.MakeContext(blocks.back());
  context.cancellation = this;
  TW_RETURN_IF_ERROR(plan->plan().Run(operands, results, context));

  for (size_t i = 0; i < results.size(); ++i) Scatter(i, results[i]);
  const double seconds = Seconds(Clock::now() - start);
  for (Computation* member : members_) {
    member->algorithm_ = plan->info().algorithm;
    member->NoteRun(seconds, static_cast<int>(members_.size()));
  }
  return absl::OkStatus();
}

// Lengthens the inputs that have rows, and plans for them.
absl::StatusOr<PlanPtr> Batch::PlanJoined(std::vector<TensorSpec>& inputs) const {
  Computation& first = *members_.front();
  const Computation::Joinable& joinable = first.joinable_.value();
  int64_t count = 0;
  for (const Computation* member : members_) count += member->joinable_.value().rows.count;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!joinable.rows.by_row[i]) continue;
    Dims shape = inputs[i].shape();
    shape.front() = count;
    TW_RETURN_IF_ERROR(CheckShape(shape));
    inputs[i].view = View(shape);
  }
  TW_ASSIGN_OR_RETURN(PlanPtr plan, first.FindPlan(joinable.identity, inputs));

  // A larger plan may choose an algorithm that mixes rows.
  bool fits = plan->rows() && plan->rows()->by_row == joinable.rows.by_row;
  for (size_t i = 0; i < plan->info().results.size() && fits; ++i) {
    int64_t bytes = 0;
    for (const Computation* member : members_) bytes += member->plan_info().results[i].bytes;
    fits = bytes == plan->info().results[i].bytes;
  }
  if (!fits) return absl::FailedPreconditionError("the joined rows are not independent");
  return plan;
}

void Batch::Gather(size_t input, std::byte* joined) const {
  for (const Computation* member : members_) {
    const TensorSpec& spec = member->joinable_.value().inputs[input];
    if (spec.view.size() == 0) continue;
    const std::byte* rows =
        member->inputs_.all()[input].bytes.data() + BytesOf(spec.dtype, spec.view.offset());
    joined = std::copy_n(rows, DenseBytes(spec), joined);
  }
}

void Batch::Scatter(size_t output, const std::byte* joined) const {
  for (const Computation* member : members_) {
    const int64_t bytes = member->plan_info().results[output].bytes;
    std::copy_n(joined, bytes, member->outputs_.storage()[output]);
    joined += bytes;
  }
}

absl::Status Batch::Check() const {
  absl::Status status;
  for (const Computation* member : members_) {
    status = member->call_.caller.cancellation->Check();
    if (status.ok()) break;
  }
  return status;
}

}  // namespace tilewire::server
