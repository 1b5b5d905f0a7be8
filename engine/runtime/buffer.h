// Aligned memory whose allocation can fail without an exception.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"

namespace tilewire {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

// Owns uninitialized bytes. Large buffers are mapped, on huge pages where the system has them, and
// go back to the system when they are destroyed.
class Buffer {
 public:
  // Fails with RESOURCE_EXHAUSTED.
  static absl::StatusOr<Buffer> Allocate(int64_t bytes);

  Buffer() = default;
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  std::span<std::byte> span() const { return {data_, static_cast<size_t>(size_)}; }

 private:
  Buffer(std::byte* data, int64_t size) : data_(data), size_(size) {}

  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace tilewire
