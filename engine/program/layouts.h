// Chooses how the tensors between steps lie in memory.
#pragma once

#include "absl/types/span.h"
#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// Convolutions write channels last, which is how they read fastest too. Ops that keep their
// operand's axes also keep its order, so that a network changes order at most once.
ResultLayout PreferredLayout(const Call& call);

// False if a reader's reshape cannot be folded into the view's strides.
bool SuitsReaders(const View& view, absl::Span<const Use* const> readers);

// Whether `op` can write the output `use` in `layout` itself, which saves a copy.
bool CanWriteOutput(const Op& op, const Use& use, const ResultLayout& layout);

}  // namespace tilewire
