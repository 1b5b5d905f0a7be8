#include "tilewire/engine/runtime/context.h"

#include <algorithm>
#include <atomic>
#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "absl/container/fixed_array.h"

namespace tilewire {
namespace {

// Rounds to nearest on this thread, and keeps or flushes denormals, whatever mode it was left in.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(Math math)
      : saved_(Read()), wanted_(math == Math::kFast ? kFlush : kKeep) {
    if (changed()) Write(wanted_);
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() {
    if (changed()) Write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint32_t kStickyFlags = 0x3f;
  static constexpr uint32_t kKeep = 0x1f80;
  static constexpr uint32_t kFlush = kKeep | 0x8040;
  static uint32_t Read() { return _mm_getcsr(); }
  static void Write(uint32_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint32_t kStickyFlags = 0;
  static constexpr uint32_t kKeep = 0;
  static constexpr uint32_t kFlush = 1U << 24;
  static uint32_t Read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<uint32_t>(mode);
  }
  static void Write(uint32_t mode) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode})); }
#else
#error "Tilewire runs on x86-64 and AArch64."
#endif

  bool changed() const { return (saved_ & ~kStickyFlags) != wanted_; }

  uint32_t saved_;
  uint32_t wanted_;
};

struct alignas(64) Stretch {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

absl::Status ParallelFor(const Context& context, int64_t pieces, int workers, Math math,
                         absl::FunctionRef<absl::Status(int64_t, int)> body) {
  const int sharing = context.pool == nullptr
                          ? 1
                          : static_cast<int>(std::clamp<int64_t>(pieces, 1, std::max(workers, 1)));
  // Each worker starts on a stretch of its own, so that neighbouring pieces, and the same pieces of
  // the next op, find their data in its cache. Then it helps with the others'.
  absl::FixedArray<Stretch, 4> stretches(sharing);
  for (int i = 0; i < sharing; ++i) {
    stretches[i].next.store(i == 0 ? 0 : stretches[i - 1].end, std::memory_order_relaxed);
    stretches[i].end = pieces / sharing * (i + 1) + std::min<int64_t>(i + 1, pieces % sharing);
  }
  std::atomic<bool> failed = false;
  absl::Status first_error;
  const auto work = [&](int worker) {
    const ScopedFloatMode mode(math);
    for (int i = 0; i < sharing; ++i) {
      auto& [next, end] = stretches[(worker + i) % sharing];
      while (next < end && !failed) {
        const int64_t piece = next++;
        if (piece >= end) break;
        absl::Status status = context.CheckCancelled();
        if (status.ok()) status = body(piece, worker);
        if (!status.ok() && !failed.exchange(true)) first_error = std::move(status);
      }
    }
  };
  if (sharing == 1) {
    work(0);
  } else {
    context.pool->Share(sharing, work);
  }
  return first_error;
}

}  // namespace tilewire
