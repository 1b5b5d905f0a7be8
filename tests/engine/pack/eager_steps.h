// View steps carried out at once on arrays, in code that the engine does not share.
#pragma once

#include "tilewire/engine/tensor/view.h"
#include "tilewire/tests/support/array.h"
#include "tilewire/tests/support/random.h"

namespace tilewire::test {

struct Stepped {
  ViewStep step;
  Array array;
};

// A valid step of any sort, and the array that it leads to. Padding holds 0, 1 or 2.
Stepped TakeRandomStep(Random& random, const Array& array);

}  // namespace tilewire::test
