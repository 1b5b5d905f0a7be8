// Memory between unmapped pages, so that a stray access crashes even without a sanitizer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilewire::test {

// As a float of any width, NaN.
inline constexpr std::byte kPoison{0xff};

// The end of a buffer that touches an unmapped page.
enum class Guard : uint8_t { kAfter, kBefore };

// Starts out filled with kPoison. Copies share the memory.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(int64_t bytes = 0, int64_t alignment = 1, Guard guard = Guard::kAfter);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

  // Whether the mapped bytes on both sides still hold kPoison.
  bool MarginsIntact() const;

 private:
  std::shared_ptr<std::byte> mapping_;
  std::byte* begin_;  // Of the accessible pages.
  std::byte* end_;
  std::byte* data_;
  int64_t size_;
};

}  // namespace tilewire::test
