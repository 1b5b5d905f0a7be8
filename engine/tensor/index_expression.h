// Prints a view as C.
#pragma once

#include <string>

#include "tilewire/engine/tensor/view.h"

namespace tilewire {

// C statements, one a line, that read the index from the variables i0, i1, ... and define:
//
//   int64_t index   the element's position in the storage, if it is valid;
//   int valid       0 if the element is padding;
//   double fill     the padding's value, if it is not valid.
//
// Each layer above the lowest adds one temporary, p1, p2, ..., for its position in the layer below.
std::string IndexExpression(const View& view);

}  // namespace tilewire
