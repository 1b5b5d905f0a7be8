// The data of an operand, which a run is given where planning was given its TensorSpec.
#pragma once

#include <cstddef>

#include "tilewire/engine/runtime/original.h"
#include "tilewire/engine/runtime/pack_cache.h"

namespace tilewire {

struct Operand {
  // The start of the storage, aligned to the element size.
  const std::byte* data = nullptr;
  // The cache of a resident tensor's packed forms. Without it, they are made anew in each run.
  PackCache* packed = nullptr;
  // If set, the storage may be empty until this is told to keep it. Plan::Run sees to that.
  Original* original = nullptr;
};

}  // namespace tilewire
