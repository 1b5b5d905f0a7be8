// The tensors that a call writes, and the checks on where they go.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "tilewire/server/execution/inputs.h"

namespace tilewire::server {

struct Result {
  bool is_shared() const { return shared.region != nullptr; }
  std::byte* data() const { return is_shared() ? shared.bytes.data() : buffer->data(); }

  // What errors call it, such as `output "y"`.
  std::string label;
  ResultLayout layout;

  // The front end may give a range of shared memory. Otherwise the call gets a buffer when it is
  // admitted, which a reply may keep after the call has ended.
  SharedBytes shared;
  std::shared_ptr<ReservedBuffer> buffer;
};

// Checks that each planned result fits its place, and that none overlaps another or an input.
absl::Status CheckPlaces(std::span<Result> results, absl::Span<const ResultSpec> planned,
                         std::span<const Input> inputs);

bool IsRowMajor(const ResultSpec& result);

}  // namespace tilewire::server
