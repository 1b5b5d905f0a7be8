// Reads the equation of an einsum.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace tilewire {

// One character for each axis. The axes of an ellipsis get characters below the letters.
struct Equation {
  std::vector<std::string> operands;
  std::string result;
};

// `ranks` has an entry for each operand.
absl::StatusOr<Equation> ParseEquation(std::string_view text, absl::Span<const int> ranks);

}  // namespace tilewire
