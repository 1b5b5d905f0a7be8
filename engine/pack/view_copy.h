// Copies boxes of elements between any view and plain strided memory.
#pragma once

#include <cstddef>

#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// On each axis, `size` indices from `begin`, `step` apart. All of them lie inside the view.
struct Box {
  DimSpan begin;
  DimSpan size;
  DimSpan step;  // Positive; empty for 1 on every axis.
};

// A view, lowered once for the fast path of its kind. Elements keep their type, which is no block
// format. Copies allocate nothing, and several threads may make them at once.
class ViewCopier {
 public:
  ViewCopier(const TensorSpec& spec, Isa isa);

  // Copies the box from the view's `storage` to `out`, whose strides are in elements.
  void Read(const std::byte* storage, const Box& box, std::byte* out, DimSpan out_strides) const;

  // The other way, for a view that LayOut made, perhaps permuted or reshaped since.
  void Write(std::byte* storage, const Box& box, const std::byte* in, DimSpan in_strides) const;
};

}  // namespace tilewire
