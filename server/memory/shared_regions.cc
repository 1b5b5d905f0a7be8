// Checks that a file is safe to map, and maps it.
#include "tilewire/server/memory/shared_regions.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <utility>

#include "absl/strings/escaping.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/file_descriptor.h"
#include "tilewire/server/base/random_id.h"

namespace tilewire::server {
namespace {

// The size of a file whose mapping can never raise SIGBUS.
absl::StatusOr<int64_t> SafeSize(int fd) {
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) {
    return Invalid("the file is not a memfd sealed with F_SEAL_SHRINK");
  }
  // A fault on hugetlbfs fails when the host has no huge page left.
  struct statfs file_system = {};
  if (fstatfs(fd, &file_system) != 0 || file_system.f_type != TMPFS_MAGIC) {
    return Invalid("the memfd must not use MFD_HUGETLB");
  }
  struct stat file = {};
  if (fstat(fd, &file) != 0 || file.st_size <= 0) return Invalid("the memfd is empty");
  return file.st_size;
}

}  // namespace

int64_t SharedRegions::mapped_bytes() const {
  const std::lock_guard lock(mutex_);
  return mapped_bytes_;
}

absl::StatusOr<std::string> SharedRegions::Register(int fd) {
  TW_ASSIGN_OR_RETURN(const int64_t size, SafeSize(fd));
  std::string id = RandomId();
  TW_ASSIGN_OR_RETURN(std::shared_ptr<const SharedRegion> region, Map(fd, size));
  const std::lock_guard lock(mutex_);
  regions_[id].region = std::move(region);
  return id;
}

absl::StatusOr<std::shared_ptr<const SharedRegion>> SharedRegions::Map(int fd, int64_t size) {
  std::unique_lock lock(mutex_);
  if (size > limit_ - mapped_bytes_) {
    return Error(size > limit_ ? Reason::kMemoryLimit : Reason::kMemoryBusy, "a region of ",
                 FormatBytes(size), " beside ", FormatBytes(mapped_bytes_),
                 " of others exceeds --shared-memory-limit of ", FormatBytes(limit_));
  }
  void* const data =
      mmap(nullptr, static_cast<size_t>(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) return Invalid("cannot map the memfd for writing: ", LastSystemError());
  mapped_bytes_ += size;
  lock.unlock();

  const auto unmap = [this](const SharedRegion* region) {
    const std::unique_ptr<const SharedRegion> owned(region);
    munmap(owned->data, static_cast<size_t>(owned->size));
    const std::lock_guard relock(mutex_);
    mapped_bytes_ -= owned->size;
  };
  return std::shared_ptr<const SharedRegion>(new SharedRegion{static_cast<std::byte*>(data), size},
                                             unmap);
}

void SharedRegions::Drop(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto dropped = regions_.extract(id);
  lock.unlock();  // Unmapping takes it again.
}

absl::StatusOr<std::shared_ptr<const SharedRegion>> SharedRegions::Find(const std::string& id,
                                                                        TenantId tenant) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(id);
  if (found == regions_.end() || found->second.owner.value_or(tenant) != tenant) {
    return Error(Reason::kMissingRegion, "no shared-memory region \"", absl::CEscape(id),
                 "\" is registered; regions come through the server's --shared-memory-socket");
  }
  found->second.owner = tenant;
  return found->second.region;
}

}  // namespace tilewire::server
