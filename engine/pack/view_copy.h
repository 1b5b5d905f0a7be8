// Copies boxes of elements between any view and plain strided memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tilewire/engine/kernels/strided_copy.h"
#include "tilewire/engine/pack/loop_nest.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// On each axis, `size` indices from `begin`, `step` apart. All of them lie inside the view.
struct Box {
  DimSpan begin;
  DimSpan size;
  DimSpan step;  // The spacings are positive. An empty list means 1 on every axis.
};

// A view, lowered once for the fast path of its kind. Elements keep their type, which is no block
// format. Copies of up to ten nested loops allocate nothing, and several threads may make them at
// once.
//
// A box becomes a nest of loops, which is cut into parts until each either is all padding or has
// plain strides in the storage. So divisions are made for each part, not for each element.
class ViewCopier {
 public:
  ViewCopier(const TensorSpec& spec, Isa isa);

  // Copies the box from the view's `storage` to `out`, whose strides are in elements.
  void Read(const std::byte* storage, const Box& box, std::byte* out, DimSpan out_strides) const;

  // Copies the box from `in` to the view's `storage`. The view must be one that LayOut made,
  // perhaps permuted or reshaped since.
  void Write(std::byte* storage, const Box& box, const std::byte* in, DimSpan in_strides) const;

 private:
  struct Axis {
    int64_t length;
    int64_t stride;
    Interval valid;
    int64_t weight;  // The product of the lengths of the axes inside this one.
  };

  struct LoweredLayer {
    absl::InlinedVector<Axis, 6> axes;
    int64_t offset = 0;
    uint64_t fill = 0;
  };

  class Walker;

  static LoweredLayer Lower(const Layer& layer, DType dtype, bool merge_axes);

  // Copies from the positions `nest.from` to the positions `nest.to`.
  void Copy(const std::byte* from, std::byte* to, LoopNest& nest) const;

  int64_t element_size_;
  StridedCopyKernel kernel_;
  LoweredLayer top_;
  std::vector<LoweredLayer> below_;  // The lower layers, from the top down, with their axes merged.
};

}  // namespace tilewire
