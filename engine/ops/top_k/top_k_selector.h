// Keeps the best k of a row's elements as they stream past.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/kernels/reduce_kernels.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/tensor/dtype.h"

namespace tilewire {

// Ties go to the lower index and NaN comes last, so the outcome does not depend on how a row is cut
// up or in which order its parts arrive. Each row's state lies in the caller's memory, aligned to 8
// bytes, and one selector serves any number of rows and threads.
class TopKSelector {
 public:
  // `dtype` is a float or an integer type, and k is positive.
  TopKSelector(DType dtype, int64_t k, bool smallest, Isa isa);

  // The size of one row's state, which is a multiple of 8.
  int64_t state_bytes() const;

  void Reset(std::byte* state) const;

  // Offers `count` adjacent elements, whose indices start at `first_index`.
  void Offer(std::byte* state, const void* values, int64_t count, int64_t first_index) const;

  // Offers what `other` has kept of another part of the same row.
  void Merge(std::byte* state, const std::byte* other) const;

  // Writes k adjacent values and k adjacent indices, the best first. At least k must have been
  // offered, and the state must be reset before it is used again.
  void Finish(std::byte* state, void* values, int64_t* indices) const;

  // Does the work of Finish in parts: removes the `count` worst elements that are still kept, and
  // writes them, the best first.
  void TakeWorst(std::byte* state, int64_t count, void* values, int64_t* indices) const;

 private:
  DType dtype_;
  int64_t k_;
  bool smallest_;
  const ReduceKernels* kernels_;
};

}  // namespace tilewire
