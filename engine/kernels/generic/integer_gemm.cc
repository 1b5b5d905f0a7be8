// Exact products of 8-bit integers. Panels hold quads: four int8 of depth for each column.
#include <utility>

#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {
namespace {

#ifdef TW_UNSIGNED_QUADS
constexpr DType kQuadLeft = DType::kUInt8;
#else
constexpr DType kQuadLeft = DType::kInt8;
#endif

TW_INLINE I32 LoadQuads(const StepOperands& operands, int64_t vector, int64_t row = 0) {
  return Load<I32>(operands.right(vector, kVectorBytes) + row * kPanelRowBytes);
}

struct QuadFormat : BasicFormat<I32> {
  // The saturating sequence needs one more register, for a constant.
  static constexpr int kRows =
      TW_QUADS_SATURATE != 0 && kVectorBytes == 32 ? kTileRows - 1 : kTileRows;
  static constexpr bool kCommon = true;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0, [&](int64_t v) TW_INLINE_LAMBDA { return LoadQuads(operands, v); },
        [](I32 sums, I32 a, I32 b) TW_INLINE_LAMBDA { return DotQuads(sums, a, b); });
  }
};

// Stores convert(bytes) for each Bytes of a row, and for the rest, padded with what flips to zero.
template <int64_t kStepDepth, typename Bytes, typename F>
TW_INLINE void PackBytes(const std::byte* in, int64_t count, uint8_t flip, std::byte* out,
                         F convert) {
  using Packed = decltype(convert(Bytes{}));
  for (; count >= kLanes<Bytes>;
       count -= kLanes<Bytes>, in += sizeof(Bytes), out += sizeof(Packed)) {
    Store(out, convert(Load<Bytes>(in) ^ flip));
  }
  if (count == 0) return;
  std::byte rest[sizeof(Bytes)];
  Store(rest, Splat<Bytes>(flip));
  CopyFew<sizeof(Bytes) / 2>(rest, in, count);
  StoreFirst(out, convert(Load<Bytes>(rest) ^ flip),
             (count + kStepDepth - 1) / kStepDepth * kStepDepth);
}

template <int64_t kStepDepth>
void PackQuadLeft(const std::byte* in, int64_t count, uint8_t flip, std::byte* out) {
  PackBytes<kStepDepth, Vector<uint8_t>>(in, count, flip, out, [](auto bytes) { return bytes; });
}

template <typename Format, int64_t kStepDepth>
constexpr GemmKernel kQuadKernel = {
    .multiply = Multiply<Format>,
    .pack_left = PackQuadLeft<kStepDepth>,
    .left = kQuadLeft,
    .right = DType::kInt8,
    .sums = DType::kInt32,
    .tile_rows = Format::kRows,
    .tile_columns = kPanelColumns,
    .step_depth = kStepDepth,
    .left_step_bytes = kStepDepth,
    .panel_step_bytes = kStepDepth * kPanelColumns,
};

#ifdef TW_DOTS_PAIRS
constexpr auto kDotPairs = [](I32 sums, I32 a, I32 b)
                               TW_INLINE_LAMBDA { return DotPairs(sums, a, b); };

// Both operands are int16, and a panel holds two steps of depth for each column.
struct PairFormat : BasicFormat<I32> {
  // Where quads saturate, this also reads their panels once those are expanded.
  static constexpr bool kCommon = TW_QUADS_SATURATE;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0, [&](int64_t v) TW_INLINE_LAMBDA { return LoadQuads(operands, v); },
        kDotPairs);
  }
};

constexpr GemmKernel kInt16Kernel = {
    .multiply = Multiply<PairFormat>,
    .left = DType::kInt16,
    .right = DType::kInt16,
    .sums = DType::kInt32,
    .tile_rows = kTileRows,
    .tile_columns = kPanelColumns,
    .step_depth = 2,
    .left_step_bytes = 4,
    .panel_step_bytes = kPanelRowBytes,
};
#else
constexpr GemmKernel kInt16Kernel = {};
#endif

#if TW_QUADS_SATURATE

// Where quads saturate, exact sums take both operands in 16 bits. Shifts split a quad most cheaply
// into its even and its odd bytes, so the left operand keeps each four values in that order too.
TW_INLINE I32 EvenBytes(I32 quads) {
  return As<I32>(As<I16>(As<Vector<uint16_t>>(quads) << 8) >> 8);
}
TW_INLINE I32 OddBytes(I32 quads) { return As<I32>(As<I16>(quads) >> 8); }

template <size_t... kIndex>
TW_INLINE I16 EvenThenOdd(I16 x, std::index_sequence<kIndex...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kIndex / 4 * 4 + kIndex % 2 * 2 + kIndex % 4 / 2)...);
}

void PackWidenedLeft(const std::byte* in, int64_t count, uint8_t flip, std::byte* out) {
  PackBytes<4, Vector<uint8_t, kVectorBytes / 2>>(in, count, flip, out, [](auto bytes) {
    return EvenThenOdd(WidenBytes(bytes), std::make_index_sequence<kLanes<I16>>());
  });
}

// Splits quads as it goes, which is the better way while memory sets the pace.
struct SplittingFormat : BasicFormat<I32> {
  static constexpr int kRows = 4;
  static constexpr int kUnroll = 1;
  static constexpr int64_t kLeftBytes = 8;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0,
        [&](int64_t v) TW_INLINE_LAMBDA { return EvenBytes(LoadQuads(operands, v)); }, kDotPairs);
    AddOuterProduct(
        tile, operands, 4,
        [&](int64_t v) TW_INLINE_LAMBDA { return OddBytes(LoadQuads(operands, v)); }, kDotPairs);
  }
};

void MultiplyWidened(const GemmBlock& block) {
  if (block.left.count <= SplittingFormat::kRows) return Multiply<SplittingFormat>(block);
  const int64_t steps = RowBytes(block.left) / SplittingFormat::kLeftBytes;
  MultiplyExpanded<PairFormat>(block, [&](const std::byte* panel, std::byte* out) {
    for (int64_t step = 0; step < steps; ++step) {
      const auto quads = LoadTile<Tile<I32, 1, kTileVectors>>(panel + step * kPanelRowBytes, 0);
      StoreTile(Map([](I32 x) { return EvenBytes(x); }, quads), out + 2 * step * kPanelRowBytes, 0);
      StoreTile(Map([](I32 x) { return OddBytes(x); }, quads),
                out + (2 * step + 1) * kPanelRowBytes, 0);
    }
  });
}

constexpr GemmKernel kSmallInt8Kernel = kQuadKernel<QuadFormat, 4>;
constexpr GemmKernel kInt8Kernel = {
    .multiply = MultiplyWidened,
    .pack_left = PackWidenedLeft,
    .left = DType::kInt16,
    .right = DType::kInt8,
    .sums = DType::kInt32,
    .tile_rows = kTileRows,
    .tile_columns = kPanelColumns,
    .step_depth = 4,
    .left_step_bytes = 8,
    .panel_step_bytes = kPanelRowBytes,
    .expanded_step_bytes = 2 * kPanelRowBytes,
};

#elif defined(TW_I8MM)

// Takes two quads in each depth step, and two rows at a time. While summing, the two registers of a
// pair of rows hold 2 x 2 blocks: one for a vector's first two columns, and one for its last two.
struct OctetFormat : BasicFormat<I32> {
  static constexpr bool kCommon = true;
  static constexpr int64_t kLeftBytes = 8;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    Unroll<T::kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
      const I32 first = LoadQuads(operands, v, 0);
      const I32 second = LoadQuads(operands, v, 1);
      Unroll<T::kRows / 2>([&](int64_t pair) TW_INLINE_LAMBDA {
        const I32 a = As<I32>(I64{Load<int64_t>(operands.left(2 * pair)),
                                  Load<int64_t>(operands.left(2 * pair + 1))});
        I32& low = tile.registers[2 * pair][v];
        I32& high = tile.registers[2 * pair + 1][v];
        low = DotOctets(low, a, __builtin_shufflevector(first, second, 0, 4, 1, 5));
        high = DotOctets(high, a, __builtin_shufflevector(first, second, 2, 6, 3, 7));
      });
      if constexpr (T::kRows % 2 == 1) {
        const std::byte* a = operands.left(T::kRows - 1);
        I32& sums = tile.registers[T::kRows - 1][v];
        sums = DotQuads(sums, Splat<I32>(Load<int32_t>(a)), first);
        sums = DotQuads(sums, Splat<I32>(Load<int32_t>(a + 4)), second);
      }
    });
  }

  template <typename T>
  TW_INLINE static void ToRowMajor(T& tile) {
    tile = T::From([&](int64_t row, int64_t v) TW_INLINE_LAMBDA {
      if (row == T::kRows / 2 * 2) return tile.at(row, v);
      const I32 low = tile.at(row / 2 * 2, v);
      const I32 high = tile.at(row / 2 * 2 + 1, v);
      return row % 2 == 0 ? __builtin_shufflevector(low, high, 0, 1, 4, 5)
                          : __builtin_shufflevector(low, high, 2, 3, 6, 7);
    });
  }
};

constexpr GemmKernel kSmallInt8Kernel = {};
constexpr GemmKernel kInt8Kernel = kQuadKernel<OctetFormat, 8>;

#else

constexpr GemmKernel kSmallInt8Kernel = {};
constexpr GemmKernel kInt8Kernel = kQuadKernel<QuadFormat, 4>;

#endif

}  // namespace

void AddIntegerGemmKernels(Kernels& kernels) {
  kernels.gemm.int8 = kInt8Kernel;
  kernels.gemm.small_int8 = kSmallInt8Kernel;
  kernels.gemm.int16 = kInt16Kernel;
}

}  // namespace tilewire::TW_ISA
