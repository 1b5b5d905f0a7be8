// Each op, option and store call of the client, against a server.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <fstream>

#include "tilewire/client/client.h"
#include "tilewire/engine/program/plan.h"  // Its names must not clash with the client's.
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

using absl::StatusCode;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::Not;

class Calls : public testing::Test {
 protected:
  const Client client_ = ServerProcess::Shared().Connect();
  const Tensor a_ = Make({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor b_ = Make({3, 2}, {1, 0, 0, -1, 1, 0});  // a @ b is {4, -2, 10, -5}.
};

TEST_F(Calls, MultiplyByResidentWeightsWithBiasAndActivation) {
  const Tensor bias = Make({2}, {1, 3});
  const auto weights = client_.Put(b_);
  CallInfo info;
  const auto y = client_.MatMul(
      a_, *weights, {.bias = bias, .activation = Activation::kRelu, .call = {.info = &info}});
  EXPECT_THAT(Values(y), ElementsAre(5, 1, 11, 0));
  EXPECT_THAT(y->shape(), ElementsAre(2, 2));
  EXPECT_EQ(info.operations, 24);
  EXPECT_EQ(info.replica, ServerProcess::Shared().address());
  EXPECT_NE(info.isa, "");
}

TEST_F(Calls, ApplyTheOutputStagesInOrder) {
  const auto y = client_.MatMul(a_, b_,
                                {.alpha = 2,
                                 .bias = Make({2}, {1, 2}),
                                 .bias_axis = 0,
                                 .add = Make({}, {4}),
                                 .beta = -0.5,
                                 .activation = Activation::kLeakyRelu,
                                 .slope = 0.5,
                                 .clamp = ClampStage{-4, 16},
                                 .stages = {BiasStage{0}},
                                 .stage_operands = {Make({2}, {100, 200})},
                                 .out_dtype = DType::kFloat16});
  EXPECT_THAT(Values(y), ElementsAre(107, 197.5, 116, 196));
  EXPECT_EQ(y->dtype(), DType::kFloat16);
}

TEST_F(Calls, ReadOperandsOfAnyStrides) {
  const Tensor memory = Small({200});
  const float* data = memory.values<float>().data();
  const Tensor w = Small({4, 5});
  for (const Tensor& x :
       {Tensor(TensorRef(data, {3, 4}, {1, 3})), Tensor(TensorRef(data + 11, {3, 4}, {-4, -1})),
        Tensor(TensorRef(data + 99, {3, 4}, {-20, 2})), Tensor(TensorRef(data, {3, 4}, {0, 3})),
        Tensor(TensorRef(data, {3, 4}, {1, 1})), Tensor(TensorRef(data, {0, 4}, {9, 2}))}) {
    EXPECT_EQ(Values(client_.MatMul(x, w)), Product(x, w)) << ToString(x.strides());
    EXPECT_EQ(Values(client_.Get(Must(client_.Put(x)))), Values(x)) << ToString(x.strides());
  }
}

TEST_F(Calls, WriteIntoTheCallersMemoryAndLeaveItsGaps) {
  const auto written = [&](int first, DimSpan strides) {
    std::array<float, 7> memory = {};
    const Tensor y =
        Must(client_.MatMul(a_, b_, {.out = TensorRef(&memory.at(first), {2, 2}, strides)}));
    EXPECT_EQ(y.data(), &memory.at(first));
    return memory;
  };
  EXPECT_THAT(written(1, {}), ElementsAre(0, 4, -2, 10, -5, 0, 0));
  EXPECT_THAT(written(0, {1, 2}), ElementsAre(4, 10, -2, -5, 0, 0, 0));
  EXPECT_THAT(written(3, {-2, -1}), ElementsAre(-5, 10, -2, 4, 0, 0, 0));
  EXPECT_THAT(written(0, {4, 2}), ElementsAre(4, 0, -2, 0, 10, 0, -5));
  EXPECT_THAT(written(1, {-1, 4}), ElementsAre(10, 4, 0, 0, -5, -2, 0));
}

TEST_F(Calls, RefuseAnOutThatCannotHoldTheResult) {
  std::array<float, 6> memory = {};
  const auto call = [&](Tensor out) { return client_.MatMul(a_, b_, {.out = std::move(out)}); };
  EXPECT_THAT(call(TensorRef(memory.data(), {2, 3})),
              IsRefused("out is float32 [2,3] but result is float32 [2,2]"));
  EXPECT_THAT(call(TensorRef(DType::kInt32, memory.data(), {2, 2})), IsRefused("out is int32"));
  EXPECT_THAT(call(TensorRef(std::as_const(memory).data(), {2, 2})), IsRefused("const"));
  EXPECT_THAT(call(TensorRef(memory.data(), {2, 2}, {0, 1})), IsRefused("out: "));
  EXPECT_THAT(memory, testing::Each(0));
}

TEST_F(Calls, GiveResultsInTheLayoutAskedFor) {
  const Tensor columns = Must(client_.MatMul(a_, b_, {.out_layout = OrderedLayout{{1, 0}}}));
  EXPECT_THAT(columns.strides(), ElementsAre(1, 2));
  EXPECT_THAT(Values(columns), ElementsAre(4, -2, 10, -5));
  const Tensor tiled = Must(client_.MatMul(a_, b_, {.out_layout = Tiling{3, 1}}));
  EXPECT_EQ(tiled.storage().size(), 6 * sizeof(float));
  EXPECT_THAT(Values(client_.Materialize(tiled)), ElementsAre(4, -2, 10, -5));
  EXPECT_THAT(client_.MatMul(a_, b_, {.out_layout = OrderedLayout{{0, 2}}}), IsRefused("result"));
}

TEST_F(Calls, SeeMemoryAndResidentTensorsThroughViewSteps) {
  for (const TensorView& x : {TensorView(a_), TensorView(Must(client_.Put(a_)))}) {
    const TensorView view = x.T()
                                .Flip({0})
                                .Reshape({1, -1})
                                .Expand({3, 6})
                                .Slice({{.stop = 2}, {.step = 2}})
                                .Pad({{0, -1}, {1, 0}}, 9.0);
    EXPECT_THAT(Values(client_.Materialize(view)), ElementsAre(9, 3, 2, 1));
    EXPECT_THAT(Values(client_.Get(Must(client_.Put(view)))), ElementsAre(9, 3, 2, 1));
    EXPECT_THAT(Values(client_.Materialize(x.Slice({{.start = 1}, {.step = -2}}))),
                ElementsAre(6, 4));
    EXPECT_THAT(client_.Materialize(x.Reshape({4})), IsRefused("reshape"));
  }
}

TEST_F(Calls, Convolve) {
  const Tensor x = Make({1, 1, 5}, {1, 2, 3, 4, 5});
  const Tensor ones = Make({1, 1, 3}, {1, 1, 1});
  EXPECT_THAT(Values(client_.Conv(x, ones, {.auto_pad = AutoPad::kSameUpper, .dilations = {2}})),
              ElementsAre(4, 6, 9, 6, 8));
  EXPECT_THAT(Values(client_.Conv(x, ones, {.strides = {2}, .pads = {{2, 0}}})),
              ElementsAre(1, 6, 12));
  const auto grouped = client_.Conv(
      Make<uint8_t>({1, 1, 2}, {3, 5}), Make<int8_t>({2, 1, 1}, {4, 7}),
      {.groups = 2, .channels_last = true}, {.a_zero_points = {1}, .b_zero_points = {2, 3}});
  EXPECT_THAT(Values(grouped), ElementsAre(4, 16));
}

TEST_F(Calls, PackUnpackAndMultiplyTiles) {
  const Tiling tiling{.rows = 2, .columns = 2, .transpose_inner = true};
  const Tensor tiles = Must(client_.Pack(a_, tiling, -1.0));
  EXPECT_THAT(Values(tiles), ElementsAre(1, 4, 2, 5, 3, 6, -1, -1));
  EXPECT_EQ(Values(client_.Unpack(tiles, {2, 3}, tiling)), Values(a_));
  EXPECT_THAT(Values(client_.MatMul(tiles.AsTiled({2, 3}, tiling), b_)),
              ElementsAre(4, -2, 10, -5));
}

TEST_F(Calls, SumIntegersExactlyAndDequantizeThem) {
  const Tensor a = Make<uint8_t>({2}, {255, 255});
  const Tensor b = Make<int8_t>({2, 1}, {127, 127});
  EXPECT_THAT(Values(client_.MatMul(a, b)), ElementsAre(64770));
  const DequantizeStage half{{0.5}};
  EXPECT_THAT(Values(client_.MatMul(a, b, {.dequantize = half, .bias = Make<int32_t>({1}, {2})})),
              ElementsAre(32386));
  EXPECT_THAT(Values(client_.MatMul(a, b, {.dequantize = half, .bias = Make({1}, {2})})),
              ElementsAre(32387));
}

TEST_F(Calls, RequantizeWithEachRounding) {
  const auto requantized = [&](Requantize requantize) {
    return Values(client_.Requantize(Make<int32_t>({1, 3}, {5, -10, 9999}),
                                     {.requantize = std::move(requantize)}));
  };
  EXPECT_THAT(requantized({.scales = {0.25}}), ElementsAre(1, -2, 127));
  EXPECT_THAT(requantized({.scales = {0.25}, .rounding = Rounding::kDouble, .max = 50}),
              ElementsAre(2, -3, 50));
  EXPECT_THAT(requantized(Requantize::Fixed({1 << 30}, {-1}, 10, DType::kUInt8, Rounding::kSingle)),
              ElementsAre(11, 8, 255));
  EXPECT_THAT(
      client_.MatMul(a_, b_, {.activation = Activation::kGelu, .requantize = Requantize{{1}}}),
      IsRefused("only relu"));
}

TEST(RequantizeLike, FormsTheMultiplierAndBoundsAsTheRuntimeDoes) {
  const Requantize::Layer layer{0.1, {0.3}, 2.4, -3, DType::kInt8, Activation::kRelu6};
  const Requantize tflite = Must(Requantize::Like(Runtime::kTfLite, layer));
  EXPECT_THAT(tflite.scales, ElementsAre(double{0.1F} * double{0.3F} / double{2.4F}));
  EXPECT_EQ(tflite.rounding, Rounding::kDouble);
  EXPECT_EQ(tflite.min, -3);
  EXPECT_EQ(tflite.max, 0);  // 6 / 2.4 is a tie.
  const Requantize onnx = Must(Requantize::Like(Runtime::kOnnxRuntime, layer));
  EXPECT_THAT(onnx.scales, ElementsAre(0.1F * 0.3F / 2.4F));
  EXPECT_EQ(onnx.max, -1);
  EXPECT_THAT(Requantize::Like(Runtime::kTfLite, {.weight_scales = {-1}}),
              IsRefused("weight_scales"));
}

TEST_F(Calls, QuantizeByTheRangeAndDequantize) {
  const Tensor x = Make({3}, {-1, 0, 126.5});
  const Client::Quantized q = Must(client_.Quantize(x, {.dtype = DType::kUInt8}));
  EXPECT_THAT(Values(q.values), ElementsAre(0, 2, 255));
  EXPECT_EQ(Values(client_.Dequantize(q.values, q.quantization)), Values(x));
}

TEST_F(Calls, MultiplyByBlockQuantizedWeights) {
  const Tensor x = Small({3, 64});
  const Tensor w = Small({64, 5});
  const TensorRef rows(w.values<float>().data(), {5, 64}, {1, 5});
  for (const DType format : {DType::kQ8_0, DType::kQ4_0}) {
    const Tensor blocks = Must(QuantizeWeights(rows, format));
    const Tensor floats = Must(client_.Dequantize(blocks));
    EXPECT_THAT(Values(floats), testing::Pointwise(testing::DoubleNear(0.5), Values(rows)));
    EXPECT_EQ(Values(client_.MatMul(x, Must(client_.Put(blocks)).T())),
              Values(client_.MatMul(x, TensorView(floats).T())));
  }
  EXPECT_THAT(QuantizeWeights(a_, DType::kQ4_0), IsRefused("no multiple of 32"));
}

TEST_F(Calls, FindListAndDeleteResidentTensors) {
  const auto weights = Must(client_.Put(Small({7, 3}, 99)));
  const auto listed = Field(&TensorInfo::handle, weights.handle());
  EXPECT_THAT(Must(client_.ListTensors()), Contains(listed));
  EXPECT_THAT(Must(client_.LookUp(weights.handle())).shape(), ElementsAre(7, 3));
  EXPECT_TRUE(Must(client_.Delete(weights)));
  EXPECT_FALSE(Must(client_.Delete(weights)));
  EXPECT_THAT(Must(client_.ListTensors()), Not(Contains(listed)));
  EXPECT_THAT(client_.MatMul(weights, b_), Fails(StatusCode::kNotFound, ""));
}

TEST_F(Calls, ExplainWithoutRunning) {
  const CallPlan plan =
      Must(client_.Explain(Operation::MatMul(TensorView(a_).Pad({{1, 0}, {0, 0}}), b_)));
  EXPECT_THAT(plan.results.at("result").shape(), ElementsAre(3, 2));
  EXPECT_THAT(plan.operands, Contains(Field(&CallPlan::OperandInfo::kind, "padded")));
  EXPECT_EQ(plan.steps.size(), 1);
}

TEST_F(Calls, ReportTheServersReasonAndRequestId) {
  const absl::Status status =
      client_.MatMul(a_, a_, {.call = {.metadata = {{"x-request-id", "mine"}}}}).status();
  EXPECT_THAT(status, IsRefused("[2,3]"));
  EXPECT_EQ(ReasonOf(status), "invalid_argument");
  EXPECT_EQ(RequestIdOf(status), "mine");
}

TEST_F(Calls, RefuseBadArgumentsBeforeSending) {
  float number = 0;
  EXPECT_THAT(client_.MatMul(Make({2, 2}, {1}), b_),
              IsRefused("matmul: a: float32 [2,2] takes 16 bytes but has 4"));
  EXPECT_THAT(client_.MatMul(a_, TensorRef(&number, {-1})), IsRefused("matmul: b: "));
  EXPECT_THAT(client_.Put(TensorRef(&number, {2, 2}, {INT64_MIN, INT64_MIN})), IsRefused("put: "));
  EXPECT_THAT(client_.Put(TensorRef(static_cast<float*>(nullptr), {2})), IsRefused("null"));
  EXPECT_THAT(client_.MatMul(a_, b_, {.stages = {AddStage{3}}}), IsRefused("stage_operands"));
  EXPECT_THAT(client_.GetInfo({.metadata = {{"Upper", "x"}}}), IsRefused("metadata"));
  EXPECT_THAT(client_.GetInfo({.metadata = {{"key", "two\nlines"}}}), IsRefused("metadata"));
  for (const char* address :
       {"", "localhost", "localhost:0", "localhost:http", "::1:80", "unix:", "localhost:1,"}) {
    EXPECT_THAT(Client::Connect(address), IsRefused("address")) << address;
  }
}

TEST(Access, ATokenChoosesTheTenant) {
  const TemporaryFolder folder;
  std::ofstream(folder / "tokens") << "red first-test-token\nblue second-test-token\n";
  const ServerProcess server({"--token-file", folder / "tokens"});
  const auto weights = Must(server.Connect({.token = "first-test-token"}).Put(Small({2})));
  EXPECT_THAT(server.Connect({.token = "second-test-token"}).LookUp(weights.handle()),
              Fails(StatusCode::kNotFound, ""));
  EXPECT_THAT(server.Connect().GetInfo(), Fails(StatusCode::kUnauthenticated, ""));
  EXPECT_TRUE(server.Connect().CheckHealth().ok());
}

}  // namespace
}  // namespace tilewire::test
