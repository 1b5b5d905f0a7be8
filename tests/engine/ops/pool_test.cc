// Pooling, against one window at a time.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tilewire/engine/ops/pool.h"
#include "tilewire/tests/engine/ops/tensor_op_checks.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// For options that list every spatial axis.
Dims PooledShape(Dims shape, const PoolOptions& options) {
  for (size_t i = 0; i < options.kernel.size(); ++i) {
    int64_t& length = shape[i + (options.channels_last ? 1 : 2)];
    const auto [before, after] = options.window.pads[i];
    const int64_t stride = options.window.strides[i];
    const int64_t slack =
        length + before + after - (options.kernel[i] - 1) * options.window.dilations[i] - 1;
    const int64_t last = options.ceil_mode ? CeilDiv(slack, stride) : slack / stride;
    length = options.ceil_mode && last * stride >= length + before ? last : last + 1;
  }
  return shape;
}

struct WindowContent {
  std::vector<double> values;
  int64_t taps_within_padding = 0;
};

WindowContent ContentOf(const Array& x, const PoolOptions& options, const Dims& output) {
  WindowContent content;
  Dims tap(options.kernel.size());
  for (int64_t left = ElementCount(options.kernel); left > 0;
       --left, Advance(tap, options.kernel)) {
    Dims index = output;
    bool inside = true;
    bool within_padding = true;
    for (size_t i = 0; i < tap.size(); ++i) {
      const size_t axis = i + (options.channels_last ? 1 : 2);
      const Window& window = options.window;
      index[axis] =
          output[axis] * window.strides[i] + tap[i] * window.dilations[i] - window.pads[i].before;
      inside = inside && index[axis] >= 0 && index[axis] < x.shape[axis];
      within_padding = within_padding && index[axis] < x.shape[axis] + window.pads[i].after;
    }
    if (inside) content.values.push_back(x.Get(PositionOf(index, x.shape)));
    if (within_padding) ++content.taps_within_padding;
  }
  return content;
}

double Reduce(const WindowContent& content, const PoolOptions& options, DType dtype) {
  if (options.reduction == Reduction::kMax) {
    if (!content.values.empty()) return std::ranges::max(content.values);
    return IsFloat(dtype) ? -kInfinity : static_cast<double>(RangeOf(dtype).min);
  }
  const Quantization from = options.x_quantization.value_or(Quantization{{1}, {0}});
  const Quantization to = options.result_quantization.value_or(from);
  double sum = 0;
  for (const double value : content.values) {
    sum += IsFloat(dtype) ? value
                          : static_cast<float>(value - from.zero_points[0]) *
                                static_cast<float>(from.scales[0]);
  }
  const int64_t count =
      options.count_padding ? content.taps_within_padding : std::ssize(content.values);
  const double mean = count == 0 ? 0 : sum / static_cast<double>(count);
  if (IsFloat(dtype)) return dtype == DType::kFloat64 ? mean : static_cast<float>(mean);
  return Quantized(static_cast<float>(mean), static_cast<float>(to.scales[0]), to.zero_points[0],
                   dtype);
}

Array Pooled(const Array& x, const PoolOptions& options) {
  Array y(x.dtype, PooledShape(x.shape, options));
  Dims index(y.shape.size());
  for (int64_t i = 0; i < y.size(); ++i, Advance(index, y.shape))
    y.Set(i, Reduce(ContentOf(x, options, index), options, x.dtype));
  return y;
}

TEST(Pool, MatchesEachWindowsReduction) {
  for (int seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const DType dtype =
        seed % 3 == 0 ? random.Pick({DType::kInt8, DType::kUInt8}) : random.Pick(kFloatTypes);
    PoolOptions options = {.reduction = random.Pick({Reduction::kMax, Reduction::kAverage}),
                           .ceil_mode = random.OneIn(2),
                           .count_padding = random.OneIn(2),
                           .channels_last = random.OneIn(2)};
    if (options.reduction == Reduction::kAverage && !IsFloat(dtype)) {
      if (!random.OneIn(4)) options.x_quantization = {{0.03}, {17}};
      if (random.OneIn(2)) options.result_quantization = {{0.02}, {90}};
    }
    Dims shape = {random.Int(1, 2)};
    const int64_t rank = random.Int(1, 3);
    for (int64_t i = 0; i < rank; ++i) {
      options.kernel.push_back(random.Int(1, 3));
      options.window.strides.push_back(random.Int(1, 3));
      options.window.dilations.push_back(random.Int(1, 2));
      options.window.pads.push_back(
          {random.Int(0, rank < 3 ? 2 : 1), random.Int(0, rank < 3 ? 2 : 1)});
      shape.push_back((options.kernel[i] - 1) * options.window.dilations[i] +
                      random.Int(1, 36 / rank / rank / rank + 1));
    }
    shape.insert(options.channels_last ? shape.end() : shape.begin() + 1, random.Int(1, 18 / rank));
    const Stored x = RandomTensor(random, dtype, shape);
    ASSERT_TRUE(AllGive(random, With(PlanPool, options), {x}, {Pooled(Load(x), options)})) << seed;
  }
}

TEST(Pool, PoolsAWholeImageOfManyTaps) {
  Random random(1);
  for (const Reduction reduction : {Reduction::kMax, Reduction::kAverage}) {
    const Stored x = Store(RandomArray(random, DType::kFloat32, {1, 70, 17, 19}));
    const PoolOptions spelled_out = {reduction, {17, 19}, {{1, 1}, {1, 1}, {{}, {}}}};
    EXPECT_TRUE(AllGive(random, With(PlanPool, {reduction}), {x}, {Pooled(Load(x), spelled_out)}));
  }
}

TEST(Pool, CeilModeDropsAWindowThatStartsInThePadding) {
  const PoolOptions options = {
      .kernel = {3}, .window = {.strides = {3}, .pads = {{1, 1}}}, .ceil_mode = true};
  EXPECT_THAT(Evaluate(With(PlanPool, options), {Array(DType::kFloat32, {1, 2, 3, 6, 5})})[0].shape,
              ElementsAre(1, 2, 2, 3, 2));
}

TEST(Pool, MaxKeepsNanAndPrefersPositiveZero) {
  const double nan = std::nan("");
  const Array x(DType::kFloat32, {1, 5, 2},
                {nan, kInfinity, 1, nan, -0.0, 0.0, 0.0, -0.0, -0.0, -0.0});
  Random random(1);
  EXPECT_TRUE(AllGive(random, With(PlanPool, {}), {Store(x)},
                      {Array(DType::kFloat32, {1, 5, 1}, {nan, nan, 0.0, 0.0, -0.0})}));
}

TEST(Pool, TakesAnEmptyBatch) {
  EXPECT_THAT(Evaluate(With(PlanPool, {.kernel = {2}}), {Array(DType::kInt8, {0, 2, 5})})[0].shape,
              ElementsAre(0, 2, 4));
}

TEST(Pool, NamesWhatIsWrong) {
  const TensorSpec x = {DType::kFloat32, View({1, 1, 4, 4})};
  EXPECT_THAT(RefusalOf(With(PlanPool, {}), {{DType::kFloat32, View({4, 4})}}),
              HasSubstr("x is [4,4]"));
  EXPECT_THAT(RefusalOf(With(PlanPool, {}), {{DType::kInt32, x.view}}), HasSubstr("x is int32"));
  EXPECT_THAT(RefusalOf(With(PlanPool, {.kernel = {2, 2, 2}}), {x}), HasSubstr("kernel [2,2,2]"));
  EXPECT_THAT(RefusalOf(With(PlanPool, {.kernel = {5}}), {x}), HasSubstr("spans 5"));
  EXPECT_THAT(RefusalOf(With(PlanPool, {.x_quantization = Quantization{{1}}}), {x}),
              HasSubstr("x_quantization"));
}

}  // namespace

}  // namespace tilewire::test
