// Transposes, and conversions between element types.
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/transpose.h"

namespace tilewire::TW_ISA {
namespace {

// Transposes a square of one cache line each way. The side with the longer stride has more streams
// than the hardware follows, so each of its rows is asked for a little further on.
template <typename V>
TW_INLINE void TransposeSquare(const std::byte* in, int64_t in_stride, std::byte* out,
                               int64_t out_stride) {
  constexpr int64_t kSize = sizeof(Lane<V>);
  constexpr int64_t kColumns = 16 / kSize;
  constexpr int64_t kLine = 64 / kSize;
  constexpr int64_t kLead = 192;
  const std::byte* ahead = (in_stride > out_stride ? in : out) + kLead;
  const int64_t stride = Max(in_stride, out_stride);
  for (int64_t part = 0; part < 4; ++part, in += 16, out += kColumns * out_stride) {
    Unroll<kColumns>([&](int64_t) TW_INLINE_LAMBDA {
      __builtin_prefetch(ahead);
      Advance(ahead, stride);
    });
    Unroll<kLine / kLanes<V>>([&](int64_t i) TW_INLINE_LAMBDA {
      StoreTile(LoadTransposed<V>(in + i * kLanes<V> * in_stride, in_stride), out + i * sizeof(V),
                out_stride);
    });
  }
}

// The matrix must hold at least one whole block. The last block on each axis overlaps the one
// before it.
template <typename V>
void TransposeInBlocks(const std::byte* in, int64_t in_stride, std::byte* out, int64_t out_stride,
                       int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(Lane<V>);
  constexpr int64_t kColumns = 16 / kSize;
  // Whole cache lines are used on both sides before moving on, whatever sets the strides map to.
  constexpr int64_t kLine = 64 / kSize;
  for (int64_t band = 0; band < rows; band += kLine) {
    for (int64_t first = 0; first < columns; first += kLine) {
      if constexpr (std::is_same_v<V, U32>) {
        if (band + kLine <= rows && first + kLine <= columns) {
          TransposeSquare<V>(in + band * in_stride + first * kSize, in_stride,
                             out + first * out_stride + band * kSize, out_stride);
          continue;
        }
      }
      for (int64_t r = band; r < Min(band + kLine, rows); r += kLanes<V>) {
        const int64_t row = Min(r, rows - kLanes<V>);
        for (int64_t c = first; c < Min(first + kLine, columns); c += kColumns) {
          const int64_t column = Min(c, columns - kColumns);
          StoreTile(LoadTransposed<V>(in + row * in_stride + column * kSize, in_stride),
                    out + column * out_stride + row * kSize, out_stride);
        }
      }
    }
  }
}

template <typename T>
void Transpose(const std::byte* in, int64_t in_stride, std::byte* out, int64_t out_stride,
               int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  if (columns * kSize >= 16 && rows * kSize >= kVectorBytes) {
    return TransposeInBlocks<Vector<T>>(in, in_stride, out, out_stride, rows, columns);
  }
  if (columns * kSize >= 16 && rows * kSize >= 16) {
    return TransposeInBlocks<Vector<T, 16>>(in, in_stride, out, out_stride, rows, columns);
  }
  if (rows < columns) {
    for (int64_t r = 0; r < rows; ++r, in += in_stride, out += kSize) {
      for (int64_t c = 0; c < columns; ++c) Store(out + c * out_stride, Load<T>(in + c * kSize));
    }
  } else {
    for (int64_t c = 0; c < columns; ++c, in += kSize, out += out_stride) {
      for (int64_t r = 0; r < rows; ++r) Store(out + r * kSize, Load<T>(in + r * in_stride));
    }
  }
}

// Stores convert(address) for each vector's worth of input elements of `size` bytes.
template <typename F>
TW_INLINE void ConvertVectors(const std::byte* in, int64_t size, std::byte* out, int64_t count,
                              F convert) {
  using V = decltype(convert(in));
  for (; count >= kLanes<V>; count -= kLanes<V>, in += kLanes<V> * size, out += sizeof(V)) {
    Store(out, convert(in));
  }
  if (count == 0) return;
  std::byte rest[2 * kVectorBytes] = {};
  CopyFew<kVectorBytes>(rest, in, count * size);
  StoreFirst(out, convert(rest), count);
}

// `load` gives the input as F32, which holds it exactly.
template <typename F>
TW_INLINE void ConvertFloats(const std::byte* in, int64_t size, DType to, std::byte* out,
                             int64_t count, F load) {
  if (to == DType::kFloat32) return ConvertVectors(in, size, out, count, load);
  if (to == DType::kFloat16) {
    return ConvertVectors(in, size, out, count, [&](auto* p) { return ToFloat16(load(p)); });
  }
  if (to == DType::kBFloat16) {
    return ConvertVectors(in, size, out, count, [&](auto* p) { return ToBFloat16(load(p)); });
  }
  constexpr int64_t kBatch = 8 * kLanes<F32>;
  for (; count > 0; count -= kBatch, in += kBatch * size, out += kBatch * sizeof(double)) {
    float floats[kBatch];
    const int64_t batch = Min(count, kBatch);
    ConvertVectors(in, size, reinterpret_cast<std::byte*>(floats), batch, load);
    for (int64_t i = 0; i < batch; ++i) Store<double>(out + i * sizeof(double), floats[i]);
  }
}

template <typename T>
void ConvertIntegers(const std::byte* in, DType to, std::byte* out, int64_t count) {
  const auto load = [](const std::byte* p) { return LoadWidened<T>(p); };
  if (to == DType::kInt32) return ConvertVectors(in, sizeof(T), out, count, load);
  ConvertFloats(in, sizeof(T), to, out, count, [&](auto* p) { return Convert<F32>(load(p)); });
}

// Rounds to odd, which makes a second rounding to fewer bits equal to a single one.
float RoundToOdd(double x) {
  const auto nearest = static_cast<float>(x);
  if (!(nearest < x || nearest > x)) return nearest;
  const bool overshot = __builtin_fabs(nearest) > __builtin_fabs(x);
  return As<float>((As<uint32_t>(nearest) - (overshot ? 1 : 0)) | 1);
}

void ConvertDoubles(const std::byte* in, DType to, std::byte* out, int64_t count) {
  ConvertFloats(in, sizeof(double), to, out, count, [&](const std::byte* p) {
    F32 floats{};
    for (int64_t i = 0; i < kLanes<F32>; ++i) {
      const auto x = Load<double>(p + i * sizeof(double));
      floats[i] = to == DType::kFloat32 ? static_cast<float>(x) : RoundToOdd(x);
    }
    return floats;
  });
}

}  // namespace

void ConvertElements(DType from, const std::byte* in, DType to, std::byte* out, int64_t count) {
  if (from == to) {
    __builtin_memcpy(out, in, count * SizeOf(from));
    return;
  }
  switch (from) {
    case DType::kFloat32:
      return ConvertFloats(in, 4, to, out, count, [](auto* p) { return Load<F32>(p); });
    case DType::kFloat16:
      return ConvertFloats(in, 2, to, out, count, [](auto* p) { return LoadFloat16(p); });
    case DType::kBFloat16:
      return ConvertFloats(in, 2, to, out, count, [](auto* p) { return LoadBFloat16(p); });
    case DType::kFloat64:
      return ConvertDoubles(in, to, out, count);
    case DType::kInt8:
      return ConvertIntegers<int8_t>(in, to, out, count);
    case DType::kUInt8:
      return ConvertIntegers<uint8_t>(in, to, out, count);
    case DType::kInt16:
      return ConvertIntegers<int16_t>(in, to, out, count);
    case DType::kUInt16:
      return ConvertIntegers<uint16_t>(in, to, out, count);
    default:
      return ConvertVectors(in, 4, out, count, [](auto* p) { return Convert<F32>(Load<I32>(p)); });
  }
}

void TransposeElements(int64_t element_bytes, const std::byte* in, int64_t in_stride,
                       std::byte* out, int64_t out_stride, int64_t rows, int64_t columns) {
  constexpr decltype(&Transpose<uint8_t>) kBySize[] = {Transpose<uint8_t>, Transpose<uint16_t>,
                                                       Transpose<uint32_t>, Transpose<uint64_t>};
  kBySize[__builtin_ctzll(element_bytes)](in, in_stride, out, out_stride, rows, columns);
}

void AddCopyKernels(Kernels& kernels) {
  kernels.transpose = TransposeElements;
  kernels.convert = ConvertElements;
}

}  // namespace tilewire::TW_ISA
