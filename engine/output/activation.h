// The activation functions and their names.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilewire {

enum class Activation : uint8_t {
  kRelu,
  kRelu6,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kGelu,
  kGeluTanh,
  kSilu,
  kHardSwish,
};

// Returns the activation's name: "relu", "leaky_relu" and so on.
const char* Name(Activation activation);
std::optional<Activation> ParseActivation(std::string_view name);

}  // namespace tilewire
