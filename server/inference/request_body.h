// The body of an HTTP request, as a decoder sees it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"

namespace tilewire::server {

// It is read once, from its start.
class RequestBody {
 public:
  // Nothing if it comes in chunks.
  virtual std::optional<int64_t> size() const = 0;

  // Fills `out`, or as much of it as the body has left, and returns the number of bytes.
  virtual absl::StatusOr<int64_t> Read(std::span<std::byte> out) = 0;

 protected:
  ~RequestBody() = default;
};

}  // namespace tilewire::server
