// Draws operands of a given type and shape, stored and viewed in every way that the wire allows.
#pragma once

#include <string>

#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/tests/fuzz/choices.h"
#include "tilewire/v1/tensor.pb.h"

namespace tilewire::fuzz {

struct Value {
  DType dtype = DType::kFloat32;
  Dims shape;
  std::string name;              // In a program. Without one, the value is a constant.
  int64_t most_stored = 20'000;  // Elements.
};

// A value too large to send becomes a broadcast or a padding of a small one.
v1::Tensor DrawTensor(Choices& choices, const Value& value);

// Row-major and without steps, unless it is too large to send.
v1::Tensor DrawDenseTensor(Choices& choices, const Value& value);

// Lengthens axes of the value until it has about so many elements, and has it stored in full.
void Enlarge(Choices& choices, int64_t elements, Value& value);

v1::Tiling DrawTiling(Choices& choices);
v1::ResultOptions DrawResultOptions(Choices& choices, DimSpan shape);

DType DrawFloatType(Choices& choices);
DType DrawByteType(Choices& choices);
// Any but the block formats.
DType DrawPlainType(Choices& choices);

}  // namespace tilewire::fuzz
