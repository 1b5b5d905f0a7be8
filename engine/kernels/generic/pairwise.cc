// Applies the functions of pairwise_functions.h to dense arrays, and selects between two arrays.
#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/elementary.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/pairwise_functions.h"

namespace tilewire::TW_ISA {
namespace {

using enum PairwiseFunction;

struct Arrays {
  const std::byte* a;
  const std::byte* b;
  std::byte* out;
  int64_t count;

  // Each loop is a function of its own, which keeps the compile time short.
  template <typename T, typename F>
  [[gnu::noinline]] void ByVector(F f) const {
    Combine<T>(a, b, out, count, f);
  }

  template <typename T, typename F>
  void ByElement(F f) const {
    for (size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
      Store(out + at, static_cast<T>(f(Load<T>(a + at), Load<T>(b + at))));
    }
  }

  Arrays Swapped() const { return {b, a, out, count}; }
};

// `value` gives what is compared of each vector.
template <typename T, typename F>
void Compare(PairwiseFunction function, const Arrays& arrays, F value) {
  if (function == kEqual || function == kNotEqual) {
    const auto flip = static_cast<int8_t>(function == kNotEqual);
    return arrays.ByVector<T>([=](auto a, auto b) { return ToBools(value(a) == value(b)) ^ flip; });
  }
  const Arrays rising = function == kLess || function == kLessEqual ? arrays : arrays.Swapped();
  if (function == kLess || function == kGreater) {
    return rising.ByVector<T>([=](auto a, auto b) { return ToBools(value(a) < value(b)); });
  }
  rising.ByVector<T>([=](auto a, auto b) { return ToBools(value(a) <= value(b)); });
}

// Works on bytes, of which `value` gives the bits that count.
template <typename F>
void Bitwise(PairwiseFunction function, const Arrays& arrays, F value) {
  if (function == kBitwiseAnd) {
    return arrays.ByVector<int8_t>([=](auto a, auto b) { return value(a) & value(b); });
  }
  if (function == kBitwiseOr) {
    return arrays.ByVector<int8_t>([=](auto a, auto b) { return value(a) | value(b); });
  }
  arrays.ByVector<int8_t>([=](auto a, auto b) { return value(a) ^ value(b); });
}

constexpr auto kItself = [](auto x) TW_INLINE_LAMBDA { return x; };
// Any byte but 0 is true.
constexpr auto kTruth = [](Vector<int8_t> x) TW_INLINE_LAMBDA { return -(x != 0); };

// Turns a remainder with the sign of the dividend into one with the sign of the divisor.
template <typename T>
T TowardsDivisor(T remainder, T divisor) {
  if (remainder == 0) return static_cast<T>(divisor < 0 ? -0.0 : 0.0);
  return (remainder < 0) != (divisor < 0) ? static_cast<T>(remainder + divisor) : remainder;
}

template <typename T>
T IntegerPower(T base, T exponent) {
  const bool is_unit = base == 1 || (std::is_signed_v<T> && base == static_cast<T>(-1));
  if (exponent < 0 && !is_unit) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) power *= square;
  }
  return static_cast<T>(power);
}

// No instruction set divides vectors of integers. Returns false if a divisor is 0.
template <typename T>
bool DivideIntegers(PairwiseFunction function, const Arrays& arrays) {
  bool is_defined = true;
  arrays.ByElement<T>([&](T a, T b) -> T {
    is_defined = is_defined && b != 0;
    if (b == 0) return 0;
    const T quotient = Quotient(a, b);
    if (function == kTruncateDivide) return quotient;
    const auto remainder = static_cast<T>(a - static_cast<uint64_t>(quotient) * b);
    return function == kFmod ? remainder : TowardsDivisor(remainder, b);
  });
  return is_defined;
}

template <typename T>
bool IntegerFunction(PairwiseFunction function, const Arrays& arrays) {
  using V = Vector<T>;
  using U = Vector<std::make_unsigned_t<T>>;
  constexpr int kBits = 8 * sizeof(T);
  if (function == kShiftLeft) {
    arrays.ByVector<Lane<U>>([](U a, U b) { return b < kBits ? a << (b & (kBits - 1)) : U{}; });
  } else if (function == kShiftRight) {
    arrays.ByVector<T>(
        [](V a, V b) { return As<U>(b) < kBits ? a >> (b & (kBits - 1)) : a >> (kBits - 1) >> 1; });
  } else if (function == kPrelu) {
    arrays.ByVector<T>([](V a, V b) { return a < 0 ? As<V>(As<U>(a) * As<U>(b)) : a; });
  } else if (function == kPower) {
    arrays.ByElement<T>(IntegerPower<T>);
  } else {
    return DivideIntegers<T>(function, arrays);
  }
  return true;
}

template <typename T>
void FloatFunction(PairwiseFunction function, const Arrays& arrays) {
  if (function == kPower) return MapWidened<T>(Power, arrays.out, arrays.count, arrays.a, arrays.b);
  if (function == kPrelu)
    return arrays.ByVector<T>([](auto a, auto b) { return a < 0 ? a * b : a; });
  // A remainder needs no rounding, so every C library gives the same one.
  arrays.ByElement<T>([&](T a, T b) {
    const auto remainder = static_cast<T>(__builtin_fmod(a, b));
    return function == kFmod ? remainder : TowardsDivisor(remainder, b);
  });
}

template <typename T>
bool NumberFunction(PairwiseFunction function, const Arrays& arrays) {
  if (function <= kGreaterEqual) {
    Compare<T>(function, arrays, kItself);
  } else if (function <= kBitwiseXor) {
    const auto bytes = static_cast<int64_t>(arrays.count * sizeof(T));
    Bitwise(function, {arrays.a, arrays.b, arrays.out, bytes}, kItself);
  } else if (function == kMaximum) {
    arrays.ByVector<T>([](auto a, auto b) { return Larger(a, b); });
  } else if (function == kMinimum) {
    arrays.ByVector<T>([](auto a, auto b) { return Smaller(a, b); });
  } else if constexpr (std::is_integral_v<T>) {
    return IntegerFunction<T>(function, arrays);
  } else {
    FloatFunction<T>(function, arrays);
  }
  return true;
}

bool Pairwise(PairwiseFunction function, DType dtype, const std::byte* a, const std::byte* b,
              std::byte* out, int64_t count) {
  const Arrays arrays = {a, b, out, count};
  if (dtype != DType::kBool) {
    return WithElementType(dtype,
                           [&]<typename T>(T) { return NumberFunction<T>(function, arrays); });
  }
  if (function <= kGreaterEqual) {
    Compare<int8_t>(function, arrays, kTruth);
  } else {
    Bitwise(function, arrays, kTruth);
  }
  return true;
}

template <typename T>
void SelectOf(const std::byte* condition, const Arrays& arrays) {
  using V = Vector<T>;
  ForEachVector<V>(arrays.count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const V holds = Convert<V>(LoadAt<LanesLike<int8_t, V>>(condition, first, lanes));
    StoreAt(arrays.out, first, lanes,
            holds != 0 ? LoadAt<V>(arrays.a, first, lanes) : LoadAt<V>(arrays.b, first, lanes));
  });
}

void Select(int64_t element_bytes, const std::byte* condition, const std::byte* a,
            const std::byte* b, std::byte* out, int64_t count) {
  const Arrays arrays = {a, b, out, count};
  if (element_bytes == 1) return SelectOf<int8_t>(condition, arrays);
  if (element_bytes == 2) return SelectOf<int16_t>(condition, arrays);
  if (element_bytes == 4) return SelectOf<int32_t>(condition, arrays);
  SelectOf<int64_t>(condition, arrays);
}

}  // namespace

void AddPairwiseKernels(Kernels& kernels) {
  kernels.elements.pairwise = Pairwise;
  kernels.elements.select = Select;
}

}  // namespace tilewire::TW_ISA
