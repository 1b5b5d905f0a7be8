// Rewrites a step and its reader as one op that gives the same bits.
#pragma once

#include <vector>

#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// Returns the ops that could take the place of both producer and reader, the best first. The
// reader's `operand` is the producer's result, and only the first `needed_results` of the reader's
// own results are read.
std::vector<BoundOp> Fusions(const BoundOp& producer, const BoundOp& reader, int operand,
                             int needed_results);

}  // namespace tilewire
