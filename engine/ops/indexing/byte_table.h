// The gather that maps bytes to bytes through a table, as a quantized activation does.
#pragma once

#include "tilewire/engine/ops/common/definition.h"

namespace tilewire {

// Whether x has one byte for each value of 8-bit indices, so that none can be out of range.
bool IsByteTable(Specs operands);

OperatorOr PlanByteTable(Specs operands, const ResultSpec& result, const Cpu& cpu);

}  // namespace tilewire
