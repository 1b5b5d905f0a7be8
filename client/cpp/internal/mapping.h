// Mapped memory, and the pool that saves a new mapping's page faults.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::internal {

inline constexpr int64_t kCacheLineBytes = 64;

// Bytes, and what keeps them alive.
struct Block {
  std::span<std::byte> bytes;
  std::shared_ptr<const void> owner;
};

// Uninitialized and aligned to a cache line. Fails with RESOURCE_EXHAUSTED.
absl::StatusOr<Block> AllocateBlock(int64_t size);

class Mapping {
 public:
  // Maps the file `descriptor`, or private memory if that is negative.
  static absl::StatusOr<std::unique_ptr<Mapping>> Create(int64_t size, int descriptor = -1);

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }
  static bool reusable() { return true; }

 private:
  explicit Mapping(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
};

// Keeps the most recently returned of T, which has Mapping's Create, bytes and reusable. What it
// hands out may outlive it.
template <typename T>
class Pool : public std::enable_shared_from_this<Pool<T>> {
 public:
  // At least `size` bytes, which is many pages.
  absl::StatusOr<std::shared_ptr<T>> Take(int64_t size) {
    std::unique_ptr<T> item = TakeIdle(size);
    if (!item) {
      // Up to an eighth more, so that calls of about one size can share it.
      const auto unit = static_cast<int64_t>(std::bit_floor<uint64_t>(size) / 8);
      TW_ASSIGN_OR_RETURN(item, T::Create(RoundUp(size, unit)));
    }
    return std::shared_ptr<T>(item.release(), [pool = this->weak_from_this()](T* returned) {
      std::unique_ptr<T> owned(returned);
      if (const auto alive = pool.lock(); alive && owned->reusable()) alive->Keep(std::move(owned));
    });
  }

 private:
  static constexpr size_t kMaxIdle = 32;
  static constexpr int64_t kMaxIdleBytes = int64_t{512} << 20;

  static int64_t SizeOf(const std::unique_ptr<T>& item) { return std::ssize(item->bytes()); }

  // The newest that fits, as it is the likeliest to be in the cache.
  std::unique_ptr<T> TakeIdle(int64_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        idle_, [&](const auto& item) { return SizeOf(item) >= size && SizeOf(item) / 2 < size; });
    if (found == idle_.end()) return nullptr;
    std::unique_ptr<T> item = std::move(*found);
    idle_.erase(found);
    idle_bytes_ -= SizeOf(item);
    return item;
  }

  void Keep(std::unique_ptr<T> item) {
    if (SizeOf(item) > kMaxIdleBytes) return;
    std::vector<std::unique_ptr<T>> dropped;  // Unmapped once the lock is released.
    const std::scoped_lock lock(mutex_);
    idle_bytes_ += SizeOf(item);
    idle_.push_front(std::move(item));
    while (idle_.size() > kMaxIdle || idle_bytes_ > kMaxIdleBytes) {
      idle_bytes_ -= SizeOf(idle_.back());
      dropped.push_back(std::move(idle_.back()));
      idle_.pop_back();
    }
  }

  std::mutex mutex_;
  std::deque<std::unique_ptr<T>> idle_;
  int64_t idle_bytes_ = 0;
};

}  // namespace tilewire::internal
