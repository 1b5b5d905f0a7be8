// The layouts that ops prefer for their results. Every op reads and writes any strides, so these
// change the speed and nothing else.
#pragma once

#include "absl/types/span.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// Puts axis 1 innermost, unless the axes are named with the channels last already.
ResultLayout ChannelsInnermost(int rank, bool channels_last);

// The dense layout whose axes are in the same order as the tensor's. Ops that keep their operand's
// axes prefer it, so that a network changes order at most once.
ResultLayout OrderedLike(const TensorSpec& spec);

template <typename Options>
ResultLayout LikeFirstOperand(const Options& /*options*/, absl::Span<const TensorSpec> operands) {
  return OrderedLike(operands[0]);
}

// Whether strides alone locate the elements of a result in this layout.
inline bool IsStrided(const ResultLayout& layout) {
  return !std::holds_alternative<Tiling>(layout);
}

const TensorSpec& Largest(absl::Span<const TensorSpec> operands);

template <typename Options>
ResultLayout LikeLargestOperand(const Options& /*options*/, absl::Span<const TensorSpec> operands) {
  return OrderedLike(Largest(operands));
}

}  // namespace tilewire
