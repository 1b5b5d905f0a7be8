// Applies the functions of unary_functions.h to dense arrays.
#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"
#include "tilewire/engine/kernels/generic/tile.h"
#include "tilewire/engine/kernels/unary_functions.h"

namespace tilewire::TW_ISA {
namespace {

// A tile of several vectors keeps the processor busy while each waits on its own polynomial.
template <typename V, V (*kFunction)(V)>
void MapArray(const std::byte* x, std::byte* out, int64_t count) {
  using Strip = Tile<V, 1, 2>;
  const auto apply = [](V value) TW_INLINE_LAMBDA { return kFunction(value); };
  for (int64_t first = 0; first < count; first += Strip::kColumns) {
    const int64_t offset = first * sizeof(Lane<V>);
    StoreTile(Map(apply, LoadTile<Strip>(x + offset, 0, count - first)), out + offset, 0,
              count - first);
  }
}

template <typename V>
void UnaryOf(UnaryFunction function, const std::byte* x, std::byte* out, int64_t count) {
  switch (function) {
    case UnaryFunction::kAbs:
      return MapArray<V, Abs<V>>(x, out, count);
    case UnaryFunction::kExp:
      return MapArray<V, Exp<V>>(x, out, count);
  }
}

void Unary(UnaryFunction function, DType dtype, const std::byte* x, std::byte* out, int64_t count) {
  if (dtype == DType::kFloat64) return UnaryOf<F64>(function, x, out, count);
  UnaryOf<F32>(function, x, out, count);
}

}  // namespace

void AddUnaryKernels(Kernels& kernels) { kernels.elements.unary = Unary; }

}  // namespace tilewire::TW_ISA
