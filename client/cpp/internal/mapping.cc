// Allocates small blocks from the heap and large ones from a pool of mappings.
#include "tilewire/client/internal/mapping.h"

#include <sys/mman.h>

#include <new>

#include "tilewire/client/internal/pool.h"

namespace tilewire::internal {
namespace {

// Below this, malloc reuses freed memory by itself.
constexpr int64_t kMinPooledBytes = int64_t{128} << 10;
constexpr std::align_val_t kCacheLine{kCacheLineBytes};

absl::Status OutOfMemory(int64_t size) {
  return absl::ResourceExhaustedError(absl::StrCat("the client cannot allocate ", size, " bytes"));
}

}  // namespace

absl::StatusOr<Block> AllocateBlock(int64_t size) {
  if (size >= kMinPooledBytes) {
    static const auto pool = std::make_shared<Pool<Mapping>>();
    TW_ASSIGN_OR_RETURN(const std::shared_ptr<Mapping> mapping, pool->Take(size));
    return Block{mapping->bytes().first(size), mapping};
  }
  void* bytes = operator new(size, kCacheLine, std::nothrow);
  if (bytes == nullptr) return OutOfMemory(size);
  return Block{{static_cast<std::byte*>(bytes), static_cast<size_t>(size)},
               std::shared_ptr<void>(bytes, [](void* own) { operator delete(own, kCacheLine); })};
}

absl::StatusOr<std::unique_ptr<Mapping>> Mapping::Create(int64_t size, int descriptor) {
  const int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (bytes == MAP_FAILED) return OutOfMemory(size);
  madvise(bytes, size, MADV_HUGEPAGE);  // Only a hint.
  return std::unique_ptr<Mapping>(
      new Mapping({static_cast<std::byte*>(bytes), static_cast<size_t>(size)}));
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace tilewire::internal
