// Plays the steps through against an allocator of offsets.
#include "tilewire/engine/program/workspace.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// This limit is beyond any memory, and low enough that adding a tensor to it cannot overflow.
constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 60;

class OffsetAllocator {
 public:
  explicit OffsetAllocator(int64_t start) : end_(start) {}

  int64_t end() const { return end_; }

  int64_t Take(int64_t bytes) {
    if (bytes == 0) return 0;
    const auto gap = Choose(bytes);
    if (gap == gaps_.end()) return std::exchange(end_, end_ + bytes);
    const auto [offset, size] = *gap;
    Remove(gap);
    if (size > bytes) Insert(offset + bytes, size - bytes);
    end_ = std::max(end_, offset + bytes);
    return offset;
  }

  void Release(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      Remove(next);
    }
    if (auto previous = gaps_.lower_bound(offset); previous != gaps_.begin()) {
      if (--previous; previous->first + previous->second == offset) {
        offset = previous->first;
        bytes += previous->second;
        Remove(previous);
      }
    }
    Insert(offset, bytes);
    last_released_ = offset;
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;  // Sizes by offset.

  // Chooses the gap that was read last, since it is still in the cache; else the tightest; else one
  // that can grow because it is at the end.
  Gaps::iterator Choose(int64_t bytes) {
    const auto warm = gaps_.find(last_released_);
    if (warm != gaps_.end() && warm->second >= bytes) return warm;
    const auto tightest = by_size_.lower_bound({bytes, 0});
    if (tightest != by_size_.end()) return gaps_.find(tightest->second);
    if (gaps_.empty()) return gaps_.end();
    const auto last = std::prev(gaps_.end());
    return last->first + last->second == end_ ? last : gaps_.end();
  }

  void Insert(int64_t offset, int64_t size) {
    gaps_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  void Remove(Gaps::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    gaps_.erase(gap);
  }

  int64_t end_;
  int64_t last_released_ = -1;
  Gaps gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

// The slot of a residual that nothing reads later, if the step can write its result over it. Each
// store then finds its line in the cache.
std::optional<int> SpentAddend(const Schedule& schedule, const Step& step,
                               absl::Span<const int> reads_left) {
  const std::vector<Stage>* stages = StagesOf(*step.bound.op);
  if (stages == nullptr || !step.planned->info().adds_in_place) return std::nullopt;
  const Slot& result = schedule.slots[step.first_result];
  for (const Stage& stage : *stages) {
    const auto* add = std::get_if<AddStage>(&stage);
    if (add == nullptr) continue;
    const int index = step.bound.operands[add->operand];
    const Slot& slot = schedule.slots[index];
    const TensorSpec& addend = step.bound.specs[add->operand];
    if (slot.home == Slot::Home::kWorkspace && reads_left[index] == 1 &&
        slot.bytes == result.bytes && addend.dtype == result.spec.dtype &&
        addend.view.Fingerprint() == result.spec.view.Fingerprint()) {
      return index;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::Status LayOutWorkspace(Schedule& schedule) {
  absl::InlinedVector<int, 8> reads_left(schedule.slots.size());
  for (const Step& step : schedule.steps) {
    for (const int operand : step.bound.operands) ++reads_left[operand];
    schedule.scratch_bytes =
        std::max(schedule.scratch_bytes, RoundUp(step.planned->info().scratch_bytes, kAlignment));
  }

  OffsetAllocator allocator(schedule.scratch_bytes);
  const auto release_if_spent = [&](int index) {
    const Slot& slot = schedule.slots[index];
    if (slot.home != Slot::Home::kWorkspace || reads_left[index] > 0) return;
    allocator.Release(slot.place, RoundUp(slot.bytes, kAlignment));
  };
  for (const Step& step : schedule.steps) {
    const int results_end = step.first_result + step.result_count();
    for (int result = step.first_result; result < results_end; ++result) {
      Slot& slot = schedule.slots[result];
      if (slot.home != Slot::Home::kWorkspace) continue;
      if (const std::optional<int> addend = SpentAddend(schedule, step, reads_left)) {
        slot.place = schedule.slots[*addend].place;
        ++reads_left[*addend];  // The addend's place is now the result's to release.
      } else {
        slot.place = allocator.Take(RoundUp(slot.bytes, kAlignment));
      }
    }
    if (allocator.end() > kMaxWorkspaceBytes) {
      return Invalid("the program's intermediate tensors need more than 2^60 bytes");
    }
    for (int result = step.first_result; result < results_end; ++result) release_if_spent(result);
    for (const int operand : step.bound.operands) {
      --reads_left[operand];
      release_if_spent(operand);
    }
  }
  schedule.info.workspace_bytes = allocator.end();
  return absl::OkStatus();
}

}  // namespace tilewire
