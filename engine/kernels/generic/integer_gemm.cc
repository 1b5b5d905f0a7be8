// Exact products of 8-bit integers. Panels hold quads: four int8 of depth for each column.
#include <utility>

#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"
#if TW_QUADS_SATURATE
#include "tilewire/engine/kernels/generic/outliers.h"
#endif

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
  [[maybe_unused]] static constexpr int kQuads = 1;  // For outliers.h.
  static constexpr bool kCommon = true;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    AddOuterProduct(
        tile, operands, 0, [&](int64_t v) TW_INLINE_LAMBDA { return LoadQuads(operands, v); },
        [](I32 sums, I32 a, I32 b) TW_INLINE_LAMBDA { return DotQuads(sums, a, b); });
  }
};

template <int64_t kStepDepth>
void PackQuadLeft(const std::byte* in, int64_t count, uint8_t flip, std::byte* out) {
  using Bytes = Vector<uint8_t>;
  for (; count >= kVectorBytes; count -= kVectorBytes, in += kVectorBytes, out += kVectorBytes) {
    Store(out, Load<Bytes>(in) ^ flip);
  }
  if (count == 0) return;
  // The padding flips to zero.
  std::byte rest[kVectorBytes];
  Store(rest, Splat<Bytes>(flip));
  CopyFew<kVectorBytes / 2>(rest, in, count);
  StoreFirst(out, Load<Bytes>(rest) ^ flip, (count + kStepDepth - 1) / kStepDepth * kStepDepth);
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

// DotQuads twice, if all four products in each half of a lane add up within 16 bits.
TW_INLINE I32 DotTwoQuads(I32 sums, I32 a, I32 b, I32 next_a, I32 next_b) {
  using U16 = Vector<uint16_t>;
  auto products =
      As<I32>(As<U16>(DotQuadsIn16Bits(a, b)) + As<U16>(DotQuadsIn16Bits(next_a, next_b)));
  // No register is left for the ones.
  static constexpr I32 kOnes = I32{} + 0x00010001;
#ifdef TW_EMULATED
  return DotPairs(sums, products, kOnes);
#else
  asm("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "+v"(products) : "m"(kOnes));
  return sums;
#endif
}

// Adds two quads' products before it widens them, which saves a quarter of the multiplications.
struct TwoQuadFormat : BasicFormat<I32> {
  static constexpr int kRows = 4;
  static constexpr int kQuads = 2;
  static constexpr int kUnroll = kTileVectors > 2 ? 1 : 2;
  static constexpr bool kCommon = true;
  static constexpr bool kWiden = false;
  static constexpr int64_t kLeftBytes = 8;

  template <typename T>
  TW_INLINE static void Step(T& tile, const StepOperands& operands) {
    const auto b = Tile<I32, 2, T::kVectors>::From([&](int64_t quad, int64_t v) TW_INLINE_LAMBDA {
      I32 loaded = LoadQuads(operands, v, quad);
      Pin(loaded);
      return loaded;
    });
    Unroll<T::kRows>([&](int64_t row) TW_INLINE_LAMBDA {
      const auto a = ForRows<I32, Tile<I32, 2, 1>>(operands.left(row));
      Unroll<T::kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
        I32 sum = DotTwoQuads(tile.at(row, v), a.at(0, 0), b.at(0, v), a.at(1, 0), b.at(1, v));
        Pin(sum);
        tile.registers[row][v] = sum;
      });
    });
  }
};

// Large bytes and large weights are multiplied in 16 bits. The weights are split into their even
// and their odd bytes, so the left operand keeps each four values in that order too.
template <size_t... kIndex>
TW_INLINE I16 EvenThenOdd(I16 x, std::index_sequence<kIndex...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kIndex / 4 * 4 + kIndex % 2 * 2 + kIndex % 4 / 2)...);
}

// Widens whole quads. It writes at least a vector, and the last overlaps the one before.
TW_INLINE void Widen(const std::byte* in, int64_t count, std::byte* out) {
  using Bytes = Vector<uint8_t, kVectorBytes / 2>;
  const auto widen = [](Bytes bytes) TW_INLINE_LAMBDA {
    return As<I32>(EvenThenOdd(WidenBytes(bytes), std::make_index_sequence<kLanes<I16>>()));
  };
  if (count < kLanes<Bytes>) {
    const auto bytes = As<Vector<uint8_t>>(LoadFirst<I32>(in, count >> 2));
    return Store(out, widen(LanesFrom<0>(bytes, std::make_index_sequence<kLanes<Bytes>>())));
  }
  const int64_t last = count - kLanes<Bytes>;
  for (int64_t at = 0; at < last; at += kLanes<Bytes>) {
    Store(out + 2 * at, widen(Load<Bytes>(in + at)));
  }
  Store(out + 2 * last, widen(Load<Bytes>(in + last)));
}

// Replaces the rows with a copy in `room`, where its segment and offsets come first. Each stretch
// is written by copy(in, count, out), at kGrowth times its length, and may spill a vector beyond
// that.
template <int kGrowth, typename F>
TW_INLINE void ReplaceRows(LeftRows& rows, std::byte* room, F copy) {
  const LeftRows left = rows;  // No store can change a copy.
  auto* const segment = reinterpret_cast<Segment*>(room);
  auto* const offsets = reinterpret_cast<int64_t*>(segment + 1);
  std::byte* const data = room + (left.count / 8 + 2) * 64;
  *segment = {0, kGrowth * RowBytes(left)};
  // An odd number of lines spreads the rows over the cache's sets.
  const int64_t stride = (segment->end + kVectorBytes + 63) / 64 * 64 | 64;
  for (int64_t row = 0; row < left.count; ++row) offsets[row] = row * stride;
  std::byte* out = data;
  for (int64_t s = 0; s < left.segment_count; ++s) {
    const auto [begin, end] = left.segments[s];
    for (int64_t row = 0; row < left.count; ++row) {
      copy(left.data + begin + left.offsets[row], end - begin, out + row * stride);
    }
    out += kGrowth * (end - begin);
  }
  rows = {data, offsets, left.count, segment, 1, left.next, left.notes};
}

constexpr int64_t kLeastDepthForABase = 96;
// The notes have two bytes for each of a row's, of which the copy and the list leave most of one.
// That must make up for the row's errors, its offset, and the lines by which the copy is padded.
static_assert(kPanelRowBytes + 8 + 3 * 64 <= kNotesRowBytes + kLeastDepthForABase * 11 / 12);

// Takes a base from the rows, if that leaves few enough outliers for Format.
template <typename Format>
bool TakeBase(LeftRows& left, int64_t typical) {
  // A bell-shaped spread is then as unlikely to go below the base as to add up to more than 256.
  constexpr int64_t kRoomBelow = Format::kQuads == 2 ? 42 : 75;
  if (typical <= kRoomBelow) return false;
  const auto base = static_cast<uint8_t>(typical - kRoomBelow);
  if (!FindOutliers<Format>(left, base)) return false;
  auto& outliers = *reinterpret_cast<Outliers*>(left.notes);
  auto* const room =
      reinterpret_cast<std::byte*>(outliers.List(left.count) + (outliers.count + 3) / 4 * 4);
  ReplaceRows<1>(
      left, room, [base](const std::byte* in, int64_t count, std::byte* out) TW_INLINE_LAMBDA {
        for (int64_t at = 0; at < count; at += kVectorBytes) {
          Store(out + at, As<Vector<uint8_t>>(LoadFirst<I32>(in + at, (count - at) >> 2)) - base);
        }
      });
  return true;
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

MultiplyFunction PrepareQuads(LeftRows& left, int64_t columns, bool tame) {
  // One or two rows wait for the weights.
  if (left.count > 2 && FindOutliers<TwoQuadFormat>(left)) {
    return MultiplyWithOutliers<TwoQuadFormat>;
  }
  // A base costs one more row, a longer start for each tile, and two passes over the rows.
  const bool may_pay = left.count >= 8 && RowBytes(left) >= kLeastDepthForABase && columns >= 128;
  const int64_t typical = may_pay ? TypicalByte(left) : 0;
  if (TakeBase<TwoQuadFormat>(left, typical)) return MultiplyWithOutliers<TwoQuadFormat>;
  if (tame) return Multiply<QuadFormat>;
  if (FindOutliers<QuadFormat>(left) || TakeBase<QuadFormat>(left, typical)) {
    return MultiplyWithOutliers<QuadFormat>;
  }
  ReplaceRows<2>(left, left.notes, [](auto... stretch) TW_INLINE_LAMBDA { Widen(stretch...); });
  return nullptr;
}

constexpr GemmKernel kInt8Kernel = {
    .multiply = MultiplyWidened,
    .prepare = PrepareQuads,
    .pack_left = PackQuadLeft<4>,
    .left = DType::kUInt8,
    .right = DType::kInt8,
    .sums = DType::kInt32,
    .tile_rows = kTileRows,
    .tile_columns = kPanelColumns,
    .step_depth = 4,
    .left_step_bytes = 4,
    .panel_step_bytes = kPanelRowBytes,
    .expanded_step_bytes = 2 * kPanelRowBytes,
    .notes_step_bytes = 8,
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

constexpr GemmKernel kInt8Kernel = kQuadKernel<OctetFormat, 8>;

#else

constexpr GemmKernel kInt8Kernel = kQuadKernel<QuadFormat, 4>;

#endif

}  // namespace

void AddIntegerGemmKernels(Kernels& kernels) {
  kernels.gemm.int8 = kInt8Kernel;
  kernels.gemm.int16 = kInt16Kernel;
}

}  // namespace tilewire::TW_ISA
