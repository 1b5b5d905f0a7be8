// The tensors that a call reads: where their elements lie, and how they become resident.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/server/execution/resources.h"

namespace tilewire::server {

// A range of a caller's shared memory.
struct SharedBytes {
  // Checks that the range can hold `needed` bytes of `dtype`, and shortens it to them.
  absl::Status Fit(DType dtype, int64_t needed);

  std::shared_ptr<const SharedRegion> region;
  std::span<std::byte> bytes;
};

struct Input {
  // Arranges for the elements, seen as `stored_spec`, to become resident when they are received.
  absl::Status PlanKeeping(const TensorSpec& stored_spec, const Resources& resources);

  // Replaces elements in shared memory by a copy, which the caller can no longer change.
  bool MakePrivate(MemoryBudget& budget);

  // What errors call it, such as "matmul: a".
  std::string label;
  TensorSpec spec;

  // The elements lie in one of the next three, or else in the front end's request.
  std::span<const std::byte> bytes;
  std::shared_ptr<Resident> resident;
  std::shared_ptr<const SharedRegion> region;
  ReservedBuffer buffer;

  // If this is set, the front end writes so many bytes to `buffer` once the call is admitted.
  std::optional<int64_t> incoming_bytes;

  // PlanKeeping sets the first two. No copy is planned for elements that arrive row-major.
  std::optional<TensorSpec> kept;
  std::unique_ptr<const Operator> to_row_major;
  absl::Status store_status;
  // Whether the call goes on to compute with what it keeps.
  bool is_operand = true;
};

// What ReceiveInputs takes from its reservation.
int64_t BytesToReceive(std::span<const Input> inputs);

// Gives each incoming input its buffer, has `fill` write them all, and then stores the inputs that
// are to be kept.
absl::Status ReceiveInputs(std::span<Input> inputs, absl::FunctionRef<absl::Status()> fill,
                           Reservation& memory, Call& call);

// The size of the tensor's elements, laid out row-major.
inline int64_t DenseBytes(const TensorSpec& spec) { return BytesOf(spec.dtype, spec.view.size()); }

}  // namespace tilewire::server
