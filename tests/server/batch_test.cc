// Calls that wait together run as one, and none can tell but by CallInfo.batch_size.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "tilewire/tests/server/concurrency.h"
#include "tilewire/tests/server/harness.h"

namespace tilewire::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Reply = absl::StatusOr<v1::ExecuteResponse>;

const v1::CallInfo& InfoOf(const v1::ExecuteResponse& reply) {
  if (reply.has_run()) return reply.run().info();
  return reply.has_conv() ? reply.conv().info() : reply.matmul().info();
}

std::string ResultOf(const v1::ExecuteResponse& reply) {
  if (reply.has_run()) return reply.run().outputs().at("y").SerializeAsString();
  return (reply.has_conv() ? reply.conv().result() : reply.matmul().result()).SerializeAsString();
}

class BatchTest : public ::testing::Test {
 protected:
  template <typename Element>
  static v1::Tensor Dense(v1::Dtype dtype, const Dims& shape,
                          const std::vector<Element>& elements) {
    v1::Tensor tensor;
    tensor.set_dtype(dtype);
    tensor.mutable_layout()->mutable_shape()->Assign(shape.begin(), shape.end());
    tensor.set_data(BytesOfVector(elements));
    return tensor;
  }

  v1::Tensor Floats(const Dims& shape) {
    std::vector<float> elements(static_cast<size_t>(ElementCount(shape)));
    for (float& element : elements) element = std::normal_distribution<float>()(random_);
    return Dense(v1::DTYPE_FLOAT32, shape, elements);
  }

  v1::Tensor Put(const v1::Tensor& tensor, TenantId tenant = 0) {
    v1::ExecuteRequest request;
    *request.mutable_put_tensor()->mutable_tensor() = tensor;
    v1::Tensor resident;
    resident.set_handle(server_.Unary(request, {tenant}).value().put_tensor().tensor().handle());
    return resident;
  }

  static v1::ExecuteRequest Product(const v1::Tensor& a, const v1::Tensor& b,
                                    const v1::Tensor* bias = nullptr) {
    v1::ExecuteRequest request;
    v1::MatMulRequest& matmul = *request.mutable_matmul();
    *matmul.mutable_a() = a;
    *matmul.mutable_b() = b;
    if (bias != nullptr) *matmul.add_stages()->mutable_bias()->mutable_values() = *bias;
    return request;
  }

  // The program's first node is a product, which gets the weights.
  std::string LoadProgram(const std::string& text, const v1::Tensor& weights) {
    v1::ExecuteRequest load = ParseRequest("load_program { program { " + text + " } }");
    v1::Node& first = *load.mutable_load_program()->mutable_program()->mutable_nodes(0);
    *first.mutable_matmul()->mutable_b() = weights;
    return server_.Unary(load).value().load_program().handle();
  }

  static v1::ExecuteRequest RunOf(const std::string& handle, const v1::Tensor& x) {
    v1::ExecuteRequest request;
    request.mutable_run()->set_handle(handle);
    (*request.mutable_run()->mutable_inputs())["x"] = x;
    return request;
  }

  // Makes all of the calls wait, in order, and then lets them go.
  std::vector<Reply> RunTogether(
      const std::vector<v1::ExecuteRequest>& requests, std::vector<Origin> origins = {},
      const std::function<void()>& while_queued = [] {}) {
    origins.resize(requests.size());
    Scheduler& scheduler = server_.resources().scheduler;
    std::vector<std::future<Reply>> pending;
    {
      const Blocker blocker(scheduler, 1);
      for (size_t i = 0; i < requests.size(); ++i) {
        pending.push_back(std::async(std::launch::async,
                                     [&, i] { return server_.Unary(requests[i], origins[i]); }));
        WaitUntil([&] { return scheduler.stats().queued == std::ssize(pending); });
      }
      while_queued();
    }
    std::vector<Reply> replies;
    for (auto& reply : pending) replies.push_back(reply.get());
    EXPECT_EQ(server_.reserved_bytes(), 0);
    return replies;
  }

  // Each call's batch size, after checking that it gets the bits that it gets alone.
  std::vector<int> BatchSizes(const std::vector<v1::ExecuteRequest>& requests,
                              std::vector<Origin> origins = {}) {
    origins.resize(requests.size());
    const std::vector<Reply> replies = RunTogether(requests, origins);
    std::vector<int> sizes;
    for (size_t i = 0; i < requests.size(); ++i) {
      const v1::ExecuteResponse alone = server_.Unary(requests[i], origins[i]).value();
      EXPECT_EQ(InfoOf(alone).batch_size(), 1);
      EXPECT_TRUE(ResultOf(replies[i].value()) == ResultOf(alone)) << "call " << i;
      sizes.push_back(InfoOf(replies[i].value()).batch_size());
    }
    return sizes;
  }

  Harness server_;
  std::mt19937 random_{1};
};

TEST_F(BatchTest, JoinsMatricesAndVectorsOfAnyHeight) {
  const v1::Tensor w = Put(Floats({70, 33}));
  const v1::Tensor bias = Floats({33});
  EXPECT_THAT(BatchSizes({Product(Floats({1, 70}), w, &bias), Product(Floats({70}), w, &bias),
                          Product(Floats({9, 70}), w, &bias)}),
              ElementsAre(3, 3, 3));
}

TEST_F(BatchTest, KeepsOtherWeightsOptionsAndTenantsApart) {
  const v1::Tensor weights = Floats({16, 8});
  const v1::Tensor w = Put(weights);
  Put(weights, 1);
  const v1::Tensor bias = Floats({8});
  const v1::Tensor other_bias = Floats({8});
  const v1::Tensor x = Floats({2, 16});
  v1::ExecuteRequest scaled = Product(x, w, &bias);
  scaled.mutable_matmul()->add_stages()->mutable_scale()->set_alpha(2);
  EXPECT_THAT(BatchSizes({Product(x, w, &bias), Product(x, w, &bias), Product(x, w, &other_bias),
                          Product(x, Put(Floats({16, 8})), &bias), scaled, Product(x, w, &bias)},
                         {{0}, {1}}),
              ElementsAre(2, 1, 1, 1, 1, 2));
}

TEST_F(BatchTest, OneCallersNaNsStayInItsOwnRows) {
  const v1::Tensor w = Put(Floats({4, 5}));
  const std::vector<float> nans(4, std::numeric_limits<float>::quiet_NaN());
  EXPECT_THAT(
      BatchSizes({Product(Floats({1, 4}), w), Product(Dense(v1::DTYPE_FLOAT32, {1, 4}, nans), w),
                  Product(Floats({1, 4}), w)}),
      ElementsAre(3, 3, 3));
}

TEST_F(BatchTest, OneCallersOverflowFailsOnlyThatCaller) {
  constexpr int64_t kDepth = 34'000;  // 255 * 255 * 34000 exceeds 2^31.
  const auto filled = [](const Dims& shape, uint8_t value) {
    return Dense(v1::DTYPE_UINT8, shape, std::vector<uint8_t>(kDepth, value));
  };
  const v1::Tensor w = Put(filled({kDepth, 1}, 255));
  const std::vector<Reply> replies =
      RunTogether({Product(filled({1, kDepth}, 255), w), Product(filled({1, kDepth}, 1), w)});
  EXPECT_TRUE(absl::IsOutOfRange(replies[0].status())) << replies[0].status();
  EXPECT_EQ(replies[1].value().matmul().result().data(), BytesOfVector<int32_t>({255 * kDepth}));
}

TEST_F(BatchTest, AProgramThatFailsOnOneCallersDataNamesTheNodeAndServesTheOthers) {
  constexpr int kDepth = 34'000;
  const std::string handle = LoadProgram(
      "inputs { name: 'x' dtype: DTYPE_UINT8 shape: [-1, 34000] }"
      "nodes { name: 'sum' matmul { a { name: 'x' } } } outputs { name: 'y' value { name: 'sum' } "
      "}",
      Dense(v1::DTYPE_UINT8, {kDepth, 1}, std::vector<uint8_t>(kDepth, 255)));
  const auto run = [&](uint8_t x) {
    return RunOf(handle, Dense(v1::DTYPE_UINT8, {1, kDepth}, std::vector<uint8_t>(kDepth, x)));
  };
  EXPECT_THAT(BatchSizes({run(1), run(2), run(3)}), ElementsAre(3, 3, 3));

  const std::vector<Reply> replies = RunTogether({run(1), run(255), run(3)});
  EXPECT_TRUE(absl::IsOutOfRange(replies[1].status())) << replies[1].status();
  EXPECT_THAT(std::string(replies[1].status().message()), HasSubstr("node \"sum\""));
  for (const int i : {0, 2}) {
    EXPECT_EQ(replies[i].value().run().outputs().at("y").data(),
              BytesOfVector<int32_t>({(i + 1) * 255 * kDepth}));
  }
}

TEST_F(BatchTest, CallersWhoMeetANewSizeAtOnceShareOnePlan) {
  Harness server([](Limits& limits) { limits.max_batch = 1; });
  for (int64_t rows = 1; rows <= 20; ++rows) {
    const v1::ExecuteRequest request = Product(Floats({rows, 16}), Floats({16, 8}));
    InParallel(4, [&](int /*thread*/) { EXPECT_TRUE(server.Unary(request).ok()); });
    EXPECT_EQ(server.resources().plans.stats().misses, rows);
  }
}

TEST_F(BatchTest, CancellingTheFirstCallerDoesNotCancelTheRest) {
  const v1::ExecuteRequest request = Product(Floats({3, 16}), Put(Floats({16, 8})));
  Switch first;
  const std::vector<Reply> replies =
      RunTogether({request, request, request}, {{0, &first}}, [&] { first.Cancel(); });
  const std::string expected = ResultOf(server_.Unary(request).value());
  EXPECT_EQ(ResultOf(replies[1].value()), expected);
  EXPECT_EQ(ResultOf(replies[2].value()), expected);
}

TEST_F(BatchTest, JoinsTheImagesOfConvolutions) {
  const v1::Tensor w = Put(Floats({4, 3, 3, 3}));
  const auto conv = [&](const Dims& shape) {
    v1::ExecuteRequest request;
    *request.mutable_conv()->mutable_x() = Floats(shape);
    *request.mutable_conv()->mutable_w() = w;
    return request;
  };
  EXPECT_THAT(BatchSizes({conv({1, 3, 6, 6}), conv({1, 3, 7, 6}), conv({2, 3, 6, 6})}),
              ElementsAre(2, 1, 2));
}

TEST_F(BatchTest, JoinsRunsOfAProgramThatDeclaresOneRow) {
  const std::string handle = LoadProgram(
      "inputs { name: 'x' dtype: DTYPE_FLOAT32 shape: [1, 16] }"
      "nodes { name: 'm' matmul { a { name: 'x' } } } outputs { name: 'y' value { name: 'm' } }",
      Floats({16, 8}));
  EXPECT_THAT(BatchSizes({RunOf(handle, Floats({1, 16})), RunOf(handle, Floats({1, 16}))}),
              ElementsAre(2, 2));
}

TEST_F(BatchTest, JoinsRunsOfAProgramOnlyWhereItsRowsAreIndependent) {
  for (const auto& [axis, expected] : {std::pair(1, 2), std::pair(0, 1)}) {
    const std::string program = absl::StrCat(
        "inputs { name: 'x' dtype: DTYPE_FLOAT32 shape: [-1, 16] }"
        "nodes { name: 'm' matmul { a { name: 'x' } } } outputs { name: 'y' value { name: 's' } }"
        "nodes { name: 's' softmax { x { name: 'm' } axis: ",
        axis, " } }");
    const std::string handle = LoadProgram(program, Floats({16, 8}));
    EXPECT_THAT(BatchSizes({RunOf(handle, Floats({2, 16})), RunOf(handle, Floats({3, 16}))}),
                ElementsAre(expected, expected));
  }
}

}  // namespace
}  // namespace tilewire::server
