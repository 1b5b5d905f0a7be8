#include "tilewire/engine/runtime/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// The heap would keep a freed buffer's pages, among other allocations and in nobody's account.
constexpr int64_t kSmallestMapped = int64_t{64} << 10;

bool IsMapped(int64_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer watches the ends of heap blocks only.
  return bytes >= int64_t{1} << 30;
#else
  return bytes >= kSmallestMapped;
#endif
}

void* Map(int64_t length) {
  void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mapped == MAP_FAILED ? nullptr : mapped;
}

// Maps more than is needed and trims it, since only aligned ranges get huge pages.
void* MapAligned(int64_t bytes) {
  if (bytes < kHugePageBytes) return Map(bytes);
  const int64_t length = RoundUp(bytes, sysconf(_SC_PAGESIZE));
  void* mapped = Map(length + kHugePageBytes);
  if (mapped == nullptr) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapped);
  const int64_t lead = RoundUp(address, kHugePageBytes) - address;
  std::byte* start = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + length, kHugePageBytes - lead);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

}  // namespace

absl::StatusOr<Buffer> Buffer::Allocate(int64_t bytes) {
  void* data = nullptr;
  if (bytes >= 0 && bytes <= 64 * kMaxElements) {
    data = IsMapped(bytes)
               ? MapAligned(bytes)
               : std::aligned_alloc(kAlignment, RoundUp(std::max<int64_t>(bytes, 1), kAlignment));
  }
  if (data == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes, " bytes"));
  }
  return Buffer(static_cast<std::byte*>(data), bytes);
}

Buffer::Buffer(Buffer&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer taken(std::move(other));
  std::swap(data_, taken.data_);
  std::swap(size_, taken.size_);
  return *this;
}

Buffer::~Buffer() {
  if (IsMapped(size_)) {
    munmap(data_, size_);
  } else {
    std::free(data_);
  }
}

}  // namespace tilewire
