// Wraps pieces as gRPC slices and slices as pieces.
#include "tilewire/wire/slices.h"

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <algorithm>
#include <vector>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/codec.h"

namespace tilewire::wire {
namespace {

using Piece = Payload::Piece;
using Owner = std::shared_ptr<const void>;

bool IsWorthLending(const Piece& piece) { return std::ssize(piece.bytes) >= kMinPayloadBytes; }

grpc::Slice Lend(const Piece& piece) {
  // gRPC never writes to a slice that it is sending.
  return {const_cast<std::byte*>(piece.bytes.data()), piece.bytes.size(),
          [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(piece.owner)};
}

grpc::Slice Join(std::span<const Piece> pieces) {
  size_t size = 0;
  for (const Piece& piece : pieces) size += piece.bytes.size();
  grpc_slice slice = grpc_slice_malloc(size);
  auto* out = reinterpret_cast<std::byte*>(GRPC_SLICE_START_PTR(slice));
  for (const Piece& piece : pieces) out = CopyBytes(piece.bytes, out);
  return {slice, grpc::Slice::STEAL_REF};
}

}  // namespace

absl::StatusOr<Payload> FromByteBuffer(const grpc::ByteBuffer& buffer) {
  const auto slices = std::make_shared<std::vector<grpc::Slice>>();
  if (!buffer.Dump(slices.get()).ok()) return Invalid("the message is missing or unreadable");
  Payload payload;
  for (const grpc::Slice& slice : *slices) {
    payload.Append(Payload::Piece{std::as_bytes(std::span(slice.begin(), slice.size())), slices});
  }
  return payload;
}

grpc::ByteBuffer ToByteBuffer(const Payload& payload) {
  absl::InlinedVector<grpc::Slice, 8> slices;
  const std::span<const Piece> pieces = payload.pieces();
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    const auto large = std::find_if(piece, pieces.end(), IsWorthLending);
    if (large == piece) {
      slices.push_back(Lend(*piece++));
    } else {
      slices.push_back(Join({piece, large}));
      piece = large;
    }
  }
  return {slices.data(), slices.size()};
}

}  // namespace tilewire::wire
