// The float32 product of rows that are largely zeros, as they are after a ReLU.
//
// Zero times a finite weight adds nothing to a sum, so leaving it out changes no bit. Rows have
// their zeros in different places, so a tile is one or two rows and many columns, and each
// multiplication loads its own weights. To keep those in the first-level cache, the depth is cut
// into strips, and all rows pass one strip before the next.
#include "tilewire/engine/kernels/generic/block_panel.h"
#include "tilewire/engine/kernels/generic/output.h"

namespace tilewire::TW_ISA {

#ifdef TW_SIGN_BITS
namespace {

// A row has a mask for each strip, with a bit for each element that is not zero.
using Mask = uint64_t;
constexpr int64_t kStripSteps = 64;
constexpr int64_t kMostStrips = 16;
constexpr int64_t kStepBytes = sizeof(float);

// A strip of this many columns takes half of a first-level cache.
constexpr int64_t kMostColumns = 64;
constexpr int kMostVectors = kMostColumns / kLanes<F32>;
constexpr int64_t kMostPanels = kMostColumns / kPanelColumns;
constexpr int64_t kChainsStride = kMostColumns * kStepBytes;

// The start of LeftRows::notes. The masks follow, as [strip][row], and then each row's chains.
struct alignas(64) Strips {
  int64_t count;
  Segment strips[kMostStrips];

  TW_INLINE Mask* Masks(int64_t strip, int64_t rows) {
    return reinterpret_cast<Mask*>(this + 1) + strip * rows;
  }
  TW_INLINE std::byte* Chains(int64_t rows) {
    return reinterpret_cast<std::byte*>(Masks(kMostStrips, rows));
  }
};
static_assert(sizeof(Strips) <= kNotesRowBytes &&
              kMostStrips * sizeof(Mask) + kChainsStride <= kNotesRowBytes);

// GCC's builtin takes two more instructions, which the innermost loop cannot spare.
TW_INLINE int64_t LowestBit(Mask mask) {
  asm("rep bsf %0, %0" : "+r"(mask) : : "cc");
  return static_cast<int64_t>(mask);
}

// Returns false if the segments are too short or too many.
bool CutIntoStrips(const LeftRows& left, Strips& cut) {
  cut.count = 0;
  for (int64_t s = 0; s < left.segment_count; ++s) {
    for (auto [begin, end] = left.segments[s]; begin != end;) {
      if (end - begin < kVectorBytes || cut.count == kMostStrips) return false;
      const int64_t steps = (end - begin) / kStepBytes;
      const int64_t length = steps / ((steps + kStripSteps - 1) / kStripSteps) * kStepBytes;
      cut.strips[cut.count++] = {begin, begin + length};
      begin += length;
    }
  }
  return true;
}

TW_INLINE Mask MaskOf(const std::byte* row, Segment strip) {
  const auto nonzeros = [&](int64_t at)
                            TW_INLINE_LAMBDA { return Mask{SignBits(Load<F32>(row + at) != 0)}; };
  Mask mask = 0;
  if (strip.end - strip.begin == kStripSteps * kStepBytes) {
    Unroll<kStripSteps / kLanes<F32>>([&](int64_t v) TW_INLINE_LAMBDA {
      mask |= nonzeros(strip.begin + v * kVectorBytes) << (v * kLanes<F32>);
    });
    return mask;
  }
  // The first vector overlaps the second, and sets the same bits again.
  int64_t at = strip.end;
  for (; at - strip.begin > kVectorBytes; at -= kVectorBytes) {
    mask = mask << kLanes<F32> | nonzeros(at - kVectorBytes);
  }
  return mask << (at - strip.begin) / kStepBytes | nonzeros(strip.begin);
}

// Estimates from a sample of the rows, so that dense rows cost next to nothing to turn down.
bool IsSparseEnough(const LeftRows& left, const Strips& cut, int64_t columns) {
  // These costs are in depth steps of the dense kernel. A tile's vectors share the cost of starting
  // a strip, which is mostly a branch that cannot be predicted, and all vectors that of its mask.
  constexpr float kCostOfANonzero = 1.17F;
  constexpr float kCostOfStarting = 72;
  constexpr float kCostOfMasking = 32;
  // A prime, so that the sample does not follow one edge of an image.
  constexpr int64_t kRowsToASample = 17;
  const auto vectors = static_cast<float>((columns + kLanes<F32> - 1) / kLanes<F32>);
  const float cost_of_a_strip =
      kCostOfStarting / Min(vectors, float{kMostVectors}) + kCostOfMasking / vectors;
  float saving = 0;
  for (int64_t row = Min(left.count, kRowsToASample) / 2; row < left.count; row += kRowsToASample) {
    for (int64_t s = 0; s < cut.count; ++s) {
      const Segment strip = cut.strips[s];
      const int nonzeros = __builtin_popcountll(MaskOf(left.data + left.offsets[row], strip));
      saving += static_cast<float>((strip.end - strip.begin) / kStepBytes) -
                kCostOfANonzero * static_cast<float>(nonzeros) - cost_of_a_strip;
    }
  }
  return saving > 0;
}

// One strip of some columns.
struct StripTask {
  const GemmBlock& block;
  Segment strip;
  const Mask* masks;
  std::byte* chains;
  int64_t panel;
  int64_t columns;
  const std::byte* weights;
  const std::byte* next_weights;  // If not null, the strip to prefetch.
  bool first;
  bool last;
};

// Takes a row's chains again with its zeros. Only the sign of a sum of 0 can differ.
[[gnu::cold]] void SumDensely(const StripTask& task, int64_t row, std::byte* out) {
  const LeftRows& left = task.block.left;
  const Panels& right = task.block.right;
  for (int64_t v = 0; v * kLanes<F32> < task.columns; ++v) {
    const std::byte* weights = right.data + (task.panel + v / kTileVectors) * right.panel_stride +
                               v % kTileVectors * kVectorBytes;
    F32 sum{};
    for (int64_t s = 0; s < left.segment_count; ++s) {
      for (auto [at, end] = left.segments[s]; at != end; at += kStepBytes) {
        const auto x = Load<float>(left.data + left.offsets[row] + at);
        sum = Fma(Splat<F32>(x), Load<F32>(weights), sum);
        weights += kPanelRowBytes;
      }
    }
    Store(out + v * kVectorBytes, sum);
  }
}

// A chain that has underflowed to -0 might have become +0 by adding one of the zeros.
template <typename T>
TW_INLINE bool HasNegativeZero(const T& chains) {
  I32 least{};
  T::ForEach([&](int64_t, int64_t v)
                 TW_INLINE_LAMBDA { least = Min(least, As<I32>(chains.at(0, v))); });
  return SignBits(least == INT32_MIN) != 0;
}

template <typename T>
TW_INLINE void FinishRow(const StripTask& task, int64_t row, T chains) {
  const GemmBlock& block = task.block;
  if (HasNegativeZero(chains)) {
    std::byte* const again = task.chains + row * kChainsStride;
    SumDensely(task, row, again);
    chains = LoadTile<T>(again, 0);
  }
  const auto sums_offset = [&](int64_t v) TW_INLINE_LAMBDA {
    return (task.panel + v / kTileVectors) * block.sums_stride + row * kPanelRowBytes +
           v % kTileVectors * kVectorBytes;
  };
  if (block.earlier != nullptr) {
    chains = T::From([&](int64_t, int64_t v) TW_INLINE_LAMBDA {
      return Load<F32>(block.earlier + sums_offset(v)) + chains.at(0, v);
    });
  }
  if (block.output != nullptr) {
    return FinishTile<true>(chains, *block.output, row, task.panel * kPanelColumns, task.columns);
  }
  std::byte* const sums = block.sums;
  T::ForEach([&](int64_t, int64_t v)
                 TW_INLINE_LAMBDA { Store(sums + sums_offset(v), chains.at(0, v)); });
}

// A strip's place in each panel of a tile.
template <int kVectors>
struct StripWeights {
  static constexpr int kPanels = (kVectors + kTileVectors - 1) / kTileVectors;

  TW_INLINE explicit StripWeights(const StripTask& task) {
    Unroll<kPanels>([&](int64_t p) TW_INLINE_LAMBDA {
      panels[p] = task.weights;
      Advance(panels[p], p * task.block.right.panel_stride);
    });
  }

  const std::byte* panels[kPanels];
};

// One row on its way through a strip.
template <int kVectors>
struct RowCursor {
  using T = Tile<F32, 1, kVectors>;

  TW_INLINE RowCursor(const StripTask& task, int64_t row)
      : values(task.block.left.data + task.strip.begin), mask(task.masks[row]) {
    Advance(values, task.block.left.offsets[row]);
    if (!task.first) chains = LoadTile<T>(task.chains + row * kChainsStride, 0);
  }

  TW_INLINE void TakeNonzero(const StripWeights<kVectors>& weights) {
    int64_t step = LowestBit(mask);
    mask &= mask - 1;
    F32 x = Splat<F32>(Load<float>(values + step * kStepBytes));
    Pin(x);
    step *= kPanelRowBytes;
    Unroll<kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
      const std::byte* from = weights.panels[v / kTileVectors] + v % kTileVectors * kVectorBytes;
      chains.registers[0][v] = Fma(x, Load<F32>(from + step), chains.at(0, v));
    });
  }

  TW_INLINE void End(const StripTask& task, int64_t row) {
    const StripWeights<kVectors> weights(task);
    while (mask != 0) TakeNonzero(weights);
    if (task.last) return FinishRow(task, row, chains);
    StoreTile(chains, task.chains + row * kChainsStride, 0);
  }

  const std::byte* values;
  Mask mask;
  T chains{};
};

// Asks for a later row's place in the result, and for this row's share of the next weights. Loads
// set the pace, so asking for the left rows too would cost more than it saves.
template <int kVectors>
TW_INLINE void Prefetch(const StripTask& task, int64_t row, int64_t steps_to_a_row) {
  constexpr int64_t kRowsAhead = 2;
  const GemmBlock& block = task.block;
  if (task.last && block.output != nullptr) {
    const auto [result, stride] = block.output->result;
    PrefetchResult<Tile<F32, 1, kVectors>>(
        result + (row + kRowsAhead) * stride +
            task.panel * kPanelColumns * SizeOf(block.output->dtype),
        0);
  }
  if (task.next_weights == nullptr) return;
  const int64_t end = Min((row + 1) * steps_to_a_row, kStripSteps) * kPanelRowBytes;
  for (int64_t at = row * steps_to_a_row * kPanelRowBytes; at < end; at += 64) {
    Unroll<(kVectors + kTileVectors - 1) / kTileVectors>([&](int64_t panel) TW_INLINE_LAMBDA {
      __builtin_prefetch(task.next_weights + panel * block.right.panel_stride + at, 0, 2);
    });
  }
}

template <int kVectors = kMostVectors>
void MultiplyStrip(const StripTask& given) {
  if constexpr (kVectors > 1) {
    if (given.columns <= (kVectors - 1) * kLanes<F32>) return MultiplyStrip<kVectors - 1>(given);
  }
  const StripTask task = given;  // No store can change a copy.
  const int64_t rows = task.block.left.count;
  const int64_t steps_to_a_row = (kStripSteps + rows - 1) / rows;
  int64_t row = 0;
  // It takes eight chains to hide the latency of their additions.
  if constexpr (kVectors < 7) {
    for (; row + 2 <= rows; row += 2) {
      Prefetch<kVectors>(task, row, steps_to_a_row);
      Prefetch<kVectors>(task, row + 1, steps_to_a_row);
      RowCursor<kVectors> upper(task, row);
      RowCursor<kVectors> lower(task, row + 1);
      const StripWeights<kVectors> weights(task);
      for (int both = Min(__builtin_popcountll(upper.mask), __builtin_popcountll(lower.mask));
           both > 0; --both) {
        upper.TakeNonzero(weights);
        lower.TakeNonzero(weights);
      }
      upper.End(task, row);
      lower.End(task, row + 1);
    }
  }
  for (; row < rows; ++row) {
    Prefetch<kVectors>(task, row, steps_to_a_row);
    RowCursor<kVectors>(task, row).End(task, row);
  }
}

void MultiplySparse(const GemmBlock& block) {
  auto& cut = *reinterpret_cast<Strips*>(block.left.notes);
  const Panels& right = block.right;
  const int64_t panels = (right.columns + kPanelColumns - 1) / kPanelColumns;
  for (int64_t panel = 0, end = 0; panel < panels; panel = end) {
    // The tiles are about equally wide.
    const int64_t tiles = (panels - panel + kMostPanels - 1) / kMostPanels;
    end = panel + (panels - panel + tiles - 1) / tiles;
    const int64_t columns = Min(end * kPanelColumns, right.columns) - panel * kPanelColumns;
    const std::byte* weights = right.data + panel * right.panel_stride;
    for (int64_t s = 0; s < cut.count; ++s) {
      const Segment strip = cut.strips[s];
      const bool last = s + 1 == cut.count;
      const std::byte* next =
          !last          ? weights + (strip.end - strip.begin) / kStepBytes * kPanelRowBytes
          : end < panels ? right.data + end * right.panel_stride
                         : block.next_panel;
      MultiplyStrip({block, strip, cut.Masks(s, block.left.count), cut.Chains(block.left.count),
                     panel, columns, weights, block.next_panel == nullptr ? nullptr : next, s == 0,
                     last});
      weights = next;
    }
  }
}

MultiplyFunction PrepareSparse(LeftRows& left, int64_t columns, bool tame) {
  // Fewer rows wait for the weights, and fewer columns for their own additions.
  if (!tame || left.count < 2 * kTileRows || columns <= 3 * kLanes<F32>) return nullptr;
  auto& cut = *reinterpret_cast<Strips*>(left.notes);
  if (!CutIntoStrips(left, cut) || !IsSparseEnough(left, cut, columns)) return nullptr;
  const int64_t rows = left.count;
  const int64_t strips = cut.count;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const values = left.data + left.offsets[row];
    for (int64_t s = 0; s < strips; ++s) cut.Masks(s, rows)[row] = MaskOf(values, cut.strips[s]);
  }
  return MultiplySparse;
}

bool IsFinitePanel(const std::byte* panel, int64_t depth) {
  constexpr int32_t kExponent = 0x7f800000;
  I32 largest{};
  for (int64_t at = 0; at < depth * kPanelRowBytes; at += kVectorBytes) {
    largest = Max(largest, Load<I32>(panel + at) & kExponent);
  }
  return SignBits(largest == kExponent) == 0;
}

}  // namespace

void AddSparseGemmKernels(Kernels& kernels) {
  kernels.gemm.float32.prepare = PrepareSparse;
  kernels.gemm.is_finite_panel = IsFinitePanel;
}
#else
void AddSparseGemmKernels(Kernels& /*kernels*/) {}
#endif

}  // namespace tilewire::TW_ISA
