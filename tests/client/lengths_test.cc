// Named lengths, the ops that are sent by name, and lists that travel as tensors.
#include <gmock/gmock.h>

#include <cmath>

#include "tilewire/client/client.h"
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

class Lengths : public testing::Test {
 protected:
  const Client client_ = ServerProcess::Shared().Connect();
  GraphBuilder g_;
};

TEST_F(Lengths, LetOneProgramServeEverySize) {
  const TensorView x = g_.Input("x", DType::kFloat32, {"batch", "length"});
  const TensorView table = Make({4}, {10, 20, 30, 40});
  const Program program = Must(
      client_.Load(g_, {{"sum", (x + table.Slice(0, 0, "length")).Reshape({"batch * length"})},
                        {"padded", table.Slice(0, "-batch", 4).PadBy({{"length - 1", 0}}, 7.0)},
                        {"repeated", table.Slice(0, 0, 1).Expand({"max(batch, length)"})},
                        {"positions", g_.Arange("length", 0, -1)}}));
  EXPECT_THAT(program.inputs()[0].shape, ElementsAre(kAnyLength, kAnyLength));

  const Program::Outputs wide = Must(program.Run({{"x", Make({1, 3}, {1, 2, 3})}}));
  EXPECT_THAT(Values(wide.at("sum")), ElementsAre(11, 22, 33));
  EXPECT_THAT(Values(wide.at("padded")), ElementsAre(7, 7, 40));
  EXPECT_THAT(Values(wide.at("repeated")), ElementsAre(10, 10, 10));
  EXPECT_THAT(Values(wide.at("positions")), ElementsAre(3, 2, 1));
  const Program::Outputs tall = Must(program.Run({{"x", Make({2, 1}, {1, 2})}}));
  EXPECT_THAT(Values(tall.at("sum")), ElementsAre(11, 12));
  EXPECT_THAT(Values(tall.at("padded")), ElementsAre(30, 40));
}

TEST_F(Lengths, ThatDifferAreRefusedByName) {
  const TensorView x = g_.Input("x", DType::kFloat32, {"n", "n"});
  const Program program = Must(client_.Load(g_, {{"y", x.T()}}));
  EXPECT_THAT(program.Run({{"x", Small({2, 3})}}), IsRefused("axis 1 (n) is 3, but it is 2"));
}

TEST_F(Lengths, ReachTheOpsThatAreSentByName) {
  const TensorView x = g_.Input("x", DType::kFloat32, {"batch", 2});
  const NamedTensors outputs = {
      {"abs", g_.Abs(x)},
      {"erf", g_.Erf(x.Slice(0, 0, 1))},
      {"exp", g_.Exp(x.Slice(0, 0, 1))},
      {"max", g_.ReduceMax(x, {1})},
      {"min", g_.ReduceMin(x)},
  };
  const Program::Outputs y =
      Must(Must(client_.Load(g_, outputs)).Run({{"x", Make({2, 2}, {0, 1, -2, -3})}}));
  EXPECT_THAT(Values(y.at("abs")), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Values(y.at("erf")), ElementsAre(0, DoubleNear(std::erf(1.0), 1e-6)));
  EXPECT_THAT(Values(y.at("exp")), ElementsAre(1, DoubleNear(std::exp(1.0), 1e-6)));
  EXPECT_THAT(Values(y.at("max")), ElementsAre(1, -2));
  EXPECT_THAT(Values(y.at("min")), ElementsAre(-3));
}

TEST_F(Lengths, OfListsHaveNoLimit) {
  constexpr int64_t kRows = 1'100'000;
  std::vector<double> scales(kRows);
  std::vector<int32_t> zero_points(kRows);
  std::vector<double> expected(kRows);
  for (int64_t row = 0; row < kRows; ++row) {
    scales[row] = static_cast<double>(row % 7);
    zero_points[row] = static_cast<int32_t>(row % 5) - 2;
    expected[row] = (3 - zero_points[row]) * scales[row];
  }
  const Tensor a = Make<int8_t>({kRows, 1}, std::vector<int8_t>(kRows, 3));
  const Tensor b = Make<int8_t>({1, 1}, {1});
  ProductOptions options = {.a_zero_points = zero_points, .dequantize = DequantizeStage{scales, 0}};
  EXPECT_TRUE(Values(client_.MatMul(a, b, options)) == expected);
  EXPECT_TRUE(Values(client_.Dequantize(a, {scales, zero_points, 0})) == expected);

  options.dequantize = DequantizeStage{.axis = 0, .scales_operand = 0};
  options.stage_operands = {Must(client_.Put(Make<double>({kRows}, scales)))};
  EXPECT_TRUE(Values(client_.MatMul(a, b, options)) == expected);
}

}  // namespace
}  // namespace tilewire::test
