// Attention's two products, and the softmax between them. attention.h describes the arrays.
#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"
#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {
namespace {

constexpr int64_t kLine = kAttentionQueries;
constexpr int64_t kLineBytes = kLine * sizeof(float);
constexpr int kAccumulators = kTileRows * kTileVectors;
constexpr int kWidest = kAccumulators >= 16 ? 4 : kAccumulators / 4;
constexpr float kInfinity = __builtin_inff();

// out[row] = out[row] * decay + the sum over the steps of left[row][step] * lines[step]. Without a
// decay, `out` starts from 0.
struct LineProduct {
  StridedFloats left;
  int64_t rows;
  int64_t steps;
  const float* lines;
  const float* decay;
  float* out;
};

template <int kRows, int kVectors, bool kSkipsZeros>
TW_INLINE void MultiplyTile(const LineProduct& product, int64_t row, int64_t lane) {
  using Sums = Tile<F32, kRows, kVectors>;
  auto* const out = reinterpret_cast<std::byte*>(product.out + row * kLine + lane);
  Sums sums = {};
  if (product.decay != nullptr) {
    // Weights that have decayed to 0 leave nothing behind, even of an infinity.
    sums = Map([](F32 sum, F32 decay) TW_INLINE_LAMBDA { return decay == 0 ? F32{} : sum * decay; },
               LoadTile<Sums>(out, kLineBytes), ForColumns<F32, Sums>(product.decay + lane));
  }
  const int64_t row_stride = product.left.row_stride;
  const int64_t step_stride = product.left.column_stride;
  const float* left = product.left.data + row * row_stride;
  const float* line = product.lines + lane;
  for (int64_t step = product.steps; step > 0; --step, left += step_stride, line += kLine) {
    const auto right = ForColumns<F32, Sums>(line);
    Unroll<kRows>([&](int64_t r) TW_INLINE_LAMBDA {
      const F32 element = Splat<F32>(left[r * row_stride]);
      Unroll<kVectors>([&](int64_t v) TW_INLINE_LAMBDA {
        F32& sum = sums.registers[r][v];
        const F32 weight = right.at(0, v);
        if constexpr (kSkipsZeros) {
          sum = weight == 0 ? sum : Fma(element, weight, sum);
        } else {
          sum = AddProduct(sum, element, weight);
        }
      });
    });
  }
  StoreTile(sums, out, kLineBytes);
}

template <int kVectors, bool kSkipsZeros = false>
void MultiplyStrip(const LineProduct& product, int64_t lane) {
  // Narrow strips take more rows, so that enough sums are under way at once.
  constexpr int kRows = kSkipsZeros ? 1 : (8 * kVectors <= kAccumulators && kVectors <= 2 ? 8 : 4);
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows) {
    MultiplyTile<kRows, kVectors, kSkipsZeros>(product, row, lane);
  }
  for (; row < product.rows; ++row) MultiplyTile<1, kVectors, kSkipsZeros>(product, row, lane);
}

// Covers the lanes from `lane` to `count` with the widest strips that fit.
template <int kVectors = kWidest>
void Multiply(const LineProduct& product, int64_t count, int64_t lane = 0) {
  for (; count - lane > (kVectors - 1) * kLanes<F32>; lane += kVectors * kLanes<F32>) {
    MultiplyStrip<kVectors>(product, lane);
  }
  if constexpr (kVectors > 1) Multiply<kVectors - 1>(product, count, lane);
}

// exp(x) for x <= 0. It is 0 where it would be denormal, which some processors are slow to use.
TW_INLINE F32 Weight(F32 x) {
  using Traits = FloatTraits<F32>;
  constexpr float kShifter = 0x1.8p23F;
  const F32 shifted = Fma(x, Constant<F32>(1.4426950408889634), Splat<F32>(kShifter));
  const F32 n = shifted - kShifter;
  const F32 r = Fma(n, Splat<F32>(-Traits::kLn2Low), Fma(n, Splat<F32>(-Traits::kLn2High), x));
#ifdef TW_SCALES_BY_POWERS
  const F32 weight = TimesPowerOfTwo(ExpSeries<1>(r, 1.0), n);
#else
  const F32 weight = ExpSeries<1>(r, 1.0) *
                     As<F32>((As<U32>(shifted) + Traits::kExponentBias) << Traits::kFractionBits);
#endif
  return x < -86.0F ? F32{} : weight;
}

// The scores of one vector of queries.
class ScoreColumn {
 public:
  ScoreColumn(const KeyBlock& block, const AttentionState& state, int64_t lane)
      : keys_(block.count), queries_(state.count), lane_(lane), scores_(state.scores + lane) {}

  // Replaces each score by f(score, key), and returns the largest, ignoring NaN.
  template <typename F>
  TW_INLINE F32 Update(F f) const {
    const auto update = [&](F32 peak, int64_t key) TW_INLINE_LAMBDA {
      const F32 score = f(Load<F32>(scores_ + key * kLine), key);
      Store(scores_ + key * kLine, score);
      return Max(peak, score);
    };
    // With two peaks, no key waits for the one before.
    F32 even = Splat<F32>(-kInfinity);
    F32 odd = even;
    int64_t key = 0;
    for (; key + 2 <= keys_; key += 2) {
      even = update(even, key);
      odd = update(odd, key + 1);
    }
    return Max(key < keys_ ? update(even, key) : even, odd);
  }

  template <typename V>
  TW_INLINE V Term(const ScoreTerm& term, int64_t key) const {
    if (term.per_query) return LoadAt<V>(term.data, key * queries_ + lane_, queries_ - lane_);
    return Splat<V>(Load<Lane<V>>(term.data + key * sizeof(Lane<V>)));
  }

 private:
  int64_t keys_;
  int64_t queries_;
  int64_t lane_;
  float* scores_;
};

TW_INLINE bool MayHide(const ScoreTerm& mask, int64_t keys) {
  return mask.data != nullptr &&
         (mask.per_query || __builtin_memchr(mask.data, 0, keys) != nullptr);
}

// Turns the products into scores, and returns their peak.
TW_INLINE F32 Score(const KeyBlock& block, const ScoreColumn& column, int64_t lane) {
  const float scale = block.scale;
  F32 peak = column.Update([&](F32 s, int64_t) TW_INLINE_LAMBDA { return s * scale; });
  if (const float cap = block.softcap; cap != 0) {
    peak = column.Update([&](F32 s, int64_t) TW_INLINE_LAMBDA { return Tanh(s / cap) * cap; });
  }
  if (const ScoreTerm mask = block.mask; MayHide(mask, block.count)) {
    const F32 masked = Splat<F32>(block.mask_value);
    peak = column.Update([&](F32 s, int64_t key) TW_INLINE_LAMBDA {
      const auto attends = column.Term<LanesLike<uint8_t, F32>>(mask, key);
      return LoadWidened<uint8_t>(&attends) != 0 ? s : masked;
    });
  }
  if (const ScoreTerm bias = block.bias; bias.data != nullptr) {
    peak = column.Update([&](F32 s, int64_t key)
                             TW_INLINE_LAMBDA { return s + column.Term<F32>(bias, key); });
  }
  if (lane + block.horizon < block.count - 1) {
    const I32 last_key = LaneNumbers<I32>() + static_cast<int32_t>(lane + block.horizon);
    peak = column.Update([&](F32 s, int64_t key) TW_INLINE_LAMBDA {
      return last_key >= static_cast<int32_t>(key) ? s : Splat<F32>(-kInfinity);
    });
  }
  return peak;
}

// Turns the products of one vector of queries into weights.
void Weigh(const KeyBlock& block, const AttentionState& state, int64_t lane) {
  const ScoreColumn column(block, state, lane);
  const F32 earlier = Load<F32>(state.peak + lane);
  const F32 peak = Max(earlier, Score(block, column, lane));
  const F32 shift = peak == -kInfinity ? F32{} : peak;
  F32 total{};
  column.Update([&](F32 score, int64_t) TW_INLINE_LAMBDA {
    const F32 weight = Weight(score - shift);
    total += weight;
    return weight;
  });
  const F32 decay = Weight(earlier - shift);
  Store(state.peak + lane, peak);
  Store(state.decay + lane, decay);
  Store(state.total + lane, Fma(Load<F32>(state.total + lane), decay, total));
}

void Start(const float* queries, const AttentionState& state) {
  ForEachVector<F32>(state.count, [&](int64_t lane, int64_t lanes) TW_INLINE_LAMBDA {
    for (int64_t step = 0; step < state.depth; ++step) {
      Store(state.queries + step * kLine + lane,
            LoadAt<F32>(queries, step * state.count + lane, lanes));
    }
    for (int64_t step = 0; step < state.value_depth; ++step) {
      Store(state.sums + step * kLine + lane, F32{});
    }
    Store(state.peak + lane, Splat<F32>(-kInfinity));
    Store(state.total + lane, F32{});
  });
}

void Attend(const KeyBlock& block, const AttentionState& state) {
  Multiply({block.keys, block.count, state.depth, state.queries, nullptr, state.scores},
           state.count);
  for (int64_t lane = 0; lane < state.count; lane += kLanes<F32>) Weigh(block, state, lane);

  const StridedFloats values = {block.values.data, block.values.column_stride,
                                block.values.row_stride};
  const LineProduct sums = {values,       state.value_depth, block.count,
                            state.scores, state.decay,       state.sums};
  if (!block.guards_values) return Multiply(sums, state.count);
  for (int64_t lane = 0; lane < state.count; lane += kLanes<F32>)
    MultiplyStrip<1, true>(sums, lane);
}

bool Finish(const AttentionState& state, float unattended, float* out) {
  I32 is_finite = Splat<I32>(-1);
  ForEachVector<F32>(state.count, [&](int64_t lane, int64_t lanes) TW_INLINE_LAMBDA {
    const F32 total = Load<F32>(state.total + lane);
    const F32 factor = 1 / total;
    const I32 is_unused = (total == 0) | (LaneNumbers<I32>() >= static_cast<int32_t>(lanes));
    for (int64_t step = 0; step < state.value_depth; ++step) {
      // Adding 0 makes -0 into +0, as a further key without weight might have.
      const F32 mean = Load<F32>(state.sums + step * kLine + lane) * factor + 0.0F;
      is_finite &= is_unused | (Abs(mean) < kInfinity);
      StoreAt(out, step * state.count + lane, lanes, is_unused ? Splat<F32>(unattended) : mean);
    }
  });
  return FoldLanes(is_finite, [](auto a, auto b) { return a & b; }) != 0;
}

}  // namespace

void AddAttentionKernels(Kernels& kernels) { kernels.attention = {Start, Attend, Finish}; }

}  // namespace tilewire::TW_ISA
