// Blocks of memory, and mappings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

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

}  // namespace tilewire::internal
