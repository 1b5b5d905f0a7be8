// Rows are gathered into groups, each of which runs a plan for its own shape. Without positions
// there is one group. Sequences are first measured, by running the part of the program that
// computes its masks, and are then grouped by their real lengths.
#include "tilewire/server/execution/batch_run.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <iterator>
#include <utility>

#include "tilewire/engine/program/masks.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/execution/length_groups.h"

namespace tilewire::server {
namespace {

// Each group reads all the weights, which takes as long as the arithmetic for this many positions
// and goes on beside it. Each step of its plan also costs about as much as so many operations.
constexpr int64_t kPositionsToReadWeights = 16;
constexpr int64_t kOperationsPerStep = 1'000'000;

// Masks are worth computing ahead only if that is no more than one part in this many of the work.
constexpr int64_t kWorkPerMaskWork = 8;

GroupCost CostOfGroups(const PlanInfo& info, int64_t positions) {
  const int64_t per_position = std::max<int64_t>(info.operations / positions, 1);
  return {info.steps * kOperationsPerStep / per_position, kPositionsToReadWeights};
}

// Some neighbouring rows of one member.
struct Stretch {
  const BatchMember* member;
  int64_t first;
  int64_t count;
};

struct Group {
  int64_t Count() const {
    int64_t count = 0;
    for (const Stretch& stretch : stretches) count += stretch.count;
    return count;
  }
  int64_t Size() const { return Count() * length; }

  std::vector<Stretch> stretches;
  int64_t length = 0;  // The positions in each row, if there are any.
  bool wants_help = true;
};

// Puts the largest group first. A group runs on one thread if those after it keep the others busy
// for as long.
void Arrange(std::vector<Group>& groups, int threads) {
  std::ranges::sort(groups, std::greater(), &Group::Size);
  int64_t later = 0;
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    group->wants_help = later <= group->Size() * (threads - 1);
    later += group->Size();
  }
}

// Copies rows to others that may be shorter, or longer and then end in zeros.
void CopyRows(const std::byte* from, int64_t from_bytes, std::byte* to, int64_t to_bytes,
              int64_t count) {
  if (from_bytes == to_bytes) {
    from_bytes = to_bytes *= std::exchange(count, 1);
  }
  for (; count > 0; --count, from += from_bytes, to += to_bytes) {
    std::fill(std::copy_n(from, std::min(from_bytes, to_bytes), to), to + to_bytes, std::byte{0});
  }
}

using Buffers = std::vector<ReservedBuffer>;

class Batch final : private Cancellation {
 public:
  explicit Batch(absl::Span<const BatchMember* const> members)
      : members_(members), lead_(**std::ranges::max_element(members, {}, LengthOf)) {}

  absl::StatusOr<BatchOutcome> Run(absl::FunctionRef<void()> spare_worker) const {
    Group all = {.length = LengthOf(&lead_)};
    for (const BatchMember* member : members_) {
      all.stretches.push_back({member, 0, member->rows.count});
    }
    TW_ASSIGN_OR_RETURN(std::vector<Group> groups,
                        lead_.positions == nullptr ? std::vector{all} : Regroup(all));
    Arrange(groups, lead_.call->resources.pool.threads());
    return RunSideBySide(groups, spare_worker);
  }

 private:
  // Threads take whole groups in order, which spares them meeting after each step. A helper that
  // finds none left joins in the steps of those that are still running.
  absl::StatusOr<BatchOutcome> RunSideBySide(const std::vector<Group>& groups,
                                             absl::FunctionRef<void()> spare_worker) const {
    std::vector<BatchOutcome> outcomes(groups.size());
    std::atomic<size_t> next = 0;
    const auto run_next = [&]() -> absl::Status {
      const size_t group = next++;
      TW_ASSIGN_OR_RETURN(outcomes[group], RunGroup(groups[group]));
      if (next == groups.size()) spare_worker();
      return absl::OkStatus();
    };
    ThreadPool& pool = lead_.call->resources.pool;
    TW_RETURN_IF_ERROR(ParallelFor({.pool = &pool}, std::ssize(groups), pool.threads(),
                                   Math::kStrict, [&](int64_t, int) { return Guarded(run_next); }));
    BatchOutcome total = {outcomes.front().algorithm};
    for (const BatchOutcome& outcome : outcomes) total.operations += outcome.operations;
    return total;
  }

  absl::StatusOr<BatchOutcome> RunGroup(const Group& group) const {
    TW_ASSIGN_OR_RETURN(const PlanPtr plan, PlanFor(*lead_.task->program, group));
    if (!KeepsRowsApart(*plan, group)) return absl::FailedPreconditionError("rows are mixed");
    Buffers buffers;
    TW_ASSIGN_OR_RETURN(const std::vector<std::byte*> results, Compute(*plan, group, buffers));
    for (size_t i = 0; i < results.size(); ++i) {
      Scatter(group, i, results[i], plan->info().results[i].bytes / group.Count());
    }
    return BatchOutcome{plan->info().algorithm, plan->info().operations};
  }

  static int64_t LengthOf(const BatchMember* member) {
    return member->positions == nullptr ? 0 : member->positions->length;
  }

  // Returns each row's real length, with all of them padded to the longest.
  absl::StatusOr<std::vector<int64_t>> Measure(const Group& all) const {
    const Positions& positions = *lead_.positions;
    if (positions.masks.empty()) return RealLengths(positions, all.Count(), {}, {});
    Program masks = *lead_.task->program;
    masks.identity = "masks of " + masks.identity;
    masks.graph = MaskGraph(*masks.graph, positions);
    TW_ASSIGN_OR_RETURN(const PlanPtr plan, PlanFor(masks, all));
    const int64_t work = lead_.plan_info->operations / lead_.rows.count;
    if (!plan->rows() || plan->rows()->count != all.Count() ||
        plan->info().operations / all.Count() > work / kWorkPerMaskWork) {
      return std::vector<int64_t>(all.Count(), all.length);
    }
    Buffers buffers;
    TW_ASSIGN_OR_RETURN(const std::vector<std::byte*> results, Compute(*plan, all, buffers));
    return RealLengths(positions, all.Count(), plan->info().results, results);
  }

  absl::StatusOr<std::vector<Group>> Regroup(const Group& all) const {
    const auto is_longest = [&](const BatchMember* member) {
      return LengthOf(member) == all.length;
    };
    const bool shows_padding = std::ranges::count(lead_.positions->outputs, true) > 0;
    const GroupCost cost = CostOfGroups(*lead_.plan_info, lead_.rows.count * all.length);
    if (std::ranges::all_of(members_, is_longest) &&
        (shows_padding || all.Count() * all.length <= cost.Of(0))) {
      return std::vector{all};
    }

    TW_ASSIGN_OR_RETURN(std::vector<int64_t> lengths, Measure(all));
    std::vector<Stretch> rows;
    std::vector<int64_t> own;
    for (const BatchMember* member : members_) {
      for (int64_t row = 0; row < member->rows.count; ++row) rows.push_back({member, row, 1});
      own.resize(rows.size(), LengthOf(member));
    }
    // Where the masks do not hide what was added, only calls of one length can be joined.
    const bool hides_padding = std::ranges::equal(lengths, own, std::less_equal());
    if (shows_padding || !hides_padding) lengths = own;
    const std::vector<int64_t> ends = GroupLengths(lengths, hides_padding ? cost : GroupCost());
    if (members_.size() == 1 && ends.front() == all.length) {
      return absl::FailedPreconditionError("there is too little padding");
    }
    std::vector<Group> groups;
    for (const int64_t length : ends) groups.push_back({.length = length});
    for (size_t row = 0; row < rows.size(); ++row) {
      groups[std::ranges::lower_bound(ends, lengths[row]) - ends.begin()].stretches.push_back(
          rows[row]);
    }
    return groups;
  }

  absl::StatusOr<TensorSpec> JoinedInput(const Group& group, size_t input) const {
    TensorSpec spec = lead_.inputs[input];
    if (!lead_.rows.by_row[input]) return spec;
    Dims shape = spec.shape();
    shape[0] = group.Count();
    if (lead_.positions != nullptr && lead_.positions->inputs[input]) shape[1] = group.length;
    TW_RETURN_IF_ERROR(CheckShape(shape));
    spec.view = View(shape);
    return spec;
  }

  absl::StatusOr<PlanPtr> PlanFor(const Program& program, const Group& group) const {
    std::vector<TensorSpec> inputs;
    for (size_t i = 0; i < lead_.inputs.size(); ++i) {
      TW_ASSIGN_OR_RETURN(inputs.emplace_back(), JoinedInput(group, i));
    }
    return lead_.PlanFor(program, inputs);
  }

  // A larger plan may choose an algorithm that mixes rows.
  bool KeepsRowsApart(const SharedPlan& joined, const Group& group) const {
    const std::optional<Rows>& rows = joined.rows();
    if (!rows || rows->by_row != lead_.rows.by_row || rows->count != group.Count()) return false;
    for (size_t i = 0; i < joined.info().results.size(); ++i) {
      int64_t bytes = lead_.plan_info->results[i].bytes / lead_.rows.count * rows->count;
      if (lead_.positions != nullptr && lead_.positions->outputs[i]) {
        bytes = bytes / LengthOf(&lead_) * group.length;
      }
      if (bytes != joined.info().results[i].bytes) return false;
    }
    return true;
  }

  // The results lie in `buffers`.
  absl::StatusOr<std::vector<std::byte*>> Compute(const SharedPlan& plan, const Group& group,
                                                  Buffers& buffers) const {
    std::vector<Operand> operands = lead_.task->Operands();
    for (size_t i = 0; i < lead_.inputs.size(); ++i) {
      if (!lead_.rows.by_row[i]) continue;
      TW_ASSIGN_OR_RETURN(const TensorSpec spec, JoinedInput(group, i));
      TW_ASSIGN_OR_RETURN(std::byte* const joined, Borrow(DenseBytes(spec), buffers));
      Gather(group, i, joined, DenseBytes(spec) / group.Count());
      operands[i] = {joined};
    }
    std::vector<std::byte*> results;
    for (const ResultSpec& result : plan.info().results) {
      TW_ASSIGN_OR_RETURN(results.emplace_back(), Borrow(result.bytes, buffers));
    }
    TW_RETURN_IF_ERROR(Borrow(plan.info().workspace_bytes, buffers).status());
    Context context = lead_.call->MakeContext(buffers.back());
    context.cancellation = this;
    if (!group.wants_help) context.pool = nullptr;
    TW_RETURN_IF_ERROR(plan.plan().Run(operands, results, context));
    return results;
  }

  // Waiting for memory here would hold the workers, so without it the members run alone.
  absl::StatusOr<std::byte*> Borrow(int64_t bytes, Buffers& buffers) const {
    MemoryBudget& budget = lead_.call->resources.budget;
    auto memory = budget.TryReserve(Account::kWork, MemoryBudget::BorrowedSize(bytes));
    if (!memory) return absl::ResourceExhaustedError("there is no memory for the joined rows");
    TW_ASSIGN_OR_RETURN(ReservedBuffer buffer,
                        budget.Borrow(*memory, bytes, lead_.call->caller.tenant));
    return buffers.emplace_back(std::move(buffer)).data();
  }

  static void Gather(const Group& group, size_t input, std::byte* joined, int64_t row_bytes) {
    for (const auto [member, first, count] : group.stretches) {
      const TensorSpec& spec = member->inputs[input];
      if (spec.view.size() == 0) continue;
      const int64_t own_bytes = DenseBytes(spec) / member->rows.count;
      const std::byte* rows =
          member->task->inputs[input].bytes.data() + BytesOf(spec.dtype, spec.view.offset());
      CopyRows(rows + first * own_bytes, own_bytes, joined, row_bytes, count);
      joined += count * row_bytes;
    }
  }

  static void Scatter(const Group& group, size_t result, const std::byte* joined,
                      int64_t row_bytes) {
    for (const auto [member, first, count] : group.stretches) {
      const int64_t own_bytes = member->plan_info->results[result].bytes / member->rows.count;
      CopyRows(joined, row_bytes, member->task->results[result].data() + first * own_bytes,
               own_bytes, count);
      joined += count * row_bytes;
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
  // The member with the most positions. What its plan says of them holds for any fewer.
  const BatchMember& lead_;
};

}  // namespace

absl::StatusOr<BatchOutcome> RunBatch(absl::Span<const BatchMember* const> members,
                                      absl::FunctionRef<void()> spare_worker) {
  return Batch(members).Run(spare_worker);
}

bool MaySkipPadding(const SharedPlan& plan) {
  if (plan.info().operations <= plan.info().steps * kOperationsPerStep) return false;
  const std::optional<Positions>& positions = plan.positions();
  if (!positions || std::ranges::count(positions->outputs, true) > 0) return false;
  const int64_t count = plan.rows().value().count * positions->length;
  return count > CostOfGroups(plan.info(), count).Of(0);
}

}  // namespace tilewire::server
