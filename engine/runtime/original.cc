#include "tilewire/engine/runtime/original.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {

void Original::Keep() {
  if (kept_) return;
  const std::lock_guard lock(mutex_);
  RestoreIfReleased();
  kept_ = true;
}

absl::Status Original::Read(absl::FunctionRef<absl::Status()> read) {
  std::unique_lock lock(mutex_);
  RestoreIfReleased();
  ++readers_;
  lock.unlock();
  const absl::Cleanup leave = [&] {
    lock.lock();
    --readers_;
  };
  return read();
}

void Original::Release(int64_t bytes, Restorer restore) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<intptr_t>(elements_.data());
  const int64_t begin = RoundUp(address, page) - address;
  const int64_t end = RoundDown(address + bytes, page) - address;
  const std::lock_guard lock(mutex_);
  if (kept_ || readers_ > 0 || bytes != std::ssize(elements_) || end <= begin) return;
  restore_ = std::move(restore);
  madvise(elements_.data() + begin, end - begin, MADV_DONTNEED);
}

// What was wanted once is likely to be wanted again.
void Original::RestoreIfReleased() {
  if (restore_ == nullptr) return;
  std::exchange(restore_, nullptr)(elements_.data());
  kept_ = true;
}

}  // namespace tilewire
