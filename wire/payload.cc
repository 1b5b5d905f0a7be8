// Builds and reads payloads.
#include "tilewire/wire/payload.h"

#include <utility>

#include "tilewire/wire/bytes.h"

namespace tilewire::wire {

Payload::Payload(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  Append(Piece{std::as_bytes(std::span(*owner)), owner});
}

void Payload::Append(Piece piece) {
  if (piece.bytes.empty()) return;
  size_ += std::ssize(piece.bytes);
  pieces_.push_back(std::move(piece));
}

void Payload::Append(const Payload& other) {
  for (const Piece& piece : other.pieces_) Append(piece);
}

void Payload::CopyTo(std::byte* out) const {
  for (const Piece& piece : pieces_) out = CopyBytes(piece.bytes, out);
}

}  // namespace tilewire::wire
