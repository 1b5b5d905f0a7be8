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

std::optional<Rows> FindRows(BatchMember& member, const SharedPlan& plan) {
  if (!IsLoneRow(*member.task->program->graph, member.inputs)) return plan.rows();
  View& vector = member.inputs.front().view;
  absl::StatusOr<View> row = vector.Reshape({1, vector.size()});
  if (!row.ok()) return std::nullopt;
  vector = *std::move(row);
  const absl::StatusOr<PlanPtr> row_plan = member.PlanFor(*member.task->program, member.inputs);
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
      const size_t open = member.positions != nullptr && member.positions->inputs[i] ? 2 : 1;
      key.Update(absl::StrCat("rows", open, Name(spec.dtype),
                              ToString(DimSpan(spec.shape()).subspan(open))));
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
  const std::optional<Positions>& positions = plan.positions();
  BatchMember member = {&call, &task, &plan.info(), positions ? &*positions : nullptr,
                        task.InputSpecs()};
  std::optional<Rows> rows = FindRows(member, plan);
  if (!rows) return std::nullopt;
  member.rows = *std::move(rows);
  std::optional<std::string> key = KeyOf(member, task.inputs);
  if (!key) return std::nullopt;
  member.key = *std::move(key);
  return member;
}

absl::StatusOr<PlanPtr> BatchMember::PlanFor(const Program& program,
                                             absl::Span<const TensorSpec> specs) const {
  return call->resources.plans.GetIfMemoryIsFree({call->caller.tenant, program, specs});
}

}  // namespace tilewire::server
