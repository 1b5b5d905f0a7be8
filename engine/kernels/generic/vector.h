// The vector operations that are the same on every instruction set, on top of that set's simd.h.
#pragma once

#include <utility>

#include TW_SIMD_HEADER

namespace tilewire::TW_ISA {

// Min and Max take vectors or scalars. A NaN in `x` comes through.
template <typename V>
TW_INLINE V Min(V x, V bound) {
  return bound < x ? bound : x;
}
template <typename V>
TW_INLINE V Max(V x, V bound) {
  return bound > x ? bound : x;
}

// Larger and Smaller let a NaN on either side through, and put +0 above -0.
template <typename V>
TW_INLINE V Larger(V a, V b) {
  if constexpr (std::is_integral_v<Lane<V>>) {
    return Max(a, b);
  } else {
    // The two maxima differ only for NaN and for zeros. A mask of all ones is a NaN.
    using Mask = decltype(a < b);
    const Mask unordered = ~((a <= b) | (a > b));
    return As<V>((As<Mask>(Max(a, b)) & As<Mask>(Max(b, a))) | unordered);
  }
}

template <typename V>
TW_INLINE V Smaller(V a, V b) {
  if constexpr (std::is_integral_v<Lane<V>>) {
    return Min(a, b);
  } else {
    return -Larger(-a, -b);
  }
}

template <size_t kFirst, typename V, size_t... kIndex>
TW_INLINE auto LanesFrom(V x, std::index_sequence<kIndex...> /*count*/) {
  return __builtin_shufflevector(x, x, (kFirst + kIndex)...);
}

// Returns the vector 0, 1, 2 and so on.
template <typename V>
TW_INLINE V LaneNumbers() {
  return []<size_t... kIndex>(std::index_sequence<kIndex...>)
             TW_INLINE_LAMBDA { return V{kIndex...}; }(std::make_index_sequence<kLanes<V>>());
}

// Combines the upper half of the lanes into the lower with f, until one is left. f must take
// vectors of any width, and scalars.
template <typename V, typename F>
TW_INLINE Lane<V> FoldLanes(V x, F f) {
  if constexpr (kLanes<V> == 2) {
    return f(x[0], x[1]);
  } else {
    constexpr auto kHalf = std::make_index_sequence<kLanes<V> / 2>();
    return FoldLanes(f(LanesFrom<0>(x, kHalf), LanesFrom<kLanes<V> / 2>(x, kHalf)), f);
  }
}

// Integer arithmetic that wraps.
TW_INLINE I32 WrappingAdd(I32 a, I32 b) { return As<I32>(As<U32>(a) + As<U32>(b)); }
TW_INLINE I32 WrappingSubtract(I32 a, I32 b) { return As<I32>(As<U32>(a) - As<U32>(b)); }
TW_INLINE I32 WrappingMultiply(I32 a, I32 b) { return As<I32>(As<U32>(a) * As<U32>(b)); }

// Keeps the compiler from splitting a running pointer into several, or working out its last value.
// Either costs registers, and the loops around a tile have none to spare.
template <typename T>
TW_INLINE void Advance(T*& pointer, int64_t count) {
  pointer += count;
  asm("" : "+r"(pointer));
}

#ifndef TW_NARROW_FOUR
// Returns the low bytes of the lanes. An instruction set may define a faster version.
TW_INLINE NarrowPairs NarrowFour(I32 a, I32 b, I32 c, I32 d) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) TW_INLINE_LAMBDA {
    return NarrowPairs{__builtin_shufflevector(Narrow<uint8_t>(a), Narrow<uint8_t>(b), kIndex...),
                       __builtin_shufflevector(Narrow<uint8_t>(c), Narrow<uint8_t>(d), kIndex...)};
  }(std::make_index_sequence<kVectorBytes / 2>());
}
#endif

// Copies fewer than 2 * kPiece bytes, without a loop or a function call.
template <int kPiece>
TW_INLINE void CopyFew(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes >= kPiece) {
    __builtin_memcpy(to, from, kPiece);
    // The mask changes nothing, but shows the compiler that this stays in bounds.
    const int64_t rest = bytes & (kPiece - 1);
    __builtin_memcpy(to + rest, from + rest, kPiece);
  } else if constexpr (kPiece > 1) {
    CopyFew<kPiece / 2>(to, from, bytes);
  }
}

// Whether one instruction loads or stores the first lanes of a V.
template <typename V>
inline constexpr bool kMasksAreCheap =
#if defined(TW_MASKED_BYTES)
    true;
#elif defined(TW_MASKED_WORDS)
    sizeof(V) == kVectorBytes && sizeof(Lane<V>) >= 4;
#else
    false;
#endif

#ifndef TW_MASKED_BYTES
// Without masks, part of a vector passes through memory.
template <typename V>
TW_INLINE V LoadMasked(const void* from, int64_t bytes) {
#ifdef TW_MASKED_WORDS
  if constexpr (kMasksAreCheap<V>) return As<V>(LoadWords(from, bytes));
#endif
  std::byte lanes[sizeof(V)] = {};
  CopyFew<sizeof(V) / 2>(lanes, static_cast<const std::byte*>(from), bytes);
  return Load<V>(lanes);
}

template <typename V>
TW_INLINE void StoreMasked(void* to, V value, int64_t bytes) {
#ifdef TW_MASKED_WORDS
  if constexpr (kMasksAreCheap<V>) return StoreWords(to, As<I32>(value), bytes);
#endif
  std::byte lanes[sizeof(V)];
  Store(lanes, value);
  CopyFew<sizeof(V) / 2>(static_cast<std::byte*>(to), lanes, bytes);
}
#endif

// Loads the first `count` lanes, from none to all, and zeroes the rest. Reads nothing beyond them.
template <typename V>
TW_INLINE V LoadFirst(const void* from, int64_t count) {
  return count >= kLanes<V> ? Load<V>(from) : LoadMasked<V>(from, count * sizeof(Lane<V>));
}

template <typename V>
TW_INLINE void StoreFirst(void* to, V value, int64_t count) {
  if (count >= kLanes<V>) return Store(to, value);
  StoreMasked(to, value, count * sizeof(Lane<V>));
}

TW_INLINE F32 LoadFloat16(const void* from) { return FromFloat16(Load<Halves>(from)); }
TW_INLINE F32 LoadBFloat16(const void* from) {
  return As<F32>(As<U32>(LoadWidened<uint16_t>(from)) << 16);
}

// Loads floats or narrow integers as floats.
template <typename Element>
TW_INLINE F32 LoadAsFloats(const void* from) {
  if constexpr (std::is_same_v<Element, float>) {
    return Load<F32>(from);
  } else {
    return Convert<F32>(LoadWidened<Element>(from));
  }
}

// Rounds to nearest even. NaN stays NaN.
TW_INLINE Halves ToBFloat16(F32 x) {
  const U32 bits = As<U32>(x);
  const U32 rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return Narrow<uint16_t>(As<I32>((bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : rounded));
}

}  // namespace tilewire::TW_ISA
