// Memory that a server on the same host maps too.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/files.h"
#include "tilewire/client/internal/mapping.h"
#include "tilewire/client/internal/pool.h"

namespace tilewire::internal {

// The path at which one run of a server registers regions. A restart gets a new object, and the
// registrations made under the old one lapse with it.
using SharedSocket = std::shared_ptr<const std::string>;

// A sealed memfd, mapped. In a forked process it is private memory, and the parent retires it.
class Region {
 public:
  static absl::StatusOr<std::unique_ptr<Region>> Create(int64_t size);

  Region(Descriptor file, std::unique_ptr<Mapping> mapping);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  std::span<std::byte> bytes() const { return mapping_->bytes(); }

  // The server's name for the region, which is registered on first use. UNAVAILABLE means that the
  // socket is out of reach or silent, and RESOURCE_EXHAUSTED that the server refused this region.
  absl::StatusOr<std::string> IdAt(const SharedSocket& socket,
                                   std::chrono::steady_clock::time_point give_up);

  // After a failed call the server may still be writing here, so the region must not be used again.
  void Retire() { reusable_ = false; }
  bool reusable() const { return reusable_; }

 private:
  struct Registration {
    std::weak_ptr<const std::string> socket;
    Descriptor connection;  // The server drops the region when this closes.
    std::string id;
  };

  struct Registry;

  std::optional<std::string> KnownId(const SharedSocket& socket);

  Descriptor file_;
  std::unique_ptr<Mapping> mapping_;
  std::atomic<bool> reusable_ = true;
  bool is_inherited_ = false;
  std::mutex mutex_;
  std::vector<Registration> registrations_;
};

// One client's regions.
class SharedMemory {
 public:
  // Each region holds descriptors here and a connection at the server, so small blocks share one.
  absl::StatusOr<Block> Allocate(int64_t size);

  // A region for one call's operand or result, or null if too many are in use.
  std::shared_ptr<Region> Stage(int64_t size);

  // The region in use that holds these bytes, or null.
  std::shared_ptr<Region> Find(std::span<const std::byte> bytes);

 private:
  absl::StatusOr<std::shared_ptr<Region>> Take(int64_t size);
  size_t CountInUse();

  const std::shared_ptr<Pool<Region>> pool_ = std::make_shared<Pool<Region>>();
  std::mutex mutex_;
  std::map<const std::byte*, std::weak_ptr<Region>> in_use_;

  std::mutex slab_mutex_;  // Taken before mutex_.
  std::weak_ptr<Region> slab_;
  int64_t slab_used_ = 0;
};

}  // namespace tilewire::internal
