// Chooses the slabs, plans each, and tells the sender how far the run has come.
#include "tilewire/server/core/slabs.h"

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

int64_t RowsInSlab(const PlanInfo& info, const Rows& rows, absl::Span<const TensorSpec> inputs) {
  int64_t slabs = std::min(kMostSlabs, info.results.front().bytes / kSmallestSlabBytes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (rows.by_row[i]) continue;
    const int64_t shared_bytes = std::max<int64_t>(DenseBytes(inputs[i]), 1);
    slabs = std::min(slabs, info.operations / kOperationsPerSharedByte / shared_bytes);
  }
  const int64_t height = CeilDiv(rows.count, std::max<int64_t>(slabs, 1));
  return slabs > 1 && height > 2 * kRowUnit ? RoundUp(height, kRowUnit) : height;
}

absl::StatusOr<Plan> PlanRows(const Range& range, const Rows& rows,
                              const std::shared_ptr<const Graph>& graph,
                              absl::Span<const TensorSpec> inputs, const Cpu& cpu) {
  std::vector<TensorSpec> sliced(inputs.begin(), inputs.end());
  for (size_t i = 0; i < sliced.size(); ++i) {
    if (!rows.by_row[i]) continue;
    TW_ASSIGN_OR_RETURN(sliced[i].view, sliced[i].view.Slice({range}));
    TW_RETURN_IF_ERROR(CheckSpec(sliced[i]));
  }
  return Plan::Make(graph, sliced, {}, cpu);
}

}  // namespace

std::unique_ptr<Slabs> Slabs::Cut(const SharedPlan& whole,
                                  const std::shared_ptr<const Graph>& graph,
                                  absl::Span<const TensorSpec> inputs, const Cpu& cpu) {
  const PlanInfo& info = whole.info();
  if (info.results.front().bytes < 2 * kSmallestSlabBytes || !whole.rows()) return nullptr;
  const Rows& rows = whole.rows().value();
  const int64_t height = RowsInSlab(info, rows, inputs);
  if (height >= rows.count) return nullptr;

  auto slabs = std::make_unique<Slabs>();
  for (int64_t first = 0; first < rows.count; first += height) {
    absl::StatusOr<Plan> plan = PlanRows({first, first + height}, rows, graph, inputs, cpu);
    if (!plan.ok()) return nullptr;
    // The whole may be large enough for a faster algorithm, or for more threads, than a slab is.
    if (first == 0 && (std::string_view(plan->info().algorithm) != info.algorithm ||
                       plan->info().threads < info.threads)) {
      return nullptr;
    }
    slabs->plans_.push_back(*std::move(plan));
  }
  return slabs;
}

int64_t Slabs::workspace_bytes() const {
  int64_t bytes = 0;
  for (const Plan& plan : plans_) bytes = std::max(bytes, plan.info().workspace_bytes);
  return bytes;
}

int64_t Slabs::own_bytes() const {
  int64_t bytes = 0;
  for (const Plan& plan : plans_) bytes += plan.info().own_bytes;
  return bytes;
}

absl::Status Slabs::Run(absl::Span<const Operand> inputs, std::byte* result,
                        const Context& context) {
  int64_t written = 0;
  for (const Plan& plan : plans_) {
    TW_RETURN_IF_ERROR(plan.Run(inputs, {result + written}, context));
    written += plan.info().results.front().bytes;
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
