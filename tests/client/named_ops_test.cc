// The builder's methods for ops that are sent by name give each argument its right name and place.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "tilewire/client/client.h"
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

using Combine = GraphBuilder::Combine;

Tensor Indices(DimSpan shape, std::vector<int64_t> values) { return {std::move(values), shape}; }

class NamedOps : public testing::Test {
 protected:
  void Expect(const TensorView& result, std::vector<double> values) {
    outputs_.emplace_back(absl::StrCat("case ", outputs_.size()),
                          g_.Astype(result, DType::kFloat64));
    expected_.push_back(std::move(values));
  }

  void TearDown() override {
    const Program program = Must(ServerProcess::Shared().Connect().Load(g_, outputs_));
    const Program::Outputs results = Must(program.Run({{"x", Make({2, 2}, {1, -2, 4, 3})}}));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const std::string& name = outputs_[i].first;
      EXPECT_THAT(Values(results.at(name)),
                  testing::Pointwise(testing::DoubleNear(1e-4), expected_[i]))
          << name;
    }
  }

  GraphBuilder g_;
  const TensorView x_ = g_.Input("x", DType::kFloat32, {"rows", 2});

 private:
  NamedTensors outputs_;
  std::vector<std::vector<double>> expected_;
};

TEST_F(NamedOps, FunctionsOfOneElement) {
  const Tensor half = Make({}, {0.5});
  Expect(g_.Floor(half), {std::floor(0.5)});
  Expect(g_.Ceil(half), {std::ceil(0.5)});
  Expect(g_.Sqrt(half), {std::sqrt(0.5)});
  Expect(g_.Exp(half), {std::exp(0.5)});
  Expect(g_.Expm1(half), {std::expm1(0.5)});
  Expect(g_.Log(half), {std::log(0.5)});
  Expect(g_.Log1p(half), {std::log1p(0.5)});
  Expect(g_.Erf(half), {std::erf(0.5)});
  Expect(g_.Sin(half), {std::sin(0.5)});
  Expect(g_.Cos(half), {std::cos(0.5)});
  Expect(g_.Tan(half), {std::tan(0.5)});
  Expect(g_.Asin(half), {std::asin(0.5)});
  Expect(g_.Acos(half), {std::acos(0.5)});
  Expect(g_.Atan(half), {std::atan(0.5)});
  Expect(g_.Sinh(half), {std::sinh(0.5)});
  Expect(g_.Cosh(half), {std::cosh(0.5)});
  Expect(g_.Asinh(half), {std::asinh(0.5)});
  Expect(g_.Atanh(half), {std::atanh(0.5)});
  Expect(g_.Acosh(Make({}, {2})), {std::acosh(2.0)});
  Expect(g_.Softplus(half), {std::log1p(std::exp(0.5))});
  Expect(g_.Round(x_ / 2), {0, -1, 2, 2});
  Expect(g_.Abs(x_), {1, 2, 4, 3});
  Expect(g_.Negative(x_), {-1, 2, -4, -3});
  Expect(g_.Sign(x_), {1, -1, 1, 1});
}

TEST_F(NamedOps, FunctionsOfTwoElements) {
  Expect(g_.Maximum(x_, 2), {2, 2, 4, 3});
  Expect(g_.Minimum(2, x_), {1, -2, 2, 2});
  Expect(g_.Power(2, x_), {2, 0.25, 16, 8});
  Expect(g_.Prelu(x_, 0.5), {1, -1, 4, 3});
  Expect(g_.Remainder(x_, 3), {1, 1, 1, 0});
  Expect(g_.Fmod(x_, 3), {1, -2, 1, 0});
  Expect(g_.Equal(x_, 3), {0, 0, 0, 1});
  Expect(g_.NotEqual(x_, 3), {1, 1, 1, 0});
  Expect(g_.Less(x_, 3), {1, 1, 0, 0});
  Expect(g_.LessEqual(x_, 3), {1, 1, 0, 1});
  Expect(g_.GreaterEqual(x_, 3), {0, 0, 1, 1});
  Expect(g_.Where(g_.LogicalNot(g_.Greater(x_, 3)), x_, 9), {1, -2, 9, 3});

  const Tensor a = Indices({}, {-7});
  const Tensor b = Indices({}, {3});
  Expect(g_.TruncateDivide(a, b), {-2});
  Expect(g_.BitwiseAnd(a, b), {1});
  Expect(g_.BitwiseOr(a, b), {-5});
  Expect(g_.BitwiseXor(a, b), {-6});
  Expect(g_.ShiftLeft(a, b), {-56});
  Expect(g_.ShiftRight(a, b), {-1});
}

TEST_F(NamedOps, Indexing) {
  const Tensor column = Indices({2, 1}, {1, 0});
  Expect(g_.Gather(x_, Indices({1}, {-1}), 1), {-2, 3});
  Expect(g_.GatherElements(x_, column, 1), {-2, 4});
  Expect(g_.GatherNd(x_, column), {4, 3, 1, -2});
  Expect(g_.GatherNd(x_, column, 1), {-2, 4});
  Expect(g_.ScatterNd(x_, column, x_), {4, 3, 1, -2});
  Expect(g_.ScatterNd(x_, column, x_, Combine::kAdd), {5, 1, 5, 1});
  Expect(g_.ScatterNd(x_, column, x_, Combine::kMaximum), {4, 3, 4, 3});
  Expect(g_.ScatterNd(x_, column, x_, Combine::kMinimum), {1, -2, 1, -2});
  Expect(g_.ScatterElements(x_, column, Make({2, 1}, {2, 3}), 1, Combine::kMultiply),
         {1, -4, 12, 3});
  Expect(g_.Tril(x_), {1, 0, 4, 3});
  Expect(g_.Triu(x_, "rows - 1"), {0, -2, 0, 0});
}

TEST_F(NamedOps, ReductionsAndNorms) {
  Expect(g_.ReduceSum(x_), {6});
  Expect(g_.ReduceMean(x_, {0}), {2.5, 0.5});
  Expect(g_.ReduceProd(x_, {1}, true) + x_, {-1, -4, 16, 15});
  Expect(g_.Argmax(x_ * 0, 1, false, true), {1, 1});
  Expect(g_.Argmin(x_, 1), {1, 1});
  Expect(g_.Cumsum(x_, 1, true), {0, 1, 0, 4});
  Expect(g_.Cumsum(x_, 0, false, true), {5, 1, 4, 3});

  const Tensor pair = Make({1, 2}, {3, -4});
  const Tensor scale = Make({2}, {2, 3});
  Expect(g_.LogSoftmax(pair, 0), {0, 0});
  Expect(g_.RmsNorm(pair, scale, -1, 12.5), {1.2, -2.4});
  Expect(g_.LpNorm(pair, -1, 1), {3.0 / 7, -4.0 / 7});
  Expect(g_.GroupNorm(TensorView(pair).Reshape({1, 2, 1}), 1, scale, Make({2}, {1, 1})), {3, -2});
  Expect(g_.InstanceNorm(x_.Reshape({1, 2, 2}), scale, {}, 0), {2, -2, 3, -3});
}

TEST_F(NamedOps, EinsumAndResize) {
  using enum Resampling::Coordinates;
  Expect(g_.Einsum("ij,kj", {x_, x_}), {5, -2, -2, 25});
  Expect(g_.Resize(x_, {.axes = {1}, .scales = {2}}), {1, 1, -2, -2, 4, 4, 3, 3});
  Expect(g_.Resize(x_, {.axes = {0},
                        .sizes = {"rows + 1"},
                        .mode = Resampling::Mode::kLinear,
                        .coordinates = kAlignCorners}),
         {1, -2, 2.5, 0.5, 4, 3});
  Expect(g_.Resize(x_, {.axes = {1},
                        .sizes = {3},
                        .coordinates = kTfCropAndResize,
                        .rounding = Resampling::Rounding::kCeil,
                        .region = {0, 1.5},
                        .outside_value = 9}),
         {1, -2, 9, 4, 3, 9});
}

TEST_F(NamedOps, AttentionAndRotary) {
  const TensorView zeros = x_ * 0;
  Expect(g_.Attention(x_, x_, x_, {.scale = 0}), {2.5, 0.5, 2.5, 0.5});
  Expect(g_.Attention(zeros, x_, x_,
                      {.causal = true, .causal_offset = "1 - rows", .zero_masked_rows = true}),
         {0, 0, 1, -2});
  Expect(g_.Attention(zeros, x_, x_, {.mask = g_.Greater(x_, 0)}), {1, -2, 2.5, 0.5});
  Expect(g_.Attention(zeros, x_, x_, {.bias = Make({2}, {0, std::numbers::ln2})}),
         {3, 4.0 / 3, 3, 4.0 / 3});
  const TensorView row = x_.Reshape({4});
  Expect(g_.Rotary(row, Make({2}, {0, 1}), Make({2}, {1, 0})), {-4, -2, 1, 3});
  Expect(g_.Rotary(row, Make({2}, {0, 1}), Make({2}, {1, 0}), true), {2, 1, 4, 3});
}

}  // namespace
}  // namespace tilewire::test
