// Products with each of gemmlowp's output stages, bit for bit against gemmlowp itself.
#define GEMMLOWP_ALLOW_SLOW_SCALAR_FALLBACK
#include <gemmlowp/public/gemmlowp.h>
#include <gtest/gtest.h>

#include <tuple>

#include "tilewire/tests/engine/oracle/problem.h"

namespace tilewire::test {
namespace {

using enum DType;
using gemmlowp::MapOrder;
using gemmlowp::VectorShape;

class Gemmlowp : public ::testing::TestWithParam<int> {
 protected:
  static constexpr int kRows = 11;
  static constexpr int kColumns = 21;

  int32_t Int(int64_t low, int64_t high) { return static_cast<int32_t>(random_.Int(low, high)); }

  std::vector<int32_t> Ints(int count, int64_t low, int64_t high) {
    std::vector<int32_t> values(count);
    for (int32_t& value : values) value = Int(low, high);
    return values;
  }

  // Runs gemmlowp's stages one at a time, which spares compiling its product for each pipeline.
  template <typename Output, typename... Theirs>
  Array Evaluate(DType dtype, const Theirs&... stages) {
    std::vector<int32_t> sums(int64_t{kRows} * kColumns);
    const auto matrix = [](const Array& array) {
      return gemmlowp::MatrixMap<const uint8_t, MapOrder::RowMajor>(
          reinterpret_cast<const uint8_t*>(array.bytes.data()), array.shape[0], array.shape[1]);
    };
    gemmlowp::MatrixMap<int32_t, MapOrder::RowMajor> result(sums.data(), kRows, kColumns);
    gemmlowp::GemmContext context;
    gemmlowp::GemmWithOutputPipeline<uint8_t, int32_t, gemmlowp::DefaultL8R8BitDepthParams>(
        &context, matrix(a_), matrix(b_), &result, a_offset_, b_offset_, std::tuple<>());

    using Block = gemmlowp::RegisterBlock<int32_t, 1, 1>;
    const std::tuple pipeline(stages...);
    const gemmlowp::OutputPipelineExecutor<std::tuple<Theirs...>, Block> executor(pipeline);
    Array array(dtype, {kRows, kColumns});
    gemmlowp::MatrixMap<Output, MapOrder::RowMajor> output(
        reinterpret_cast<Output*>(array.bytes.data()), kRows, kColumns);
    for (int row = 0; row < kRows; ++row) {
      for (int column = 0; column < kColumns; ++column) {
        Block block;
        block.buf.reg[0] = result(row, column);
        executor.Execute(block, &output, row, column, row, column);
      }
    }
    return array;
  }

  Problem Ours(const std::vector<Stage>& stages, const std::vector<int32_t>& bias = {}) const {
    return Product({a_, b_, Array(kInt32, {std::ssize(bias)}, {bias.begin(), bias.end()})},
                   {{-a_offset_}, {-b_offset_}, stages});
  }

 private:
  Random random_{static_cast<uint64_t>(GetParam())};
  Array a_ = RandomArray(random_, kUInt8, {kRows, Int(1, 90)});
  Array b_ = RandomArray(random_, kUInt8, {a_.shape[1], kColumns});
  int32_t a_offset_ = Int(-300, 50);
  int32_t b_offset_ = Int(-140, -115);
};

TEST_P(Gemmlowp, IntegerScale) {
  const gemmlowp::OutputStageQuantizeDownInt32ToUint8Scale scale{Int(0, 99'999), Int(1, 9), 12};
  const IntegerScaleStage ours{{scale.result_offset}, {scale.result_mult_int}, 12};
  EXPECT_TRUE(
      Gives(Ours({ours, CastStage{kUInt8}}),
            Evaluate<uint8_t>(kUInt8, scale, gemmlowp::OutputStageSaturatingCastToUint8())));
}

TEST_P(Gemmlowp, IntegerScaleForEachRowAndTruncatingCast) {
  const IntegerScaleStage ours{Ints(kRows, -999, 999), Ints(kRows, 1, 9), Int(0, 12), 0};
  const gemmlowp::OutputStageQuantizeDownInt32ToUint8ScalePC<VectorShape::Col> scale{
      {ours.offsets.data(), kRows}, {ours.multipliers.data(), kRows}, ours.shift};
  EXPECT_TRUE(
      Gives(Ours({ours, CastStage{kUInt8, true}}),
            Evaluate<uint8_t>(kUInt8, scale, gemmlowp::OutputStageTruncatingCastToUint8())));
}

TEST_P(Gemmlowp, BiasByColumnFixedPointAndClamp) {
  const std::vector<int32_t> values = Ints(kColumns, -99'999, 99'999);
  using Row = gemmlowp::VectorMap<const int32_t, VectorShape::Row>;
  const gemmlowp::OutputStageBiasAddition<Row> bias{{values.data(), kColumns}};
  const gemmlowp::OutputStageQuantizeDownInt32ByFixedPoint scale{Int(1 << 30, INT32_MAX),
                                                                 Int(8, 12), Int(-20, 20)};
  const RequantizeStage ours{{},
                             {scale.result_fixedpoint_multiplier},
                             {-scale.result_shift},
                             scale.result_offset_after_shift,
                             Rounding::kDouble};
  EXPECT_TRUE(Gives(Ours({BiasStage{2}, ours, ClampStage{-90, 100}, CastStage{kInt8}}, values),
                    Evaluate<int8_t>(kInt8, bias, scale, gemmlowp::OutputStageClamp{-90, 100},
                                     gemmlowp::OutputStageSaturatingCastToInt8())));
}

TEST_P(Gemmlowp, BiasByRowAndExponentsForEachRow) {
  const std::vector<int32_t> values = Ints(kRows, -99'999, 99'999);
  using Column = gemmlowp::VectorMap<const int32_t, VectorShape::Col>;
  const gemmlowp::OutputStageBiasAddition<Column> bias{{values.data(), kRows}};
  const RequantizeStage ours{{},           Ints(kRows, 0, INT32_MAX), Ints(kRows, -9, 3),
                             Int(-99, 99), Rounding::kDouble,         0};
  const gemmlowp::OutputStageScaleInt32ByFixedPointAndExponentPC<VectorShape::Col> scale{
      {ours.multipliers.data(), kRows}, {ours.exponents.data(), kRows}, ours.zero_point};
  EXPECT_TRUE(
      Gives(Ours({BiasStage{2, 0}, ours, CastStage{kInt16}}, values),
            Evaluate<int16_t>(kInt16, bias, scale, gemmlowp::OutputStageSaturatingCastToInt16())));
}

TEST_P(Gemmlowp, FixedPointTanh) {
  const gemmlowp::OutputStageTanh tanh{Int(-999, 999), Int(1, 4 << (2 * GetParam()))};
  const FixedPointTanhStage ours{tanh.real_zero_as_int32, tanh.real_amplitude_as_int32};
  EXPECT_TRUE(Gives(Ours({ours}), Evaluate<int32_t>(kInt32, tanh)));
}

INSTANTIATE_TEST_SUITE_P(Seed, Gemmlowp, ::testing::Range(0, 10));

}  // namespace
}  // namespace tilewire::test
