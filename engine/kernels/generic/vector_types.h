// The vector types, as wide as the including simd.h says in TW_VECTOR_BYTES.
//
// They are GCC's vector extensions, so operators, comparisons and `?:` work lane by lane.
// Everything in engine/kernels/generic lives in the namespace of the instruction set being
// compiled, so no code built for one set can be linked in place of another's. For the same reason,
// kernels call no inline function from outside that namespace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#define TW_INLINE [[gnu::always_inline]] inline
// Forces a lambda inline. Otherwise a call would force the registers that it takes by reference
// into memory.
#define TW_INLINE_LAMBDA __attribute__((always_inline))

namespace tilewire::TW_ISA {

inline constexpr int kVectorBytes = TW_VECTOR_BYTES;

template <typename T, int kBytes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef T Type __attribute__((vector_size(kBytes)));
};

template <typename T, int kBytes = kVectorBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

using F32 = Vector<float>;
using F64 = Vector<double>;
using I16 = Vector<int16_t>;
using I32 = Vector<int32_t>;
using U32 = Vector<uint32_t>;
using I64 = Vector<int64_t>;

// A byte for each lane of four I32, in order.
struct NarrowPairs {
  Vector<uint8_t, kVectorBytes / 2> first;
  Vector<uint8_t, kVectorBytes / 2> second;
};

template <typename V>
using Lane = std::remove_cvref_t<decltype(V{}[0])>;

template <typename V>
inline constexpr int64_t kLanes = sizeof(V) / sizeof(Lane<V>);

// Returns the same bits as another type.
template <typename To, typename From>
TW_INLINE To As(From value) {
  return __builtin_bit_cast(To, value);
}

// Returns the same values as another type. Floats round toward zero.
template <typename To, typename From>
TW_INLINE To Convert(From value) {
  return __builtin_convertvector(value, To);
}

template <typename V>
TW_INLINE V Splat(Lane<V> value) {
  return value - V{};
}

// Loads and stores, of vectors or scalars, need no alignment.
template <typename V>
TW_INLINE V Load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}

template <typename V>
TW_INLINE void Store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof(V));
}

}  // namespace tilewire::TW_ISA
