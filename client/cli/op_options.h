// Turns the options on the command line into the client's.
#pragma once

#include "absl/status/statusor.h"
#include "tilewire/cli/arguments.h"
#include "tilewire/client/client.h"

namespace tilewire::cli {

absl::StatusOr<ClientOptions> ToClientOptions(const ConnectionArguments& connection);

// The zero points, the output stages and the math. It opens the stages' operands.
absl::StatusOr<ProductOptions> ToProductOptions(const Client& client, const Arguments& arguments);

absl::StatusOr<Convolution> ToConvolution(const ConvArguments& conv);
absl::StatusOr<Quantization> ToQuantization(const QuantizationArguments& quantization);

}  // namespace tilewire::cli
