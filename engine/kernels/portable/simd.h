// The portable instruction set: plain C++ on each lane. It defines what every other simd.h must do.
#pragma once

#define TW_VECTOR_BYTES 16
#include "tilewire/engine/kernels/generic/vector_types.h"
#include "tilewire/engine/tensor/float16.h"

namespace tilewire::TW_ISA {

// The register tile of the products.
inline constexpr int kTileRows = 2;
inline constexpr int kTileVectors = 4;

template <typename V, typename F>
TW_INLINE V EachLane(F lane) {
  V result{};
  for (int i = 0; i < kLanes<V>; ++i) result[i] = lane(i);
  return result;
}

// a * b + c, rounded once.
inline F32 Fma(F32 a, F32 b, F32 c) {
  return EachLane<F32>([&](int i) { return __builtin_fmaf(a[i], b[i], c[i]); });
}
inline F64 Fma(F64 a, F64 b, F64 c) {
  return EachLane<F64>([&](int i) { return __builtin_fma(a[i], b[i], c[i]); });
}

// Rounds values that int32 can hold to nearest even.
inline I32 RoundToInt(F32 x) {
  return EachLane<I32>([&](int i) { return static_cast<int32_t>(__builtin_rintf(x[i])); });
}

// The full products of the even lanes.
TW_INLINE I64 MultiplyEven(I32 a, I32 b) { return I64{int64_t{a[0]} * b[0], int64_t{a[2]} * b[2]}; }

// Loads a narrow integer into each lane.
template <typename T>
TW_INLINE I32 LoadWidened(const void* from) {
  return Convert<I32>(Load<Vector<T, 4 * sizeof(T)>>(from));
}

// The low bytes of each lane, side by side.
template <typename T>
TW_INLINE auto Narrow(I32 x) {
  return Convert<Vector<T, 4 * sizeof(T)>>(x);
}

using Halves = Vector<uint16_t, kVectorBytes / 2>;

inline F32 FromFloat16(Halves x) {
  return EachLane<F32>([&](int i) { return Float16ToFloat(x[i]); });
}
inline Halves ToFloat16(F32 x) {
  return EachLane<Halves>([&](int i) { return tilewire::ToFloat16(x[i]); });
}

// Fills each 16 bytes of a vector from an address of its own, `stride` bytes after the last. A set
// with TW_PICKS_BYTES can also pick among the bytes of each section, as avx2/simd.h describes.
TW_INLINE I32 LoadSections(const std::byte* from, int64_t /*stride*/) { return Load<I32>(from); }

// Keeps the compiler from moving an accumulator out of its register, or reordering its additions.
template <typename V>
TW_INLINE void Pin(V& /*accumulator*/) {}

// Computes Fma with the result in the register of `sum`.
template <typename V>
TW_INLINE V AddProduct(V sum, V a, V b) {
  return Fma(a, b, sum);
}

// DotQuads adds to each lane of `sums` the products of its four int8 in `a` and in `b`. With
// TW_UNSIGNED_QUADS, `a` holds uint8 and the set also has CopySign. TW_QUADS_SATURATE says that the
// sum is exact only while each two neighbouring products fit 16 bits together; such a set also has
// DotQuadsIn16Bits, and TW_DOTS_PAIRS, which gives DotPairs and WidenBytes.
#define TW_QUADS_SATURATE 0

TW_INLINE I32 DotQuads(I32 sums, I32 a, I32 b) {
  using U16 = Vector<uint16_t>;
  const auto low = [](I32 x) { return As<I16>(As<U16>(x) << 8) >> 8; };
  const auto high = [](I32 x) { return As<I16>(x) >> 8; };
  const auto fold = [](I16 x) { return (As<I32>(As<U32>(x) << 16) >> 16) + (As<I32>(x) >> 16); };
  return sums + fold(low(a) * low(b)) + fold(high(a) * high(b));
}

}  // namespace tilewire::TW_ISA
