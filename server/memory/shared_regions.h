// The shared memory that callers on this host have registered.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/server/base/tenant.h"

namespace tilewire::server {

// A mapping of a caller's memfd. The caller can change the bytes at any time, so they serve only as
// elements, never as sizes or indices. It cannot take them away, since the file cannot shrink.
struct SharedRegion {
  std::byte* data = nullptr;
  int64_t size = 0;
};

// Must outlive the regions that it hands out.
class SharedRegions {
 public:
  explicit SharedRegions(int64_t limit) : limit_(limit) {}

  int64_t mapped_bytes() const;

  // Maps the file and returns its id, which nobody can guess. `fd` stays the caller's.
  absl::StatusOr<std::string> Register(int fd);

  // Calls that are using the region keep it mapped until they end.
  void Drop(const std::string& id);

  // The first tenant to use a region owns it, and to any other it does not exist.
  absl::StatusOr<std::shared_ptr<const SharedRegion>> Find(const std::string& id, TenantId tenant);

 private:
  struct Registration {
    std::shared_ptr<const SharedRegion> region;
    std::optional<TenantId> owner;
  };

  absl::StatusOr<std::shared_ptr<const SharedRegion>> Map(int fd, int64_t size);

  const int64_t limit_;
  mutable std::mutex mutex_;
  int64_t mapped_bytes_ = 0;
  std::map<std::string, Registration> regions_;
};

}  // namespace tilewire::server
