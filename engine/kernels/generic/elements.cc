// Element-wise arithmetic, quantization, dequantization and tables of bytes.
#include <type_traits>

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/tile.h"
#include "tilewire/engine/tensor/blocks.h"

namespace tilewire::TW_ISA {
namespace {

// T is a float, or unsigned so that it wraps.
template <typename T>
void AddOrMultiply(BinaryOperator op, const std::byte* a, const std::byte* b, std::byte* out,
                   int64_t count) {
  switch (op) {
    case BinaryOperator::kAdd:
      return Combine<T>(a, b, out, count, [](auto x, auto y) { return x + y; });
    case BinaryOperator::kSubtract:
      return Combine<T>(a, b, out, count, [](auto x, auto y) { return x - y; });
    default:
      return Combine<T>(a, b, out, count, [](auto x, auto y) { return x * y; });
  }
}

// No instruction set divides vectors of integers.
template <typename T>
void DivideIntegers(const std::byte* a, const std::byte* b, std::byte* out, int64_t count) {
  for (size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
    const T divisor = Load<T>(b + at);
    Store(out + at, divisor == 0 ? T{0} : Quotient(Load<T>(a + at), divisor));
  }
}

void Binary(BinaryOperator op, DType dtype, const std::byte* a, const std::byte* b, std::byte* out,
            int64_t count) {
  WithElementType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      if (op == BinaryOperator::kDivide) return DivideIntegers<T>(a, b, out, count);
      AddOrMultiply<std::make_unsigned_t<T>>(op, a, b, out, count);
    } else {
      if (op != BinaryOperator::kDivide) return AddOrMultiply<T>(op, a, b, out, count);
      Combine<T>(a, b, out, count, [](auto x, auto y) { return x / y; });
    }
  });
}

// Calls f(first, lanes, scales, zero points) for each vector.
template <typename F>
TW_INLINE void ForEachScaled(ElementScales given, int64_t count, F f) {
  if (given.per_element) {
    return ForEachVector<F32>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
      f(first, lanes, LoadAt<F32>(given.scales, first, lanes),
        LoadAt<I32>(given.zero_points, first, lanes));
    });
  }
  const F32 scale = Splat<F32>(Load<float>(given.scales));
  const I32 zero_point = Splat<I32>(Load<int32_t>(given.zero_points));
  ForEachVector<F32>(count, [&](int64_t first, int64_t lanes)
                                TW_INLINE_LAMBDA { f(first, lanes, scale, zero_point); });
}

template <typename T>
void QuantizeTo(const float* in, const ElementScales& scales, std::byte* out, int64_t count) {
  constexpr int kLow = std::is_signed_v<T> ? -(1 << (8 * sizeof(T) - 1)) : 0;
  constexpr int kHigh = kLow + (1 << 8 * sizeof(T)) - 1;
  ForEachScaled(scales, count,
                [&](int64_t first, int64_t lanes, F32 scale, I32 zero_point) TW_INLINE_LAMBDA {
                  const F32 quotient = LoadAt<F32>(in, first, lanes) / scale;
                  const F32 low = float{kLow} - Convert<F32>(zero_point);
                  const F32 high = float{kHigh} - Convert<F32>(zero_point);
                  const F32 bounded = Min(Max(quotient, low), high);
                  const I32 level = RoundToInt(bounded >= low ? bounded : F32{});
                  StoreAt(out, first, lanes, Narrow<T>(WrappingAdd(level, zero_point)));
                });
}

void Quantize(const float* in, const ElementScales& scales, DType to, std::byte* out,
              int64_t count) {
  if (to == DType::kInt8) return QuantizeTo<int8_t>(in, scales, out, count);
  if (to == DType::kUInt8) return QuantizeTo<uint8_t>(in, scales, out, count);
  if (to == DType::kUInt16) return QuantizeTo<uint16_t>(in, scales, out, count);
  QuantizeTo<int16_t>(in, scales, out, count);
}

// The elements less their zero points, rounded once.
template <typename T>
TW_INLINE F32 LoadCentered(const std::byte* in, int64_t first, int64_t lanes, I32 zero_point) {
  if constexpr (std::is_same_v<T, int32_t>) {
    // The difference may need 33 bits.
    const I32 x = LoadAt<I32>(in, first, lanes);
    const U32 difference = As<U32>(x) - As<U32>(zero_point);
    const F32 distance = Convert<F32>(x < zero_point ? -difference : difference);
    return x < zero_point ? -distance : distance;
  } else {
    if (lanes == kLanes<I32>)
      return Convert<F32>(LoadWidened<T>(in + first * sizeof(T)) - zero_point);
    const auto rest = LoadAt<Vector<T>>(in, first, lanes);
    return Convert<F32>(LoadWidened<T>(&rest) - zero_point);
  }
}

template <typename T>
void DequantizeFrom(const std::byte* in, const ElementScales& scales, float* out, int64_t count) {
  ForEachScaled(scales, count,
                [&](int64_t first, int64_t lanes, F32 scale, I32 zero_point) TW_INLINE_LAMBDA {
                  StoreAt(out, first, lanes, LoadCentered<T>(in, first, lanes, zero_point) * scale);
                });
}

void Dequantize(DType from, const std::byte* in, const ElementScales& scales, float* out,
                int64_t count) {
  if (from == DType::kInt8) return DequantizeFrom<int8_t>(in, scales, out, count);
  if (from == DType::kUInt8) return DequantizeFrom<uint8_t>(in, scales, out, count);
  if (from == DType::kInt16) return DequantizeFrom<int16_t>(in, scales, out, count);
  if (from == DType::kUInt16) return DequantizeFrom<uint16_t>(in, scales, out, count);
  DequantizeFrom<int32_t>(in, scales, out, count);
}

#ifdef TW_PICKS_BYTES
// An instruction picks among 16 entries. Each 16 are kept as their XOR with the 16 before, so
// XORing the picks from all that begin at or below an index gives its own. The sign chooses the
// half.
TW_INLINE int64_t LookUpVectors(const std::byte* table, const std::byte* in, std::byte* out,
                                int64_t count) {
  using Bytes = Vector<int8_t>;
  const auto changes = Tile<I32, 2, 8>::From([&](int64_t half, int64_t i) TW_INLINE_LAMBDA {
    const std::byte* const entries = table + 128 * half + 16 * i;
    return LoadSections(entries, 0) ^ (i == 0 ? I32{} : LoadSections(entries - 16, 0));
  });
  int64_t done = 0;
  for (; done + kVectorBytes <= count; done += kVectorBytes) {
    const auto bytes = Load<Bytes>(in + done);
    Bytes indices = bytes & 127;
    I32 low{};
    I32 high{};
    Unroll<8>([&](int64_t i) TW_INLINE_LAMBDA {
      low ^= PickBytes(changes.at(0, i), As<I32>(indices));
      high ^= PickBytes(changes.at(1, i), As<I32>(indices));
      indices -= 16;
      Pin(indices);
    });
    Store(out + done, bytes < 0 ? As<Bytes>(high) : As<Bytes>(low));
  }
  return done;
}
#endif

void LookUp(const std::byte* table, const std::byte* in, std::byte* out, int64_t count) {
  int64_t i = 0;
#ifdef TW_PICKS_BYTES
  i = LookUpVectors(table, in, out, count);
#endif
#pragma GCC unroll 8
  for (; i < count; ++i) out[i] = table[static_cast<uint8_t>(in[i])];
}

void DequantizeBlockRow(DType format, const std::byte* in, float* out, int64_t count) {
  if (format > DType::kQ4_0) return DequantizeBlocks(format, in, count, out);
  constexpr int64_t kHalf = kBlockValues / 2;
  for (; count > 0; count -= kBlockValues, out += kBlockValues) {
    const F32 scale = FromFloat16(Splat<Halves>(Load<uint16_t>(in)));
    in += sizeof(uint16_t);
    if (format == DType::kQ8_0) {
      for (int64_t i = 0; i < kBlockValues; i += kLanes<F32>, in += kLanes<F32>) {
        Store(out + i, Convert<F32>(LoadWidened<int8_t>(in)) * scale);
      }
      continue;
    }
    for (int64_t i = 0; i < kHalf; i += kLanes<F32>, in += kLanes<F32>) {
      const I32 pairs = LoadWidened<uint8_t>(in);
      Store(out + i, Convert<F32>((pairs & 15) - 8) * scale);
      Store(out + i + kHalf, Convert<F32>((pairs >> 4) - 8) * scale);
    }
  }
}

}  // namespace

void AddElementKernels(Kernels& kernels) {
  kernels.elements = {.binary = Binary,
                      .quantize = Quantize,
                      .dequantize = Dequantize,
                      .look_up = LookUp,
                      .dequantize_blocks = DequantizeBlockRow};
}

}  // namespace tilewire::TW_ISA
