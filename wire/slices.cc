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

// The buffer holds the last reference to each slice, and is destroyed last. Under memory pressure,
// gRPC 1.51 crashes if a grpc::Slice frees received bytes, for want of an execution context.
struct Received {
  grpc::ByteBuffer buffer;
  std::vector<grpc::Slice> slices;
};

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
  const auto received = std::make_shared<Received>(Received{buffer, {}});
  if (!buffer.Dump(&received->slices).ok()) return Invalid("the message is missing or unreadable");
  Payload payload;
  for (const grpc::Slice& slice : received->slices) {
    payload.Append(Payload::Piece{std::as_bytes(std::span(slice.begin(), slice.size())), received});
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
