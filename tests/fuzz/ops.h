// Draws ops whose operands and options fit together, most of the time.
#pragma once

#include <vector>

#include "tilewire/tests/fuzz/tensors.h"
#include "tilewire/v1/program.pb.h"

namespace tilewire::fuzz {

// With `any`, also those ops that have no method of their own.
v1::Node::OpCase DrawOpKind(Choices& choices, bool any);

// A first operand that suits the op.
Value DrawOperand(Choices& choices, v1::Node::OpCase kind);

// The op on `x`. Its further operands are constants or, where they fit, `others`.
v1::Node DrawOp(Choices& choices, v1::Node::OpCase kind, const Value& x,
                const std::vector<Value>& others = {});

}  // namespace tilewire::fuzz
