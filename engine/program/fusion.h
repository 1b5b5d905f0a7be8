// The ways in which an op can become one step with the op that makes its operand.
#pragma once

#include <vector>

#include "tilewire/engine/program/schedule.h"

namespace tilewire {

// An op that alone reads another's result.
struct Reader {
  const BoundOp& bound;
  int operand;
  // The view steps through which it reads.
  absl::Span<const ViewStep> steps;
  DimSpan result_shape;
  int needed_results;
};

// Lists the fused ops that would give the reader's first result bit for bit, the best first. They
// are not checked: planning one shows whether it can run.
std::vector<BoundOp> Fusions(const BoundOp& producer, const Reader& reader);

}  // namespace tilewire
