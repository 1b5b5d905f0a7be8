#include "tilewire/engine/runtime/context.h"

#include <algorithm>
#include <atomic>
#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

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

}  // namespace

absl::Status ParallelFor(const Context& context, int64_t pieces, int workers, Math math,
                         absl::FunctionRef<absl::Status(int64_t, int)> body) {
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  absl::Status first_error;
  const auto work = [&](int worker) {
    const ScopedFloatMode mode(math);
    for (int64_t piece = next++; piece < pieces && !failed; piece = next++) {
      absl::Status status = context.CheckCancelled();
      if (status.ok()) status = body(piece, worker);
      if (!status.ok() && !failed.exchange(true)) first_error = std::move(status);
    }
  };
  const auto sharing = static_cast<int>(std::min<int64_t>(workers, pieces));
  if (context.pool == nullptr || sharing <= 1) {
    work(0);
  } else {
    context.pool->Share(sharing, work);
  }
  return first_error;
}

}  // namespace tilewire
