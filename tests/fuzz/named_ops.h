// Draws the ops that are sent by name, from their fields, and the formulas that they may hold.
#pragma once

#include <string>

#include "tilewire/tests/fuzz/tensors.h"
#include "tilewire/v1/ops.pb.h"

namespace tilewire::fuzz {

// Draws any op of the engine's list that has no message of its own. `first` is the tensor of `x`.
v1::NamedOp DrawNamedOp(Choices& choices, const Value& x, const v1::Tensor& first);

// The formula comes to `value`, unless the choices are wild.
std::string DrawFormula(Choices& choices, int64_t value);

}  // namespace tilewire::fuzz
