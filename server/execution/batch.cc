// Decides which calls may be joined, gathers their rows, and scatters the results.
#include "tilewire/server/execution/batch.h"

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

// Whether the call is a vector times a matrix, and means the same with the vector as one row.
bool IsLoneRow(const Graph& graph, absl::Span<const TensorSpec> inputs) {
  if (graph.nodes.size() != 1 || !graph.nodes.front().name.empty()) return false;
  const auto* matmul = std::get_if<MatMulOptions>(&graph.nodes.front().op);
  if (matmul == nullptr || inputs[0].rank() != 1 || inputs[1].rank() != 2) return false;
  const auto counts_axes_from_front = [](const auto& stage) {
    if constexpr (requires { stage.axis; }) return stage.axis.value_or(-1) >= 0;
    return false;
  };
  return std::ranges::none_of(matmul->stages, [&](const Stage& stage) {
    return std::visit(counts_axes_from_front, stage);
  });
}

absl::StatusOr<PlanPtr> PlanFor(const BatchMember& member, absl::Span<const TensorSpec> inputs) {
  return member.call->resources.plans.GetIfMemoryIsFree(
      {member.call->caller.tenant, *member.task->program, inputs});
}

std::optional<Rows> FindRows(BatchMember& member, const SharedPlan& plan) {
  if (!IsLoneRow(*member.task->program->graph, member.inputs)) return plan.rows();
  View& vector = member.inputs.front().view;
  absl::StatusOr<View> row = vector.Reshape({1, vector.size()});
  if (!row.ok()) return std::nullopt;
  vector = *std::move(row);
  const absl::StatusOr<PlanPtr> row_plan = PlanFor(member, member.inputs);
  return row_plan.ok() ? (*row_plan)->rows() : std::nullopt;
}

std::optional<std::string> KeyOf(const BatchMember& member, std::span<Input> inputs) {
  wire::Sha256 key;
  const std::string& identity = member.task->program->identity;
  key.Update(absl::StrCat(identity.size(), ":"));
  key.Update(identity);
  int64_t hashed_bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = member.inputs[i];
    if (member.rows.by_row[i]) {
      if (spec.view.kind() != ViewKind::kContiguous || IsBlockFormat(spec.dtype) || spec.resident ||
          DenseBytes(spec) > kMostRowBytes) {
        return std::nullopt;
      }
      key.Update(
          absl::StrCat("rows", Name(spec.dtype), ToString(DimSpan(spec.shape()).subspan(1))));
      continue;
    }
    Input& input = inputs[i];
    key.Update(server::KeyOf(spec));
    if (input.resident != nullptr) {
      key.Update("handle" + input.resident->content().handle);
      continue;
    }
    // The batch reads one member's copy, which that caller must not be able to change.
    hashed_bytes += std::ssize(input.bytes);
    if (std::ssize(input.bytes) > kMostHashedBytes || hashed_bytes > kMostRowBytes ||
        !input.MakePrivate(member.call->resources.budget)) {
      return std::nullopt;
    }
    key.Update(absl::StrCat("bytes", input.bytes.size(), ":"));
    key.Update(input.bytes);
  }
  return key.Finish();
}

class Batch final : private Cancellation {
 public:
  explicit Batch(absl::Span<const BatchMember* const> members)
      : members_(members), first_(*members.front()) {}

  absl::StatusOr<const char*> Run() {
    TW_ASSIGN_OR_RETURN(const std::vector<TensorSpec> inputs, JoinedInputs());
    TW_ASSIGN_OR_RETURN(const PlanPtr plan, PlanFor(first_, inputs));
    if (!KeepsRowsApart(*plan)) return absl::FailedPreconditionError("the joined rows are mixed");

    std::vector<Operand> operands = first_.task->Operands();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!first_.rows.by_row[i]) continue;
      TW_ASSIGN_OR_RETURN(std::byte* const joined, Borrow(DenseBytes(inputs[i])));
      Gather(i, joined);
      operands[i] = {joined};
    }
    std::vector<std::byte*> results;
    for (const ResultSpec& result : plan->info().results) {
      TW_ASSIGN_OR_RETURN(results.emplace_back(), Borrow(result.bytes));
    }
    TW_RETURN_IF_ERROR(Borrow(plan->info().workspace_bytes).status());
    Context context = first_.call->MakeContext(buffers_.back());
    context.cancellation = this;
    TW_RETURN_IF_ERROR(plan->plan().Run(operands, results, context));

    for (size_t i = 0; i < results.size(); ++i) Scatter(i, results[i]);
    return plan->info().algorithm;
  }

 private:
  absl::StatusOr<std::vector<TensorSpec>> JoinedInputs() const {
    int64_t count = 0;
    for (const BatchMember* member : members_) count += member->rows.count;
    std::vector<TensorSpec> inputs = first_.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!first_.rows.by_row[i]) continue;
      Dims shape = inputs[i].shape();
      shape.front() = count;
      TW_RETURN_IF_ERROR(CheckShape(shape));
      inputs[i].view = View(shape);
    }
    return inputs;
  }

  // A larger plan may choose an algorithm that mixes rows.
  bool KeepsRowsApart(const SharedPlan& joined) const {
    const std::optional<Rows>& rows = joined.rows();
    if (!rows || rows->by_row != first_.rows.by_row) return false;
    for (size_t i = 0; i < joined.info().results.size(); ++i) {
      int64_t bytes = 0;
      for (const BatchMember* member : members_) bytes += member->plan_info->results[i].bytes;
      if (bytes != joined.info().results[i].bytes) return false;
    }
    return true;
  }

  // Waiting for memory here would hold the workers, so without it the members run alone.
  absl::StatusOr<std::byte*> Borrow(int64_t bytes) {
    MemoryBudget& budget = first_.call->resources.budget;
    auto memory = budget.TryReserve(Account::kWork, MemoryBudget::BorrowedSize(bytes));
    if (!memory) return absl::ResourceExhaustedError("there is no memory for the joined rows");
    TW_ASSIGN_OR_RETURN(ReservedBuffer buffer,
                        budget.Borrow(*memory, bytes, first_.call->caller.tenant));
    return buffers_.emplace_back(std::move(buffer)).data();
  }

  void Gather(size_t input, std::byte* joined) const {
    for (const BatchMember* member : members_) {
      const TensorSpec& spec = member->inputs[input];
      if (spec.view.size() == 0) continue;
      const std::byte* rows =
          member->task->inputs[input].bytes.data() + BytesOf(spec.dtype, spec.view.offset());
      joined = std::copy_n(rows, DenseBytes(spec), joined);
    }
  }

  void Scatter(size_t result, const std::byte* joined) const {
    for (const BatchMember* member : members_) {
      const int64_t bytes = member->plan_info->results[result].bytes;
      std::copy_n(joined, bytes, member->task->results[result].data());
      joined += bytes;
    }
  }

  // A batch goes on for as long as any of its callers waits for it.
  absl::Status Check() const override {
    absl::Status status;
    for (const BatchMember* member : members_) {
      status = member->call->caller.cancellation->Check();
      if (status.ok()) break;
    }
    return status;
  }

  absl::Span<const BatchMember* const> members_;
  const BatchMember& first_;
  std::vector<ReservedBuffer> buffers_;
};

}  // namespace

std::optional<BatchMember> BatchMember::Of(Call& call, Task& task, const SharedPlan& plan) {
  const auto can_be_joined = [](const ResultSpec& result) {
    return IsRowMajor(result) && result.bytes <= kMostRowBytes;
  };
  const bool has_weights =
      !task.program->constants.empty() ||
      std::ranges::any_of(task.inputs, [](const Input& input) { return input.spec.resident; });
  if (!has_weights || task.program->identity.empty() || task.profile ||
      !std::ranges::all_of(plan.info().results, can_be_joined)) {
    return std::nullopt;
  }
  BatchMember member = {&call, &task, &plan.info(), task.InputSpecs()};
  std::optional<Rows> rows = FindRows(member, plan);
  if (!rows) return std::nullopt;
  member.rows = *std::move(rows);
  std::optional<std::string> key = KeyOf(member, task.inputs);
  if (!key) return std::nullopt;
  member.key = *std::move(key);
  return member;
}

absl::StatusOr<const char*> RunBatch(absl::Span<const BatchMember* const> members) {
  return Batch(members).Run();
}

}  // namespace tilewire::server
