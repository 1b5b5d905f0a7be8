// Turns an operand on the command line into a view.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tilewire/cli/arguments.h"
#include "tilewire/client/client.h"

namespace tilewire::cli {

absl::StatusOr<TensorView> OpenOperand(const Client& client, const OperandArguments& operand);

// Casts to a float type, or to an integer type that holds every value, or floats to a block format.
// Also reads uint8 [N, bytes in a row] as blocks, and uint16 as the bits of bfloat16.
absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype);

// A handle may be written with its @ or without.
std::string BareHandle(const std::string& text);

}  // namespace tilewire::cli
