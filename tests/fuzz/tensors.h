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
  std::string name;  // In a program. Without one, the value is a constant.
};

// A value too large to send becomes a broadcast or a padding of a small one.
v1::Tensor DrawTensor(Choices& choices, const Value& value);

v1::Tiling DrawTiling(Choices& choices);
v1::ResultOptions DrawResultOptions(Choices& choices, DimSpan shape);

DType DrawFloatType(Choices& choices);
DType DrawByteType(Choices& choices);
// Any but the block formats.
DType DrawPlainType(Choices& choices);

}  // namespace tilewire::fuzz
