// Copies bytes at the speed of memcpy.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace tilewire::wire {

// Returns the end of the copy. GCC 12 turns std::ranges::copy of const bytes into a loop that moves
// one byte at a time, and memcpy alone must not be given an empty span's null pointer.
inline std::byte* CopyBytes(std::span<const std::byte> bytes, std::byte* out) {
  if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

}  // namespace tilewire::wire
