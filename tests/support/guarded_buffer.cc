// Maps and protects the pages of a guarded buffer.
#include "tilewire/tests/support/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "tilewire/engine/tensor/shape.h"

namespace tilewire::test {

GuardedBuffer::GuardedBuffer(int64_t bytes, int64_t alignment, Guard guard) : size_(bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  // qemu refuses to protect no pages at all.
  const int64_t accessible = std::max(RoundUp(bytes, page), page);
  const auto mapped = static_cast<size_t>(accessible + 2 * page);
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_.reset(static_cast<std::byte*>(mapping), [mapped](std::byte* p) { munmap(p, mapped); });
  begin_ = mapping_.get() + page;
  end_ = begin_ + accessible;
  if (mprotect(begin_, accessible, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  std::memset(begin_, std::to_integer<int>(kPoison), accessible);
  data_ = guard == Guard::kBefore ? begin_ : end_ - RoundUp(bytes, alignment);
}

bool GuardedBuffer::MarginsIntact() const {
  const auto poisoned = [](const std::byte* begin, const std::byte* end) {
    return std::count(begin, end, kPoison) == end - begin;
  };
  return poisoned(begin_, data_) && poisoned(data_ + size_, end_);
}

}  // namespace tilewire::test
