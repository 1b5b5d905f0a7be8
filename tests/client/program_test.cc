// Graphs: building, loading, running, saving, and loading again.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "tilewire/client/client.h"
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

class Programs : public testing::Test {
 protected:
  Program LoadProduct(const Client& client) {
    GraphBuilder graph;
    const TensorView x = graph.Input("x", DType::kFloat32, {kAnyLength, 64});
    return Must(client.Load(graph, {{"y", graph.Named("dense").MatMul(x, w_)}}));
  }

  const Client client_ = ServerProcess::Shared().Connect();
  const Tensor x_ = Small({3, 64});
  const Tensor w_ = Small({64, 32});
  GraphBuilder g_;
};

TEST_F(Programs, SearchAResidentMatrix) {
  const auto rows = Must(client_.Put(Make({3, 2}, {1, 0, 0, 1, 1, 1})));
  const auto [scores, ids] =
      g_.TopK(g_.MatMul(g_.Input("q", DType::kFloat32, {kAnyLength, 2}), rows.T()), 2);
  const Program search = Must(client_.Load(g_, {{"scores", scores}, {"ids", ids}}));
  const Program::Outputs found = Must(search.Start({{"q", Make({2, 2}, {2, 1, -1, 3})}}).Get());
  EXPECT_THAT(Values(found.at("scores")), ElementsAre(3, 2, 3, 2));
  EXPECT_THAT(found.at("ids").values<int64_t>(), ElementsAre(2, 0, 1, 2));
}

TEST_F(Programs, HaveEveryOp) {
  const TensorView x = g_.Input("x", DType::kFloat32, {1, 1, 4});
  const Tensor pair = Make({1, 1, 2}, {1, 2});
  const GraphBuilder::Quantized q = g_.Quantize(x, {.quantization = {.scales = {0.5}}});
  const Quantization half{.scales = {0.5}};
  const NamedTensors outputs = {
      {"arithmetic", (2 * x - 1) / (x + x)},
      {"relu", g_.Activate(x, Activation::kRelu)},
      {"conv", g_.Conv(x, pair, {.strides = {2}})},
      {"transposed", g_.ConvTranspose(pair, pair, {.strides = {2}}, {}, {1})},
      {"max", g_.MaxPool(x, {.kernel = {2}})},
      {"mean", g_.AveragePool(x)},
      {"concat", g_.Concat({x.Slice({{}, {}, {.start = 3}}), pair}, -1)},
      {"softmax", g_.Softmax(x * 0)},
      {"norm", g_.LayerNorm(x.Reshape({2, 2}), Make({2}, {2, 3}), Make({}, {1}))},
      {"quantized",
       g_.Dequantize(g_.Add(q.values, q.values, ElementQuantization{half, half, half}), half)},
      {"scales", q.scales},
      {"tiles", g_.Apply(Operation::Pack(x, {1, 3}))}};
  const std::map<std::string, std::vector<double>> expected = {
      {"arithmetic", {0.5, 1.25, 0.875, 0.75}},
      {"relu", {1, 0, 4, 2}},
      {"conv", {-3, 8}},
      {"transposed", {1, 2, 2, 4, 0}},
      {"max", {1, 4}},
      {"mean", {1.25}},
      {"concat", {2, 1, 2}},
      {"softmax", {0.25, 0.25, 0.25, 0.25}},
      {"norm", {3, -2, 3, -2}},
      {"quantized", {2, -4, 8, 4}},
      {"scales", {0.5}},
      {"tiles", {1, -2, 4, 2, 0, 0}}};
  const Program::Outputs results =
      Must(Must(client_.Load(g_, outputs)).Run({{"x", Make({1, 1, 4}, {1, -2, 4, 2})}}));
  for (const auto& [name, values] : expected) {
    EXPECT_THAT(Values(results.at(name)), Pointwise(DoubleNear(1e-4), values)) << name;
  }
}

TEST_F(Programs, WriteIntoOutProfileAndExplain) {
  const Program program = LoadProduct(client_);
  const Tensor out = Must(Tensor::Allocate(DType::kFloat32, {3, 32}, OrderedLayout{{1, 0}}));
  CallInfo info;
  ASSERT_TRUE(
      program.Run({{"x", x_}}, {.out = {{"y", out}}, .profile = true, .call = {.info = &info}})
          .ok());
  EXPECT_EQ(Values(out), Product(x_, w_));
  EXPECT_THAT(info.steps.at(0).nodes, ElementsAre("dense"));
  EXPECT_THAT(Must(program.Explain({{"x", x_}})).results.at("y").shape(), ElementsAre(3, 32));
  EXPECT_THAT(program.Run({{"x", x_}}, {.out = {{"z", out}}}), IsRefused("no output named z"));
  EXPECT_THAT(program.Run({}), IsRefused("x"));
}

TEST_F(Programs, AreUploadedAgainAfterARestart) {
  ServerProcess server;
  const Client client = server.Connect({});
  const Program program = LoadProduct(client);
  const auto x = Must(client.Put(x_));
  for (const bool explain_first : {false, true}) {
    server.Stop(SIGKILL);
    server.Start();
    EXPECT_TRUE(!explain_first || program.Explain({{"x", x}}).ok());
    EXPECT_EQ(Values(Must(program.Run({{"x", x}})).at("y")), Product(x_, w_));
    EXPECT_TRUE(Must(client.Delete(program.handle())));
  }
}

TEST_F(Programs, HaveMoreWeightsRestoredThanOneFailureCanName) {
  ServerProcess server;
  const Client client = server.Connect({});
  std::vector<TensorView> parts;
  while (parts.size() < 300) parts.emplace_back(Small({300}, parts.size()));
  const Program program = Must(client.Load(g_, {{"y", g_.Concat(parts)}}));
  const Tensor before = Must(program.Run({})).at("y");
  server.Stop(SIGKILL);
  server.Start();
  EXPECT_EQ(Values(Must(program.Run({})).at("y")), Values(before));
}

TEST_F(Programs, RunFromAFileOnAnotherServer) {
  const TemporaryFolder folder;
  const std::string path = folder / "product.tw";
  const Program original = LoadProduct(client_);
  ASSERT_TRUE(original.Save(path).ok());
  const ServerProcess other;
  const Program loaded = Must(other.Connect().LoadFile(path));
  EXPECT_EQ(loaded.handle(), original.handle());
  EXPECT_THAT(loaded.inputs().at(0).shape, ElementsAre(kAnyLength, 64));
  EXPECT_EQ(Values(Must(loaded.Run({{"x", x_}})).at("y")), Product(x_, w_));

  for (const uintmax_t size : {std::filesystem::file_size(path) - 1, uintmax_t{20}, uintmax_t{9}}) {
    std::filesystem::resize_file(path, size);
    EXPECT_THAT(client_.LoadFile(path), IsRefused(path + ": the file is cut short"));
  }
  std::ofstream(path) << std::string("TILEWIRE\2\0\0\0\0\0\0\0\10\3", 18);
  EXPECT_THAT(client_.LoadFile(path), IsRefused("version 3"));
  std::ofstream(path) << "something else entirely";
  EXPECT_THAT(client_.LoadFile(path), IsRefused("not a Tilewire program"));
}

TEST_F(Programs, AreRefusedWithAnyBitOfTheirFileFlippedOrAnyEndCutOff) {
  const TemporaryFolder folder;
  const std::string path = folder / "damaged.tw";
  const TensorView y = g_.Input("x", DType::kFloat32, {3}) * 0.5 + Must(client_.Put(Small({3})));
  ASSERT_TRUE(Must(client_.Load(g_, {{"y", y}})).Save(path).ok());
  std::ifstream file(path);
  const std::string sound(std::istreambuf_iterator<char>(file), {});
  const auto load = [&](const std::string& content) {
    std::filesystem::remove(path);
    std::ofstream(path) << content;
    return client_.LoadFile(path).status();
  };
  ASSERT_TRUE(load(sound).ok());
  EXPECT_THAT(load(sound + '\0'), IsRefused(path));
  for (size_t i = 0; i < sound.size(); ++i) {
    ASSERT_THAT(load(sound.substr(0, i)), IsRefused(path)) << i;
    for (const int bits : {1, 2, 3, 4, 8, 16, 32, 64, 128}) {  // 3 turns version 2 into 1.
      std::string damaged = sound;
      damaged[i] = static_cast<char>(damaged[i] ^ bits);
      ASSERT_THAT(load(damaged), IsRefused(path)) << i << " " << bits;
    }
  }
}

TEST_F(Programs, RestoreTheirWeightsFromTheirFileUnlessItWasWrittenTo) {
  const TemporaryFolder folder;
  const std::string path = folder / "product.tw";
  ASSERT_TRUE(LoadProduct(client_).Save(path).ok());
  const Program replaced = Must(client_.LoadFile(path));
  ASSERT_TRUE(replaced.Save(path).ok());
  const Program cut = Must(client_.LoadFile(path));
  std::filesystem::resize_file(path, 0);

  ASSERT_TRUE(Must(client_.Delete(Must(client_.Put(w_)).handle())));
  EXPECT_TRUE(absl::IsNotFound(cut.Run({{"x", x_}}).status()));
  EXPECT_EQ(Values(Must(replaced.Run({{"x", x_}})).at("y")), Product(x_, w_));
}

TEST_F(Programs, ReportMistakesWithTheNodesName) {
  const TensorView x = g_.Input("x", DType::kFloat32, {2, 3});
  EXPECT_THAT(client_.Materialize(x), IsRefused("graph's value"));
  EXPECT_THAT(client_.Materialize(x_ + x_), IsRefused("neither operand"));

  GraphBuilder other;
  EXPECT_THAT(client_.Load(other, {{"y", other.Named("odd").Softmax(x)}}),
              IsRefused("odd: x: x belongs to another graph"));

  const absl::StatusOr<Program> program =
      client_.Load(g_, {{"y", g_.Named("square").MatMul(x, x)}});
  EXPECT_THAT(program.ok() ? program->Run({{"x", Small({2, 3})}}).status() : program.status(),
              IsRefused("square"));
}

}  // namespace
}  // namespace tilewire::test
