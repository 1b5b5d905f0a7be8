// Softmax, layer norm and top-k, and the cancelling of work on one long row.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tilewire/engine/ops/layer_norm.h"
#include "tilewire/engine/ops/pool.h"
#include "tilewire/engine/ops/quantize.h"
#include "tilewire/engine/ops/softmax.h"
#include "tilewire/engine/ops/top_k.h"
#include "tilewire/engine/ops/top_k/top_k_selector.h"
#include "tilewire/tests/engine/ops/tensor_op_checks.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The gap between 1 and the next number.
double EpsilonOf(DType dtype) {
  if (dtype == DType::kFloat64) return 0x1p-52;
  if (dtype == DType::kFloat32) return 0x1p-23;
  return dtype == DType::kFloat16 ? 0x1p-10 : 0x1p-7;
}

// Now and then one with rows of several chunks, along memory or across it.
Dims ShapeFor(Random& random, int seed) {
  if (seed == 0) return {2, 4200};
  return seed == 1 ? Dims{4200, 2} : SmallShape(random, random.Int(1, 3));
}
int AxisFor(Random& random, int seed, const Dims& shape) {
  return seed < 2 ? 1 - seed : static_cast<int>(random.Int(0, std::ssize(shape) - 1));
}

TEST(Softmax, IsAccurateAndTheSameEverywhere) {
  uint64_t hash = 0;
  for (int seed = 0; seed < 50; ++seed) {
    Random random(seed);
    const Dims shape = ShapeFor(random, seed);
    const int axis = AxisFor(random, seed, shape);
    const Stored stored = RandomTensor(random, random.Pick(kFloatTypes), shape);
    const Array x = Load(stored);
    const Array y = Evaluate(With(PlanSoftmax, {axis}), {x})[0];
    ASSERT_TRUE(AllGive(random, With(PlanSoftmax, {axis}), {stored}, {y})) << seed;
    hash = Hash(y, hash);
    for (const std::vector<int64_t>& line : LinesAlong(shape, axis)) {
      long double sum = 0;
      for (const int64_t i : line) sum += std::exp(x.Get(i));
      for (const int64_t i : line) {
        const auto expected = static_cast<double>(std::exp(x.Get(i)) / sum);
        ASSERT_NEAR(y.Get(i), expected, 6 * EpsilonOf(x.dtype) * expected) << seed;
      }
    }
  }
  EXPECT_EQ(hash, 0xce36c19a9407ca2a);
}

TEST(Softmax, NeitherOverflowsNorHidesNan) {
  const Array x(DType::kFloat32, {3, 3}, {1e30, 1e30, -kInfinity, -1e30, -2e30, -2e30, 1, kNan, 2});
  Random random(1);
  EXPECT_TRUE(AllGive(random, With(PlanSoftmax, {}), {Store(x)},
                      {Array(DType::kFloat32, {3, 3}, {0.5, 0.5, 0, 1, 0, 0, kNan, kNan, kNan})}));
}

Array Normalized(const std::vector<Array>& operands, const LayerNormOptions& options) {
  const Array& x = operands[0];
  const int64_t length = ElementCount(DimSpan(x.shape).subspan(options.axis));
  const std::vector<double> values = x.Values();
  Array y(DType::kFloat64, x.shape);
  Dims index(x.shape.size());
  for (int64_t first = 0; first < x.size(); first += length) {
    const auto row = absl::MakeConstSpan(values).subspan(first, length);
    const long double mean = std::accumulate(row.begin(), row.end(), 0.0L) / length;
    long double variance = 0;
    for (const double value : row) variance += (value - mean) * (value - mean) / length;
    const long double deviation = std::sqrt(variance + options.epsilon);
    for (int64_t i = first; i < first + length; ++i, Advance(index, x.shape)) {
      auto value = static_cast<double>((values[i] - mean) / deviation);
      if (options.has_scale) value *= operands[1].Get(PositionOf(index, operands[1].shape));
      if (options.has_bias) value += operands.back().Get(PositionOf(index, operands.back().shape));
      y.Set(i, value);
    }
  }
  return y;
}

TEST(LayerNorm, IsAccurateAndTheSameEverywhere) {
  uint64_t hash = 0;
  for (int seed = 0; seed < 50; ++seed) {
    Random random(seed);
    const Dims shape = ShapeFor(random, seed);
    const LayerNormOptions options = {!random.OneIn(4), !random.OneIn(4),
                                      AxisFor(random, seed, shape), 0.01};
    std::vector<Stored> stored = {RandomTensor(random, random.Pick(kFloatTypes), shape)};
    for (const bool present : {options.has_scale, options.has_bias}) {
      const Dims trailing(shape.begin() + random.Int(options.axis, std::ssize(shape) - 1),
                          shape.end());
      if (present) stored.push_back(RandomTensor(random, random.Pick(kFloatTypes), trailing));
    }
    std::vector<Array> operands(stored.size());
    std::ranges::transform(stored, operands.begin(), [](const Stored& s) { return Load(s); });
    const Array y = Evaluate(With(PlanLayerNorm, options), operands)[0];
    ASSERT_TRUE(AllGive(random, With(PlanLayerNorm, options), stored, {y})) << seed;
    ASSERT_LE(MaxError(y, Normalized(operands, options)), 16 * EpsilonOf(y.dtype)) << seed;
    hash = Hash(y, hash);
  }
  EXPECT_EQ(hash, 0x4d2d63404dc5a310);
}

TEST(LayerNorm, IsNotUpsetByALargeMean) {
  const Array x(DType::kFloat32, {4}, {99999, 100001, 99999, 100001});
  EXPECT_THAT(Evaluate(With(PlanLayerNorm, {.epsilon = 0}), {x})[0].Values(),
              ElementsAre(-1, 1, -1, 1));
}

TEST(LayerNorm, GivesZeroOrTheBiasForAConstantRow) {
  for (const DType dtype : kFloatTypes) {
    for (const int64_t length : {1, 7, 768, 10000}) {
      for (const double epsilon : {1e-12, 0.0}) {
        const Array x(dtype, {2, length}, {3.3});
        const Array bias(dtype, {length}, {0.25});
        Random random(1);
        EXPECT_TRUE(AllGive(random, With(PlanLayerNorm, {.epsilon = epsilon}), {Store(x)},
                            {Array(dtype, x.shape)}));
        EXPECT_TRUE(AllGive(random, With(PlanLayerNorm, {.has_bias = true, .epsilon = epsilon}),
                            {Store(x), Store(bias)}, {Array(dtype, x.shape, {0.25})}));
      }
    }
  }
}

TEST(LayerNorm, StaysAccurateWhenTheMeanIsLargeOrOneElementIs) {
  const LayerNormOptions options = {.axis = 1, .epsilon = 1e-12};
  for (const int64_t length : {5, 768, 10000}) {
    for (const double mean : {0.0, 3.3, 1e4, -1e6}) {
      Random random(1);
      const double spread = std::max(std::abs(mean), 1.0) * 1e-6;
      Array x = RandomArray(random, DType::kFloat32, {3, length}, mean - spread, mean + spread);
      EXPECT_LE(MaxError(Evaluate(With(PlanLayerNorm, options), {x})[0], Normalized({x}, options)),
                2e-6)
          << length << " around " << mean;
      // The outlier's own result is about the root of the length.
      x.Set(0, mean + 1e4);
      EXPECT_LE(MaxError(Evaluate(With(PlanLayerNorm, options), {x})[0], Normalized({x}, options)),
                2e-6 * std::sqrt(length))
          << length << " around " << mean;
    }
  }
}

std::vector<Array> Sorted(const Array& x, const TopKOptions& options) {
  Dims shape = x.shape;
  shape[options.axis] = options.k;
  std::vector<Array> best = {Array(x.dtype, shape), Array(DType::kInt64, shape)};
  const std::vector<double> values = x.Values();
  const auto sources = LinesAlong(x.shape, options.axis);
  const auto targets = LinesAlong(shape, options.axis);
  for (size_t line = 0; line < sources.size(); ++line) {
    std::vector<int64_t> order(sources[line].size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t i) {
      return std::pair(values[sources[line][i]] * (options.smallest ? 1 : -1), i);
    });
    for (int64_t i = 0; i < options.k; ++i) {
      best[0].Set(targets[line][i], values[sources[line][order[i]]]);
      best[1].Set(targets[line][i], static_cast<double>(order[i]));
    }
  }
  return best;
}

TEST(TopK, MatchesAStableSort) {
  for (int seed = 0; seed < 72; ++seed) {
    Random random(seed);
    const Dims shape = seed < 2 || seed >= 24 ? ShapeFor(random, seed) : Dims{300};
    const auto dtype = static_cast<DType>(seed % static_cast<int>(DType::kBool));
    const Array values =
        RandomArray(random, dtype, shape, IsFloat(dtype) || RangeOf(dtype).min < 0 ? -100 : 0, 100);
    const Stored x = values.size() == 0 ? Store(values) : StoreRandomly(random, values);
    TopKOptions options = {.axis = AxisFor(random, seed, shape), .smallest = random.OneIn(2)};
    options.k = seed == 0 ? 4100 : random.Int(0, std::min<int64_t>(shape[options.axis], 9));
    ASSERT_TRUE(AllGive(random, With(PlanTopK, options), {x}, Sorted(Load(x), options))) << seed;
  }
}

TEST(TopK, PutsNanLastAndTiesTheZeros) {
  const Array x(DType::kFloat32, {7}, {kNan, kNan, -0.0, 0.0, -kInfinity, -0.0, kInfinity});
  EXPECT_THAT(Evaluate(With(PlanTopK, {6}), {x})[1].Values(), ElementsAre(6, 2, 3, 5, 4, 0));
  EXPECT_THAT(Evaluate(With(PlanTopK, {2, 0, true}), {x})[1].Values(), ElementsAre(4, 2));
}

TEST(TopK, TellsApartIntegersThatADoubleCannot) {
  Array x(DType::kUInt64, {3});
  for (int64_t i = 0; i < 3; ++i) x.SetRaw<uint64_t>(i, ~uint64_t{0} - (i + 1) % 3);
  EXPECT_THAT(Evaluate(With(PlanTopK, {3}), {x})[1].Values(), ElementsAre(2, 0, 1));
}

TEST(TopKSelector, GivesTheSameWhateverOrderPartsArriveIn) {
  const std::vector<float> row = {5, 1, 7, 5, 5, 9, 5, 0};
  const TopKSelector selector(DType::kFloat32, 3, false, SupportedIsas().back());
  const GuardedBuffer state(selector.state_bytes(), 8);
  const GuardedBuffer other(selector.state_bytes(), 8);
  selector.Reset(state.data());
  selector.Reset(other.data());
  selector.Offer(state.data(), &row[3], 5, 3);
  selector.Offer(state.data(), row.data(), 2, 0);
  selector.Offer(other.data(), &row[2], 1, 2);
  selector.Merge(state.data(), other.data());
  std::vector<float> values(3);
  std::vector<int64_t> indices(3);
  selector.Finish(state.data(), values.data(), indices.data());
  EXPECT_THAT(values, ElementsAre(9, 7, 5));
  EXPECT_THAT(indices, ElementsAre(5, 2, 0));
}

TEST(RowOps, NameWhatIsWrong) {
  const TensorSpec x = {DType::kFloat32, View({2, 3})};
  EXPECT_THAT(RefusalOf(With(PlanSoftmax, {}), {{DType::kInt32, x.view}}), HasSubstr("x is int32"));
  EXPECT_THAT(RefusalOf(With(PlanSoftmax, {}), {{}}), HasSubstr("axis -1"));
  EXPECT_THAT(RefusalOf(With(PlanLayerNorm, {.has_bias = true}), {x, {x.dtype, View({2})}}),
              HasSubstr("bias is [2]"));
  EXPECT_THAT(RefusalOf(With(PlanLayerNorm, {.epsilon = -1}), {x}), HasSubstr("epsilon is -1"));
  EXPECT_THAT(RefusalOf(With(PlanTopK, {4}), {x}), HasSubstr("k is 4"));
  EXPECT_THAT(RefusalOf(With(PlanTopK, {-1}), {x}), HasSubstr("k is -1"));
}

class CancelledSoon final : public Cancellation {
 public:
  absl::Status Check() const override {
    return ++checks_ > 5 ? absl::CancelledError() : absl::OkStatus();
  }

 private:
  mutable std::atomic<int> checks_ = 0;
};

TEST(RowOps, StopInTheMiddleOfARowWithBoundedScratch) {
  const Stored one = Store(Array(DType::kFloat32, {}));
  const Stored endless = Apply(one, ExpandStep{{1, 1, int64_t{1} << 40}});
  for (const Planner& planner :
       {With(PlanTopK, {}), With(PlanPool, {}), With(PlanPool, {Reduction::kAverage})}) {
    const OperatorOr plan = planner({endless.spec}, {}, TestCpus().back());
    const CancelledSoon cancellation;
    EXPECT_TRUE(absl::IsCancelled(RunPlan(plan, {endless}, &cancellation).status()));
    EXPECT_GE((*plan)->info().operations, int64_t{1} << 40);
  }
  for (const Planner& planner : {With(PlanSoftmax, {}), With(PlanLayerNorm, {}),
                                 With(PlanQuantize, {.quantization = {.axis = 0}})}) {
    EXPECT_LT(Must(planner({endless.spec}, {}, {}))->info().scratch_bytes, 1 << 20);
    const Stored row = Apply(one, ExpandStep{{1, 100000}});
    const CancelledSoon cancellation;
    EXPECT_TRUE(
        absl::IsCancelled(RunPlan(planner({row.spec}, {}, {}), {row}, &cancellation).status()));
  }
}

}  // namespace

}  // namespace tilewire::test
