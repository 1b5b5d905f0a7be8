// Unary calls, streams and shared memory; progress, futures and cancellation.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <optional>

#include "tilewire/client/client.h"
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;

constexpr int64_t kRows = 40'000;  // Of 8 floats: more than one chunk.

ClientOptions OptionsFor(Transport transport) {
  ClientOptions options{.retries = 0, .shared_memory = transport == Transport::kSharedMemory};
  options.stream_threshold = transport == Transport::kStream ? -1 : INT64_MAX;
  return options;
}

// Minutes of work from a few bytes.
Operation EndlessProduct(CallOptions call = {}) {
  const TensorView one = Make({}, {1});
  return Operation::MatMul(one.Expand({2048, 1 << 21}), one.Expand({1 << 21, 2048}),
                           {.call = std::move(call)});
}

class EachTransport : public testing::TestWithParam<Transport> {
 protected:
  const Client client_ = ServerProcess::Shared().Connect(OptionsFor(GetParam()));
  const Tensor x_ = Small({kRows, 8});
  const Tensor w_ = Small({8, 8});
  CallInfo info_;
};

INSTANTIATE_TEST_SUITE_P(, EachTransport,
                         testing::Values(Transport::kUnary, Transport::kStream,
                                         Transport::kSharedMemory));

TEST_P(EachTransport, GivesTheSameProduct) {
  EXPECT_EQ(Values(client_.MatMul(x_, w_, {.call = {.info = &info_}})), Product(x_, w_));
  EXPECT_EQ(info_.transport, GetParam());
  EXPECT_EQ(info_.operations, 2 * kRows * 8 * 8);
}

TEST_P(EachTransport, KeepsResultsApart) {
  const Tensor first = Must(client_.Materialize(x_));
  EXPECT_TRUE(client_.Materialize(Small({kRows, 8}, 1)).ok());
  EXPECT_EQ(Values(first), Values(x_));
}

TEST_P(EachTransport, SkipsTheGapsOfOperandsAndResults) {
  const TensorRef x(x_.values<float>().data(), {kRows, 2}, {8, 3});
  const Tensor w = Small({2, 2});
  std::vector<float> memory(4 * kRows, 99);
  const TensorRef out(memory.data(), {kRows, 2}, {2, 2 * kRows});
  ASSERT_TRUE(client_.MatMul(x, w, {.out = out}).ok());
  EXPECT_EQ(Values(out), Product(x, w));
  EXPECT_EQ(std::ranges::count(memory, 99), 2 * kRows);
}

TEST_P(EachTransport, LetsOutBeAnOperand) {
  const Tensor shared = Must(client_.AllocateShared(DType::kFloat32, x_.shape()));
  std::ranges::copy(x_.storage(), shared.storage().data());
  EXPECT_EQ(Values(client_.MatMul(shared, w_, {.out = shared})), Product(x_, w_));
}

TEST_P(EachTransport, CarriesPutsGetsAndPrograms) {
  const Tensor x = Small({kRows, 8}, static_cast<int>(GetParam()) + 10);
  const auto resident = Must(client_.Put(x));
  EXPECT_EQ(Values(client_.Get(resident, {.call = {.info = &info_}})), Values(x));
  EXPECT_EQ(info_.transport, GetParam());

  GraphBuilder graph;
  const TensorView input = graph.Input("x", DType::kFloat32, {kAnyLength, 8});
  const Program program =
      Must(client_.Load(graph, {{"y", graph.MatMul(input, w_)}, {"z", input * 1}}));
  const Program::Outputs outputs = Must(program.Run({{"x", x}}, {.call = {.info = &info_}}));
  EXPECT_EQ(Values(outputs.at("y")), Product(x, w_));
  EXPECT_EQ(Values(outputs.at("z")), Values(x));
  EXPECT_EQ(info_.transport, GetParam());
}

TEST_P(EachTransport, ReportsARefusalThatComesBeforeTheData) {
  EXPECT_THAT(client_.MatMul(x_, x_), IsRefused("[40000,8]"));
}

TEST_P(EachTransport, SurvivesARestartBetweenCalls) {
  ServerProcess server;
  ClientOptions options = OptionsFor(GetParam());
  options.retries = ClientOptions().retries;
  const Client client = server.Connect(options);
  const auto x = Must(client.Put(x_));
  for (const int signal : {SIGTERM, SIGKILL}) {
    server.Stop(signal);
    server.Start();
    EXPECT_EQ(Values(client.MatMul(x, w_, {.call = {.info = &info_}})), Product(x_, w_));
    EXPECT_EQ(info_.transport, GetParam());
    EXPECT_EQ(Must(client.ListTensors()).size(), 1);
  }
}

TEST(Transports, ALargeResultOfSmallOperandsIsStreamed) {
  const Client client = ServerProcess::Shared().Connect({.shared_memory = false});
  const Tensor column = Small({2048, 1});
  const Tensor row = Small({1, 2048});
  CallInfo info;
  EXPECT_EQ(Values(client.MatMul(column, row, {.call = {.info = &info}})), Product(column, row));
  EXPECT_EQ(info.transport, Transport::kStream);
  ASSERT_TRUE(client.MatMul(row, column, {.call = {.info = &info}}).ok());
  EXPECT_EQ(info.transport, Transport::kUnary);
}

TEST(Transports, AMessageOverTheServersLimitIsStreamedInstead) {
  const ServerProcess server({"--max-message-size=8MiB"});
  const Tensor x = Small({3 << 20});
  CallInfo info;
  EXPECT_EQ(
      Values(
          server.Connect(OptionsFor(Transport::kUnary)).Materialize(x, {.call = {.info = &info}})),
      Values(x));
  EXPECT_EQ(info.transport, Transport::kStream);
}

TEST(Transports, ProgressCountsEveryByteAndAKnownUploadSendsNone) {
  const Client client = ServerProcess::Shared().Connect(OptionsFor(Transport::kStream));
  std::map<bool, Progress> last;
  const CallOptions call{
      .progress = [&](const Progress& progress) { last[progress.sending] = progress; }};
  const Tensor x = Small({kRows, 8}, 7);
  ASSERT_TRUE(client.Get(Must(client.Put(x, call)), {.call = call}).ok());
  for (const bool sending : {true, false}) {
    EXPECT_EQ(last[sending].bytes, x.storage().size());
    EXPECT_EQ(last[sending].total_bytes, x.storage().size());
  }
  last.clear();
  ASSERT_TRUE(client.Put(x, call).ok());
  EXPECT_TRUE(last.empty());
}

TEST(SharedMemory, PartsOfSharedTensorsAreUsedInPlace) {
  const Client client = ServerProcess::Shared().Connect();
  const Tensor memory = Must(client.AllocateShared(DType::kFloat32, {8}));
  std::ranges::copy(std::vector<float>{1, 2, 0, 0, 0, 0, 0, 0}, memory.values<float>().data());
  const TensorRef out(&memory.values<float>()[4], {2}, {2});
  CallInfo info;
  ASSERT_TRUE(client
                  .Materialize(TensorView(memory).Slice({{.stop = 2}}),
                               {.out = out, .call = {.info = &info}})
                  .ok());
  EXPECT_THAT(Values(memory), testing::ElementsAre(1, 2, 0, 0, 1, 0, 2, 0));
  EXPECT_EQ(info.transport, Transport::kSharedMemory);
  EXPECT_THAT(client.Materialize(Small({3}), {.out = out}), IsRefused("out is float32 [2]"));
}

TEST(SharedMemory, ARegionThatTheServerRefusesTravelsOverTheSocket) {
  const ServerProcess server({"--shared-memory-limit=1MiB"});
  const Tensor x = Small({kRows, 8});
  CallInfo info;
  EXPECT_EQ(Values(server.Connect().Materialize(x, {.call = {.info = &info}})), Values(x));
  EXPECT_EQ(info.transport, Transport::kUnary);
}

TEST(SharedMemory, TensorsThatAreKeptDoNotUseUpDescriptors) {
  const auto descriptors = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
  };
  const Client client = ServerProcess::Shared().Connect();
  const Tensor x = Small({1 << 15});
  const auto before = descriptors();
  std::vector<Tensor> kept;
  for (int i = 0; i < 200; ++i) {
    kept.push_back(Must(client.Materialize(x)));
    kept.push_back(Must(client.AllocateShared(DType::kFloat32, {100})));
  }
  EXPECT_LT(descriptors() - before, 150);
  EXPECT_EQ(Values(kept.front()), Values(x));
}

TEST(SharedMemory, AForkedProcessIsRefusedAndKeepsItsResults) {
  std::optional<Client> client = ServerProcess::Shared().Connect();
  const Tensor x = Small({kRows, 8});
  std::optional<Tensor> result = Must(client->Materialize(x));
  const Tensor shared = Must(client->AllocateShared(DType::kFloat32, {1}));
  shared.values<float>()[0] = 1;
  std::array<int, 2> go = {};
  ASSERT_EQ(pipe(go.data()), 0);
  const pid_t child = fork();
  if (child == 0) {
    close(go[1]);
    char byte = 0;
    EXPECT_EQ(read(go[0], &byte, 1), 0);
    EXPECT_EQ(Values(*result), Values(x));
    EXPECT_THAT(client->Materialize(x), Fails(StatusCode::kFailedPrecondition, "new client"));
    EXPECT_FALSE(client->AllocateShared(DType::kFloat32, {1}).ok());
    EXPECT_THAT(ServerProcess::Shared().Connect().GetInfo(),
                Fails(StatusCode::kFailedPrecondition, "before the fork"));
    shared.values<float>()[0] = 2;
    result.reset();
    client.reset();
    _exit(HasFailure() ? 1 : 0);
  }
  result.reset();
  for (int seed = 1; seed < 4; ++seed)
    EXPECT_TRUE(client->Materialize(Small({kRows, 8}, seed)).ok());
  for (const int end : go) close(end);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(shared.values<float>()[0], 1);
  CallInfo info;
  EXPECT_EQ(Values(client->Materialize(x, {.call = {.info = &info}})), Values(x));
  EXPECT_EQ(info.transport, Transport::kSharedMemory);
}

TEST(Outs, MayInterleaveButNotOverlap) {
  const Client client = ServerProcess::Shared().Connect();
  GraphBuilder graph;
  const TensorView input = graph.Input("x", DType::kFloat32, {2});
  const Program program = Must(client.Load(graph, {{"a", input + 1}, {"b", input + 2}}));
  std::vector<float> memory(4);
  const auto run = [&](int64_t b_start, int64_t stride) {
    return program.Run({{"x", Make({2}, {1, 1})}},
                       {.out = {{"a", TensorRef(memory.data(), {2}, {stride})},
                                {"b", TensorRef(&memory[b_start], {2}, {stride})}}});
  };
  EXPECT_TRUE(run(1, 2).ok());
  EXPECT_THAT(memory, testing::ElementsAre(2, 3, 2, 3));
  EXPECT_THAT(run(1, 1), IsRefused("a and b overlap"));
  EXPECT_THAT(run(1, 0), IsRefused("overlap"));
}

TEST(Futures, ManyRunAtOnce) {
  const Client client = ServerProcess::Shared().Connect();
  const Tensor w = Small({16, 16});
  const auto weights = Must(client.Put(w));
  std::vector<Future<Tensor>> futures;
  while (futures.size() < 32)
    futures.push_back(client.Start(Operation::MatMul(Small({1, 16}, futures.size()), weights)));
  for (size_t i = 0; i < futures.size(); ++i)
    EXPECT_EQ(Values(futures[i].Get()), Product(Small({1, 16}, i), w));
}

TEST(Futures, CancellingOrDroppingOneEndsItsCall) {
  const Client client = ServerProcess::Shared().Connect();
  Future<Tensor> future = client.Start(EndlessProduct());
  const Future<Tensor> dropped = client.Start(EndlessProduct());
  EXPECT_FALSE(future.WaitFor(50ms));
  future.Cancel();
  EXPECT_THAT(future.Get(), Fails(StatusCode::kCancelled, ""));
}

TEST(Cancellation, AStopTokenEndsAnUploadHalfway) {
  const Client client = ServerProcess::Shared().Connect(OptionsFor(Transport::kStream));
  std::stop_source source;
  const size_t before = Must(client.ListTensors()).size();
  EXPECT_THAT(
      client.Put(Small({1 << 20}), {.progress = [&](const Progress&) { source.request_stop(); },
                                    .stop = source.get_token()}),
      Fails(StatusCode::kCancelled, ""));
  EXPECT_EQ(Must(client.ListTensors()).size(), before);
}

TEST(Cancellation, ATimeoutEndsACall) {
  const ServerProcess& server = ServerProcess::Shared();
  EXPECT_THAT(server.Connect().Execute(EndlessProduct({.timeout = 30ms})),
              Fails(StatusCode::kDeadlineExceeded, ""));
  EXPECT_THAT(server.Connect({.timeout = 30ms}).Execute(EndlessProduct()),
              Fails(StatusCode::kDeadlineExceeded, ""));
}

TEST(Cancellation, ATimeoutEndsAnUploadToAFrozenServer) {
  const ServerProcess server;
  const CallOptions call{.timeout = 500ms,
                         .progress = [&](const Progress&) { server.Signal(SIGSTOP); }};
  EXPECT_THAT(
      server.Connect(OptionsFor(Transport::kStream)).Materialize(Small({1 << 22}), {.call = call}),
      Fails(StatusCode::kDeadlineExceeded, ""));
}

}  // namespace
}  // namespace tilewire::test
