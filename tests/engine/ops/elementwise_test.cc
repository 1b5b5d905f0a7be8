// Quantize, dequantize, binary arithmetic and tables of bytes, against one element at a time.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tilewire/engine/ops/binary.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/indexing/indexing.h"
#include "tilewire/engine/ops/quantize.h"
#include "tilewire/tests/engine/ops/tensor_op_checks.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// For the tensor, or along one of the axes that are longer than 1.
Quantization RandomQuantization(Random& random, DType dtype, DimSpan shape = {}) {
  Quantization quantization;
  const int64_t axis = random.Int(-1, std::ssize(shape) - 1);
  if (axis >= 0 && shape[axis] > 1) quantization.axis = static_cast<int>(axis);
  for (int64_t i = quantization.axis ? shape[axis] : 1; i > 0; --i) {
    quantization.scales.push_back(static_cast<float>(random.Real(0.002, 0.02)));
    quantization.zero_points.push_back(
        static_cast<int32_t>(random.Int(RangeOf(dtype).min, RangeOf(dtype).max)));
  }
  return quantization;
}

// Sets each element to f(value, scale, zero point).
template <typename F>
Array MapScaled(const Array& x, const Quantization& quantization, DType dtype, F f) {
  Array y(dtype, x.shape);
  Dims index(x.shape.size());
  for (int64_t i = 0; i < x.size(); ++i, Advance(index, x.shape)) {
    const int64_t entry = quantization.axis ? index[*quantization.axis] : 0;
    y.Set(i, f(x.Get(i), static_cast<float>(quantization.scales[entry]),
               quantization.zero_points[entry]));
  }
  return y;
}

Array QuantizedArray(const Array& x, const Quantization& quantization, DType dtype) {
  return MapScaled(x, quantization, dtype, [&](double value, float scale, int32_t zero_point) {
    return Quantized(static_cast<float>(value), scale, zero_point, dtype);
  });
}

Array DequantizedArray(const Array& x, const Quantization& quantization,
                       DType dtype = DType::kFloat32) {
  return MapScaled(x, quantization, dtype, [](double value, float scale, int32_t zero_point) {
    return static_cast<float>(value - zero_point) * scale;
  });
}

std::vector<Array> QuantizeResults(const Array& x, const Quantization& quantization, DType dtype) {
  const Dims shape = quantization.axis ? Dims{x.shape[*quantization.axis]} : Dims{};
  const std::vector<double> zero_points(quantization.zero_points.begin(),
                                        quantization.zero_points.end());
  return {QuantizedArray(x, quantization, dtype),
          Array(DType::kFloat32, shape, quantization.scales),
          Array(DType::kInt32, shape, zero_points)};
}

// DynamicQuantizeLinear's formulas.
Quantization FromRange(const Array& x, std::optional<int> axis, DType dtype) {
  std::vector<float> lows(axis ? x.shape[*axis] : 1);
  std::vector<float> highs = lows;
  Dims index(x.shape.size());
  for (int64_t i = 0; i < x.size(); ++i, Advance(index, x.shape)) {
    const int64_t entry = axis ? index[*axis] : 0;
    lows[entry] = std::min(lows[entry], static_cast<float>(x.Get(i)));
    highs[entry] = std::max(highs[entry], static_cast<float>(x.Get(i)));
  }
  const auto least = static_cast<float>(RangeOf(dtype).min);
  const auto most = static_cast<float>(RangeOf(dtype).max);
  Quantization quantization = {.axis = axis};
  for (size_t i = 0; i < lows.size(); ++i) {
    const float scale = lows[i] == highs[i] ? 1 : (highs[i] - lows[i]) / (most - least);
    quantization.scales.push_back(scale);
    quantization.zero_points.push_back(
        static_cast<int32_t>(Quantized(least - lows[i] / scale, 1, 0, dtype)));
  }
  return quantization;
}

// Now and then one that takes several cells.
Dims AnyShape(Random& random, int seed) {
  return seed % 30 == 29 ? Dims{3, 4200} : SmallShape(random, random.Int(0, 3));
}

TEST(Quantize, MatchesTheFormulaWithGivenScalesAndWithTheRange) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Dims shape = AnyShape(random, seed);
    const Stored x = RandomTensor(random, random.Pick(kFloatTypes), shape);
    const Array values = Load(x);
    const DType dtype = random.Pick({DType::kInt8, DType::kUInt8, DType::kInt16});
    const Quantization given = RandomQuantization(random, dtype, shape);
    ASSERT_TRUE(AllGive(random, With(PlanQuantize, {dtype, given}), {x},
                        QuantizeResults(values, given, dtype)))
        << seed;
    ASSERT_TRUE(AllGive(random, With(PlanQuantize, {dtype, {.axis = given.axis}}), {x},
                        QuantizeResults(values, FromRange(values, given.axis, dtype), dtype)))
        << seed;
  }
}

TEST(Quantize, RoundsTiesToEvenBeforeAddingTheZeroPoint) {
  const Array x(DType::kFloat32, {7}, {0.5, 1.5, -2.5, 1e30, -kInfinity, kNan, -0.0});
  Random random(1);
  EXPECT_TRUE(AllGive(random, With(PlanQuantize, {DType::kInt8, {{1}, {1}}}), {Store(x)},
                      {Array(DType::kInt8, {7}, {1, 3, -1, 127, -128, 1, 1})}));
}

TEST(Quantize, TakesTheRangeOfTheFiniteElements) {
  const Array x(DType::kFloat32, {2, 4}, {-254, 100, kInfinity, kNan, 0, 0, 0, 0});
  const auto results = Evaluate(With(PlanQuantize, {DType::kUInt8, {.axis = 0}, true}), {x});
  EXPECT_THAT(results[0].Values(), ElementsAre(1, 178, 255, 128, 128, 128, 128, 128));
  EXPECT_THAT(results[1].Values(), ElementsAre(2, 1));
  EXPECT_THAT(results[2].Values(), ElementsAre(128, 128));
  const Array wide(DType::kFloat32, {2}, {-3e38, 1.5e38});
  EXPECT_THAT(Evaluate(With(PlanQuantize, {DType::kUInt8}), {wide})[0].Values(),
              ElementsAre(0, 255));
}

TEST(Dequantize, MatchesTheFormula) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Dims shape = AnyShape(random, seed);
    const DType from = random.Pick({DType::kInt8, DType::kUInt8, DType::kInt16, DType::kInt32});
    const Stored x = RandomTensor(random, from, shape);
    const DequantizeOptions options = {RandomQuantization(random, from, shape),
                                       random.Pick(kFloatTypes)};
    ASSERT_TRUE(AllGive(random, With(PlanDequantize, options), {x},
                        {DequantizedArray(Load(x), options.quantization, options.dtype)}))
        << seed;
  }
}

TEST(Dequantize, ReadsBlocksAndTheirTranspose) {
  Random random(1);
  for (const DType format : kBlockTypes) {
    const int64_t block = BlockValues(format);
    for (const Dims& shape : {Dims{1, block}, Dims{0, 2 * block}, Dims{19, 512 + block}}) {
      const Array blocks = RandomArray(random, format, shape);
      const Stored values = Store(Array(DType::kFloat32, shape, blocks.Values()));
      const PermuteStep swap = {{1, 0}};
      EXPECT_TRUE(AllGive(random, With(PlanDequantize, {}), {Store(blocks)}, {Load(values)}));
      EXPECT_TRUE(AllGive(random, With(PlanDequantize, {}), {Apply(Store(blocks), swap)},
                          {Load(Apply(values, swap))}));
    }
  }
}

TEST(Quantize, NamesTheFieldThatIsWrong) {
  const auto refusal = [](const Quantization& quantization) {
    return RefusalOf(With(PlanQuantize, {DType::kInt8, quantization}),
                     {{DType::kFloat32, View({2, 3})}});
  };
  for (const double scale : {-1.0, 0.0, 1e-60, 1e60, kInfinity, kNan}) {
    EXPECT_THAT(refusal({{scale}}), HasSubstr("quantization.scales has"));
  }
  EXPECT_THAT(refusal({{1}, {128}}), HasSubstr("zero_points has 128"));
  EXPECT_THAT(refusal({{1, 1}}), HasSubstr("scales has 2 entries but axis 1"));
  EXPECT_THAT(refusal({{1, 1}, {0, 0, 0}, 0}), HasSubstr("zero_points has 3 entries"));
  EXPECT_THAT(refusal({{}, {1}}), HasSubstr("no scales"));
  EXPECT_THAT(refusal({.axis = 2}), HasSubstr("axis 2"));
  EXPECT_THAT(RefusalOf(With(PlanDequantize, {}), {{DType::kInt8, View({2})}}),
              HasSubstr("scales is empty"));
  EXPECT_THAT(RefusalOf(With(PlanDequantize, {{{1}}}), {{DType::kQ8_0, View({2, 32})}}),
              HasSubstr("its own scales"));
}

template <typename T>
T Calculate(BinaryOperator op, T a, T b) {
  if (op == BinaryOperator::kAdd) return a + b;
  if (op == BinaryOperator::kSubtract) return a - b;
  return op == BinaryOperator::kMultiply ? a * b : a / b;
}

Array Combined(BinaryOperator op, const Array& a, const Array& b, const Dims& shape) {
  Array y(PromoteFloats(a.dtype, b.dtype), shape);
  Dims index(shape.size());
  for (int64_t i = 0; i < y.size(); ++i, Advance(index, shape)) {
    // A double has so many more digits than the narrower types that rounding twice does no harm.
    y.Set(i, Calculate(op, a.Get(PositionOf(index, a.shape)), b.Get(PositionOf(index, b.shape))));
  }
  return y;
}

// Two tensors that broadcast to `shape`.
std::vector<Stored> RandomPair(Random& random, const Dims& shape,
                               std::initializer_list<DType> types) {
  Dims other(shape.begin() + random.Int(0, std::ssize(shape)), shape.end());
  for (int64_t& length : other) length = random.OneIn(3) ? 1 : length;
  std::vector<Stored> pair = {RandomTensor(random, random.Pick(types), shape),
                              RandomTensor(random, random.Pick(types), other)};
  if (random.OneIn(2)) std::swap(pair[0], pair[1]);
  return pair;
}

TEST(Binary, BroadcastsAndPromotesFloats) {
  for (int seed = 0; seed < 90; ++seed) {
    Random random(seed);
    const Dims shape = AnyShape(random, seed);
    const std::vector<Stored> x = RandomPair(random, shape, kFloatTypes);
    const auto op = static_cast<BinaryOperator>(seed % 4);
    ASSERT_TRUE(
        AllGive(random, With(PlanBinary, {op}), x, {Combined(op, Load(x[0]), Load(x[1]), shape)}))
        << seed;
  }
}

TEST(Binary, QuantizedHasTheBitsOfGoingThroughFloats) {
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const Dims shape = AnyShape(random, seed);
    const std::vector<Stored> x = RandomPair(random, shape, {DType::kInt8, DType::kUInt8});
    const Quantization a = RandomQuantization(random, x[0].spec.dtype);
    const Quantization b = RandomQuantization(random, x[1].spec.dtype);
    const Quantization y = RandomQuantization(random, x[0].spec.dtype);
    const auto op = static_cast<BinaryOperator>(seed % 4);
    const Array floats =
        Combined(op, DequantizedArray(Load(x[0]), a), DequantizedArray(Load(x[1]), b), shape);
    ASSERT_TRUE(AllGive(random, With(PlanBinary, {op, a, b, y}), x,
                        {QuantizedArray(floats, y, x[0].spec.dtype)}))
        << seed;
  }
}

TEST(Binary, IntegersWrap) {
  Random random(1);
  for (auto type = static_cast<int>(DType::kInt8); type <= static_cast<int>(DType::kUInt64);
       ++type) {
    const auto dtype = static_cast<DType>(type);
    const Array a = RandomArray(random, dtype, {70});
    const Array b = RandomArray(random, dtype, {70});
    const int64_t size = SizeOf(dtype);
    for (const auto op :
         {BinaryOperator::kAdd, BinaryOperator::kSubtract, BinaryOperator::kMultiply}) {
      Array y(dtype, {70});
      for (int64_t at = 0; at < 70 * size; at += size) {
        std::array<uint64_t, 2> words = {};
        std::memcpy(words.data(), &a.bytes[at], size);
        std::memcpy(&words[1], &b.bytes[at], size);
        const uint64_t word = Calculate(op, words[0], words[1]);
        std::memcpy(&y.bytes[at], &word, size);
      }
      ASSERT_TRUE(AllGive(random, With(PlanBinary, {op}), {Store(a), Store(b)}, {y}));
    }
  }
}

TEST(Binary, IntegerDivisionTruncatesAndNeverTraps) {
  const auto divide = [](DType dtype, const std::vector<double>& a, const std::vector<double>& b) {
    return Evaluate(With(PlanBinary, {BinaryOperator::kDivide}),
                    {{dtype, {3}, a}, {dtype, {3}, b}})[0]
        .Values();
  };
  EXPECT_THAT(divide(DType::kInt32, {-7, 5, -0x1p31}, {2, 0, -1}), ElementsAre(-3, 0, -0x1p31));
  EXPECT_THAT(divide(DType::kInt64, {7, 0, -0x1p63}, {-1, 0, -1}), ElementsAre(-7, 0, -0x1p63));
  EXPECT_THAT(divide(DType::kUInt8, {255, 254, 9}, {255, 255, 0}), ElementsAre(1, 0, 0));
}

TEST(Binary, NamesWhatIsWrong) {
  const TensorSpec bytes = {DType::kInt8, View({2, 3})};
  const Quantization one = {{1}};
  EXPECT_THAT(RefusalOf(With(PlanBinary, {}), {bytes, {DType::kInt8, View({2})}}),
              HasSubstr("3 ≠ 2"));
  EXPECT_THAT(RefusalOf(With(PlanBinary, {}), {bytes, {}}),
              HasSubstr("a is int8 and b is float32"));
  EXPECT_THAT(RefusalOf(With(PlanBinary, {.a_quantization = one}), {bytes, bytes}),
              HasSubstr("or none"));
  EXPECT_THAT(RefusalOf(With(PlanBinary, {{}, one, Quantization{{1, 1, 1}}, one}), {bytes, bytes}),
              HasSubstr("b_quantization has 3 scales"));
}

TEST(ByteTable, GivesTheEntryOfEveryByte) {
  Random random(1);
  const Planner gather = With(GatherOptions::kDefinition.plan, GatherOptions{});
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    for (const Dims& shape : {Dims{31}, Dims{256}, Dims{3, 5, 1201}}) {
      const Array table = RandomArray(random, dtype, {256});
      Array indices(dtype, shape);
      Array expected(dtype, shape);
      for (int64_t i = 0; i < indices.size(); ++i) {
        const int64_t index = RangeOf(dtype).min + i * 7 % 256;
        indices.Set(i, static_cast<double>(index));
        expected.Set(i, table.Get(index < 0 ? index + 256 : index));
      }
      EXPECT_TRUE(AllGive(random, gather, {Store(table), Store(indices)}, {expected}));
    }
  }
}

}  // namespace

}  // namespace tilewire::test
