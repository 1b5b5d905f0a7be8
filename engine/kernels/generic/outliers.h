// Exact sums from the instruction that saturates, for rows whose bytes are nearly all small.
//
// That instruction adds products in 16 bits. No int8 weights can overflow those if the bytes of the
// row that meet in one sum add up to no more than 256, and after a ReLU they seldom add up to more.
// The depth steps where they do are outliers: what the instruction gets wrong for each is worked
// out beforehand, and the tiles' sums start from that.
//
// Bytes that stand for signed numbers cluster around their zero point instead, and are small once a
// base is taken from them. The sums then also start from the base times each column's weights, and
// a step with a byte below the base is an outlier too.
#pragma once

#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/multiply.h"

namespace tilewire::TW_ISA {

// The start of LeftRows::notes. A panel's row of errors for each row follows, and then the list.
struct alignas(64) Outliers {
  struct Entry {
    int32_t row;
    int32_t step;
    const std::byte* bytes;  // As they were given, with the base.
  };

  // With more than one in this many steps, a slower instruction is the faster way.
  static constexpr int64_t kStepsToOne = 48;

  TW_INLINE std::byte* Errors() { return reinterpret_cast<std::byte*>(this + 1); }
  TW_INLINE Entry* List(int64_t rows) {
    return reinterpret_cast<Entry*>(Errors() + rows * kPanelRowBytes);
  }

  int64_t count;
  uint8_t base;
};
static_assert(kPanelRowBytes <= kNotesRowBytes);

// Shifts split a quad most cheaply into its even and its odd bytes.
TW_INLINE I32 EvenBytes(I32 quads) {
  return As<I32>(As<I16>(As<Vector<uint16_t>>(quads) << 8) >> 8);
}
TW_INLINE I32 OddBytes(I32 quads) { return As<I32>(As<I16>(quads) >> 8); }

// Returns a bit for each lane that begins an outlier, in steps of kQuads. Only the first `count`
// bytes are the row's.
template <int kQuads>
TW_INLINE uint32_t OutliersIn(I32 quads, int64_t count, uint8_t base) {
  I32 is_low{};
  if (base != 0) {
    using Bytes = Vector<uint8_t>;
    auto bytes = As<Bytes>(quads);
    if (count < kVectorBytes) {
      bytes = LaneNumbers<Bytes>() < static_cast<uint8_t>(count) ? bytes : Splat<Bytes>(base);
    }
    is_low = As<I32>(bytes < base);
    quads = As<I32>(bytes - base);
  }
  I16 totals = DotQuadsIn16Bits(quads, Splat<I32>(0x01010101));
  if constexpr (kQuads == 2) totals += As<I16>(As<Vector<uint64_t>>(totals) >> 32);
  const uint32_t large = SignBits(As<I32>(totals > 256) != 0);
  const uint32_t low = base == 0 ? 0 : SignBits(is_low != 0);
  return kQuads == 2 ? (large | low | low >> 1) & 0x5555 : large | low;
}

// The mean of a few stretches of the rows.
inline int64_t TypicalByte(const LeftRows& left) {
  constexpr int64_t kSamples = 8;
  I32 totals{};
  int64_t count = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const auto [begin, end] = left.segments[i * left.segment_count / kSamples];
    const int64_t at = begin + (end - begin) / kVectorBytes * i / kSamples * kVectorBytes;
    const std::byte* const row = left.data + left.offsets[i * left.count / kSamples];
    totals = DotQuads(totals, LoadFirst<I32>(row + at, (end - at) >> 2), Splat<I32>(0x01010101));
    count += Min<int64_t>(end - at, kVectorBytes);
  }
  return count == 0 ? 0 : FoldLanes(totals, [](auto a, auto b) { return a + b; }) / count;
}

// Lists the outliers for a Format whose steps are kQuads long, unless they are too many.
template <typename Format>
TW_INLINE bool FindOutliers(const LeftRows& given, uint8_t base = 0) {
  const LeftRows left = given;  // No store can change a copy.
  constexpr int64_t kStepBytes = Format::kLeftBytes;
  for (int64_t s = 0; s < left.segment_count; ++s) {
    if ((left.segments[s].end - left.segments[s].begin) % kStepBytes != 0) return false;
  }
  auto& outliers = *reinterpret_cast<Outliers*>(left.notes);
  Outliers::Entry* const list = outliers.List(left.count);
  const int64_t steps = RowBytes(left) / kStepBytes;
  int64_t count = 0;
  for (int64_t row = 0; row < left.count; ++row) {
    // Allowing for those of the rows so far, and of some more, turns large bytes down early.
    const int64_t most = Min(row + left.count / 4 + 1, left.count) * steps / Outliers::kStepsToOne;
    const std::byte* const bytes = left.data + left.offsets[row];
    int64_t done = 0;
    for (int64_t s = 0; s < left.segment_count; ++s) {
      const auto [begin, end] = left.segments[s];
      for (int64_t at = begin; at < end; at += kVectorBytes) {
        const I32 quads = LoadFirst<I32>(bytes + at, (end - at) >> 2);
        for (uint32_t lanes = OutliersIn<Format::kQuads>(quads, end - at, base); lanes != 0;
             lanes &= lanes - 1) {
          if (count == most) return false;
          const int64_t first = at + int64_t{__builtin_ctz(lanes)} * 4;
          list[count++] = {static_cast<int32_t>(row),
                           static_cast<int32_t>((done + first - begin) / kStepBytes),
                           bytes + first};
        }
      }
      done += end - begin;
    }
  }
  outliers = {count, base};
  if (count > 0) __builtin_memset(outliers.Errors(), 0, left.count * kPanelRowBytes);
  return true;
}

using SumRow = Tile<I32, 1, kTileVectors>;

// Adds to a row of `sums` what Format leaves out of one step.
template <typename Format>
TW_INLINE void AddError(const std::byte* bytes, uint8_t base, const std::byte* weights,
                        std::byte* sums) {
  const auto taken = Load<Vector<uint8_t, Format::kLeftBytes>>(bytes) - base;
  constexpr int64_t kOffset = 0;
  SumRow saturated{};
  Format::Step(saturated,
               {reinterpret_cast<const std::byte*>(&taken), &kOffset, weights, 0, nullptr});
  const SumRow total = SumRow::From([&](int64_t, int64_t v) TW_INLINE_LAMBDA {
    I32 sum = WrappingSubtract(Load<I32>(sums + v * kVectorBytes), saturated.at(0, v));
    Unroll<Format::kQuads>([&](int64_t quad) TW_INLINE_LAMBDA {
      const auto a = As<Vector<uint16_t>>(Splat<I32>(Load<int32_t>(bytes + 4 * quad)));
      const I32 b = Load<I32>(weights + quad * kPanelRowBytes + v * kVectorBytes);
      sum = DotPairs(sum, As<I32>((a & 0xff) - uint16_t{base}), EvenBytes(b));
      sum = DotPairs(sum, As<I32>((a >> 8) - uint16_t{base}), OddBytes(b));
    });
    return sum;
  });
  StoreTile(total, sums, 0);
}

// Writes to each row of a panel's `sums` what the base adds, on top of any earlier sums.
inline void StartFromBase(const GemmBlock& block, uint8_t base, const std::byte* weights,
                          std::byte* sums) {
  SumRow totals{};
  for (int64_t left = RowBytes(block.left); left > 0; left -= 4, weights += kPanelRowBytes) {
    totals = Map([](I32 total, I32 b) { return DotQuads(total, Splat<I32>(0x01010101), b); },
                 totals, LoadTile<SumRow>(weights, 0));
  }
  totals = Map([&](I32 total) { return total * int32_t{base}; }, totals);
  const bool adds = block.earlier != nullptr;
  for (int64_t left = block.left.count; left > 0; --left, sums += kPanelRowBytes) {
    StoreTile(adds ? Map([](I32 a, I32 b) { return WrappingAdd(a, b); }, totals,
                         LoadTile<SumRow>(sums, 0))
                   : totals,
              sums, 0);
  }
}

template <typename Format>
void MultiplyWithOutliers(const GemmBlock& given) {
  GemmBlock block = given;
  block.right.step_stride *= Format::kQuads;
  auto& outliers = *reinterpret_cast<Outliers*>(block.left.notes);
  const uint8_t base = outliers.base;
  if (outliers.count == 0 && base == 0) return Multiply<Format>(block);
  const Outliers::Entry* const first = outliers.List(block.left.count);
  const Outliers::Entry* const last = first + outliers.count;

  // Where the block has an array of sums, the errors go straight into that.
  const bool has_sums = given.earlier != nullptr || given.output == nullptr;
  std::byte* const errors = has_sums ? block.sums : outliers.Errors();
  block.earlier = errors;
  if (!has_sums) block.sums_stride = 0;
  ForEachPanel<Format>(block, 0, [&](int64_t panel, int64_t columns, Lookahead lookahead) {
    const std::byte* const weights = block.right.data + panel * block.right.panel_stride;
    std::byte* const sums = errors + panel * block.sums_stride;
    if (base != 0) {
      StartFromBase(given, base, weights, sums);
    } else if (has_sums && given.earlier == nullptr) {
      __builtin_memset(sums, 0, block.left.count * kPanelRowBytes);
    }
    for (const auto* outlier = first; outlier != last; ++outlier) {
      AddError<Format>(outlier->bytes, base, weights + outlier->step * block.right.step_stride,
                       sums + outlier->row * kPanelRowBytes);
    }
    MultiplyPanel<Format>(block, panel, columns, lookahead);
    for (const auto* outlier = first; !has_sums && outlier != last; ++outlier) {
      StoreTile(SumRow{}, sums + outlier->row * kPanelRowBytes, 0);
    }
  });
}

}  // namespace tilewire::TW_ISA
