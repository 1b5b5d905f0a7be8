// Turns an operand on the command line into a view.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/cli/arguments.h"
#include "tilewire/client/client.h"

namespace tilewire::cli {

absl::StatusOr<TensorView> OpenOperand(const Client& client, const OperandArguments& operand);

// Casts to a float type, or to an integer type that holds every value, or floats to a block format.
// Also reads uint8 [N, bytes in a row] as blocks, and uint16 as the bits of bfloat16.
absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype);

// A handle may be written with its @ or without, and by its first 8 digits or more.
absl::StatusOr<std::string> WholeHandle(const Client& client, const std::string& text);

// A server of release 0.1 lists none.
absl::StatusOr<std::vector<ProgramInfo>> ProgramsIfListed(const Client& client,
                                                          const CallOptions& call);

}  // namespace tilewire::cli
