// The names of activations and roundings, as users spell them.
#include <algorithm>
#include <array>
#include <cstddef>

#include "tilewire/engine/output/activation.h"
#include "tilewire/engine/output/stage.h"

namespace tilewire {
namespace {

constexpr std::array kActivations = {"relu", "relu6",     "leaky_relu", "sigmoid",   "tanh",
                                     "gelu", "gelu_tanh", "silu",       "hard_swish"};
constexpr std::array kRoundings = {"float", "double", "single"};

template <typename Enum, size_t kCount>
std::optional<Enum> Find(const std::array<const char*, kCount>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

const char* Name(Activation activation) { return kActivations[static_cast<size_t>(activation)]; }
const char* Name(Rounding rounding) { return kRoundings[static_cast<size_t>(rounding)]; }

std::optional<Activation> ParseActivation(std::string_view name) {
  return Find<Activation>(kActivations, name);
}

std::optional<Rounding> ParseRounding(std::string_view name) {
  return Find<Rounding>(kRoundings, name);
}

}  // namespace tilewire
