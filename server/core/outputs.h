// The tensors that a call writes: where they go, and how the reply describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tilewire/server/core/inputs.h"

namespace tilewire::server {

// What the caller asks of one output of a graph.
struct Target {
  // What errors call it, such as "matmul: result".
  std::string label;
  const v1::ResultOptions* options = nullptr;
};

// Sets the tensor's dtype and layout.
void DescribeResult(const ResultSpec& spec, const ResultLayout& layout, v1::Tensor& tensor);

// Appends each element of a result's storage to `numbers`.
template <typename Number>
void ReadNumbers(const ResultSpec& spec, const std::byte* storage,
                 google::protobuf::RepeatedField<Number>& numbers) {
  const DType dtype = spec.tensor.dtype;
  numbers.Reserve(static_cast<int>(spec.bytes / SizeOf(dtype)));
  for (int64_t offset = 0; offset < spec.bytes; offset += SizeOf(dtype)) {
    numbers.Add(static_cast<Number>(ToDouble(DecodeScalar(storage + offset, dtype))));
  }
}

class Outputs {
 public:
  Outputs(Call& call, Exchange& exchange) : call_(call), exchange_(exchange) {}

  // Before planning, which needs the layouts.
  absl::Status ReadLayouts(std::span<const Target> targets);
  const std::vector<ResultLayout>& layouts() const { return layouts_; }

  // Checks that the planned results can be delivered. `as_values` answers with plain numbers.
  absl::Status Bind(std::span<const ResultSpec> results, const Inputs& inputs, bool as_values);

  // What Allocate and Deliver take from the reservation.
  int64_t BytesToReserve() const;
  absl::Status Allocate(Reservation& memory);

  absl::Span<std::byte* const> storage() const { return storage_; }
  bool is_row_major() const;
  // Whether Deliver only refers to the elements, so that it can come before they are written.
  bool is_sent_as_bytes(size_t index) const;

  void Deliver(size_t index, v1::Tensor& tensor) const;

 private:
  struct Output {
    const Target* target = nullptr;
    const ResultSpec* spec = nullptr;
    SharedBytes shared;
    bool as_values = false;
    std::shared_ptr<Block> block;
  };

  absl::Status BindOne(Output& output, const ResultLayout& layout);
  absl::Status CheckNoOverlap(const Inputs& inputs) const;

  Call& call_;
  Exchange& exchange_;
  std::vector<ResultLayout> layouts_;
  std::vector<Output> outputs_;
  std::vector<std::byte*> storage_;
};

}  // namespace tilewire::server
