// Logarithms, powers, and the circular and hyperbolic functions, for F64. Floats are widened to use
// them, which leaves their results all but correctly rounded.
//
// They use only correctly rounded operations in a fixed order, so every instruction set gives the
// same bits. Zeros, infinities and arguments outside the domain give what C's functions give.
#pragma once

#include "tilewire/engine/kernels/generic/arrays.h"

namespace tilewire::TW_ISA {

F64 Expm1(F64 x);
F64 Log(F64 x);
F64 Log1p(F64 x);
F64 Softplus(F64 x);
F64 Power(F64 x, F64 y);

F64 Sin(F64 x);
F64 Cos(F64 x);
F64 Tan(F64 x);
F64 Asin(F64 x);
F64 Acos(F64 x);
F64 Atan(F64 x);

F64 Sinh(F64 x);
F64 Cosh(F64 x);
F64 Asinh(F64 x);
F64 Acosh(F64 x);
F64 Atanh(F64 x);

// Writes function(arrays...) for arrays of T, which is float or double.
template <typename T, typename F, typename... Arrays>
TW_INLINE void MapWidened(F function, std::byte* out, int64_t count, Arrays... arrays) {
  using Stored = LanesLike<T, F64>;
  ForEachVector<F64>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const F64 result = function(Convert<F64>(LoadAt<Stored>(arrays, first, lanes))...);
    StoreAt(out, first, lanes, Convert<Stored>(result));
  });
}

}  // namespace tilewire::TW_ISA
