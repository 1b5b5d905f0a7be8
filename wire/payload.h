// Bytes that stay where they are while they pass between a tensor and the transport.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace tilewire::wire {

// A sequence of bytes in any number of pieces, which need not be aligned. Copies share the bytes.
class Payload {
 public:
  struct Piece {
    std::span<const std::byte> bytes;
    // Keeps the bytes alive. gRPC may release it on any thread, and after the call has ended.
    std::shared_ptr<const void> owner;
  };

  Payload() = default;
  Payload(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
    Append(Piece{bytes, std::move(owner)});
  }
  explicit Payload(std::string bytes);

  int64_t size() const { return size_; }
  std::span<const Piece> pieces() const { return {pieces_.data(), pieces_.size()}; }

  void Append(Piece piece);
  void Append(const Payload& other);

  // `out` has room for size() bytes.
  void CopyTo(std::byte* out) const;

 private:
  absl::InlinedVector<Piece, 2> pieces_;
  int64_t size_ = 0;
};

// The bytes of a message's tensors, indexed by StreamedData.id.
using Payloads = std::vector<Payload>;

}  // namespace tilewire::wire
