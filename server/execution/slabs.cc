// Chooses the slabs, plans each, and tells the sender how far the run has come.
#include "tilewire/server/execution/slabs.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/limits.h"

namespace tilewire::server {
namespace {

constexpr int64_t kSmallestSlabBytes = kMiB;
constexpr int64_t kMostSlabs = 16;

// Each slab reads the inputs that have no rows again, and may pack them again. This much arithmetic
// for each of their bytes hides that.
constexpr int64_t kOperationsPerSharedByte = 128;

// A multiple of the kernels' tile heights, so that only the last slab has a ragged edge.
constexpr int64_t kRowUnit = 48;

int64_t RowsInSlab(const Task& task, const PlanInfo& info, const Rows& rows) {
  int64_t slabs = std::min(kMostSlabs, info.results.front().bytes / kSmallestSlabBytes);
  const auto read_by_each_slab = [&](const TensorSpec& spec) {
    const int64_t shared_bytes = std::max<int64_t>(DenseBytes(spec), 1);
    slabs = std::min(slabs, info.operations / kOperationsPerSharedByte / shared_bytes);
  };
  for (size_t i = 0; i < task.inputs.size(); ++i) {
    if (!rows.by_row[i]) read_by_each_slab(task.inputs[i].spec);
  }
  for (const Constant& constant : task.program->constants) read_by_each_slab(constant.spec);
  const int64_t height = CeilDiv(rows.count, std::max<int64_t>(slabs, 1));
  return slabs > 1 && height > 2 * kRowUnit ? RoundUp(height, kRowUnit) : height;
}

absl::StatusOr<PlanPtr> PlanRows(const Task& task, const Rows& rows, const Range& range,
                                 Call& call) {
  std::vector<TensorSpec> sliced = task.InputSpecs();
  for (size_t i = 0; i < sliced.size(); ++i) {
    if (!rows.by_row[i]) continue;
    TW_ASSIGN_OR_RETURN(sliced[i].view, sliced[i].view.Slice({range}));
    TW_RETURN_IF_ERROR(CheckSpec(sliced[i]));
  }
  return call.resources.plans.GetIfMemoryIsFree({call.caller.tenant, *task.program, sliced});
}

}  // namespace

std::unique_ptr<Slabs> Slabs::Cut(const Task& task, const SharedPlan& whole, Call& call) {
  const PlanInfo& info = whole.info();
  if (task.profile || task.results.size() != 1 || task.results.front().is_shared() ||
      info.results.front().bytes < 2 * kSmallestSlabBytes || !IsRowMajor(info.results.front()) ||
      !whole.rows()) {
    return nullptr;
  }
  const Rows& rows = whole.rows().value();
  const int64_t height = RowsInSlab(task, info, rows);
  // A large graph's plans could take more memory than the result that they help to send.
  if (height >= rows.count || whole.bytes() > kSmallestSlabBytes) return nullptr;

  auto slabs = std::make_unique<Slabs>();
  for (int64_t first = 0; first < rows.count; first += height) {
    absl::StatusOr<PlanPtr> plan = PlanRows(task, rows, {first, first + height}, call);
    if (!plan.ok()) return nullptr;
    // The whole may be large enough for a faster algorithm, or for more threads, than a slab is.
    const PlanInfo& slab = (*plan)->info();
    if (first == 0 &&
        (std::string_view(slab.algorithm) != info.algorithm || slab.threads < info.threads)) {
      return nullptr;
    }
    slabs->plans_.push_back(*std::move(plan));
  }
  return slabs;
}

int64_t Slabs::workspace_bytes() const {
  int64_t bytes = 0;
  for (const PlanPtr& plan : plans_) bytes = std::max(bytes, plan->info().workspace_bytes);
  return bytes;
}

int64_t Slabs::plan_bytes() const {
  int64_t bytes = 0;
  for (const PlanPtr& plan : plans_) bytes += plan->bytes();
  return bytes;
}

absl::Status Slabs::Run(absl::Span<const Operand> inputs, std::byte* result,
                        const Context& context) {
  int64_t written = 0;
  for (const PlanPtr& plan : plans_) {
    TW_RETURN_IF_ERROR(plan->plan().Run(inputs, {result + written}, context));
    written += plan->info().results.front().bytes;
    const std::lock_guard lock(mutex_);
    written_bytes_ = written;
    advanced_.notify_one();
  }
  return absl::OkStatus();
}

std::optional<int64_t> Slabs::AwaitMoreThan(int64_t bytes) {
  std::unique_lock lock(mutex_);
  advanced_.wait(lock, [&] { return closed_ || written_bytes_ > bytes; });
  return closed_ ? std::nullopt : std::optional(written_bytes_);
}

void Slabs::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  advanced_.notify_one();
}

}  // namespace tilewire::server
