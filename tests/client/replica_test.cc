// Several replicas: balancing, retries, and uploads to those that lack a tensor.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "tilewire/client/client.h"
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;

// Sums of these depend on their order.
Tensor Fractions(DimSpan shape) {
  Tensor tensor = Small(shape);
  for (float& value : tensor.values<float>()) value /= 7;
  return tensor;
}

class Replicas : public testing::Test {
 protected:
  Client Connect(ClientOptions options = {}) const {
    return Must(Client::Connect(absl::StrCat(servers_[0].address(), ",", servers_[1].address(),
                                             ", ", servers_[2].address()),
                                std::move(options)));
  }

  std::array<ServerProcess, 3> servers_;
};

TEST_F(Replicas, TakeTurnsAndAreGivenTheWeightsAsTheyWerePut) {
  const Client client = Connect();
  const Tensor w = Small({4, 4});
  const std::vector<double> expected = Product(w, w);
  const auto weights = Must(client.Put(w));
  w.values<float>()[0] = 1000;

  std::map<std::string, int> calls;
  for (int i = 0; i < 6; ++i) {
    CallInfo info;
    EXPECT_EQ(Values(client.MatMul(weights, weights, {.call = {.info = &info}})), expected);
    ++calls[info.replica];
  }
  for (const ServerProcess& server : servers_) {
    EXPECT_EQ(calls[server.address()], 2);
    EXPECT_TRUE(server.Connect().LookUp(weights.handle()).ok());
  }
  EXPECT_EQ(Must(client.ListTensors()).size(), 1);
  EXPECT_TRUE(Must(client.Delete(weights)));
  EXPECT_TRUE(Must(client.ListTensors()).empty());
}

TEST_F(Replicas, WithoutASnapshotATensorLastsWhileOneOfThemHasIt) {
  const Client client = Connect({.snapshots = false});
  const Tensor w = Small({4, 4});
  const auto weights = Must(client.Put(w));
  for (ServerProcess& server : servers_) {
    for (int i = 0; i < 3; ++i) EXPECT_EQ(Values(client.Materialize(weights)), Values(w));
    server.Stop(SIGKILL);
    server.Start();
  }
  EXPECT_THAT(client.Materialize(weights), Fails(StatusCode::kNotFound, weights.handle()));
}

TEST_F(Replicas, KilledAndRestartedUnderLoadCostNoErrorAndNoBit) {
  const std::array clients = {Connect(), Connect({.shared_memory = false}),
                              Connect({.shared_memory = false, .stream_threshold = 0})};
  const Tensor x = Fractions({256, 128});
  const auto weights = Must(clients[0].Put(Fractions({128, 64})));
  const std::vector<double> expected = Values(clients[0].MatMul(x, weights));

  std::mutex mutex;
  std::set<std::pair<const Client*, std::string>> answered;
  std::vector<std::jthread> callers;
  callers.reserve(clients.size());
  for (const Client& client : clients) {
    callers.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        CallInfo info;
        const absl::StatusOr<Tensor> y = client.MatMul(x, weights, {.call = {.info = &info}});
        ASSERT_TRUE(y.ok()) << y.status();
        ASSERT_EQ(Values(y), expected);
        const std::scoped_lock lock(mutex);
        answered.emplace(&client, info.replica);
      }
    });
  }
  const auto wait_for_answers = [&](size_t replicas) {
    std::unique_lock lock(mutex);
    answered.clear();
    lock.unlock();
    WaitUntil([&] {
      const std::scoped_lock waiting(mutex);
      return answered.size() >= replicas * clients.size() || HasFailure();
    });
  };

  wait_for_answers(3);
  for (const auto& [server, signal] :
       {std::pair(0, SIGKILL), {0, SIGTERM}, {1, SIGTERM}, {2, SIGTERM}}) {
    servers_.at(server).Stop(signal);
    wait_for_answers(2);
    servers_.at(server).Start();
    wait_for_answers(3);
  }
}

TEST(Retries, WaitForAServerThatStartsLate) {
  ServerProcess server;
  server.Stop(SIGKILL);
  EXPECT_THAT(server.Connect({.retries = 2, .first_backoff = 1ms}).GetInfo(),
              Fails(StatusCode::kUnavailable, server.address()));

  const Client client = server.Connect({.retries = 10'000, .max_backoff = 20ms});
  Future<Tensor> cancelled = client.Start(Operation::Materialize(Small({2})));
  const Future<Tensor> patient = client.Start(Operation::Materialize(Small({2})));
  EXPECT_FALSE(patient.WaitFor(50ms));
  cancelled.Cancel();
  EXPECT_THAT(cancelled.Get(), Fails(StatusCode::kCancelled, ""));
  server.Start();
  EXPECT_EQ(Values(patient.Get()), Values(Small({2})));
}

TEST(Retries, RideOutAFullQueue) {
  const ServerProcess server({"--threads=1", "--max-queue=1", "--max-batch=1"});
  const TensorView ones = TensorView(Make({}, {1})).Expand({512, 512});
  const auto reasons = [&](int retries) {
    const Client client =
        server.Connect({.retries = retries, .max_backoff = 20ms, .shared_memory = false});
    std::vector<Future<Tensor>> futures;
    while (futures.size() < 16) futures.push_back(client.Start(Operation::MatMul(ones, ones)));
    std::set<std::string> found;
    for (const Future<Tensor>& future : futures) {
      if (!future.Get().ok()) found.insert(ReasonOf(future.Get().status()));
    }
    return found;
  };
  WaitUntil([&] { return reasons(0).contains("queue_full"); });
  EXPECT_THAT(reasons(10'000), testing::IsEmpty());
}

TEST(Retries, AskABusyServerBeforeTheySendItOperands) {
  const ServerProcess server({"--threads=1", "--max-queue=1"});
  const Client client = server.Connect({.retries = 0, .shared_memory = false});
  const Tensor x = Small({2048, 1, 32});
  const TensorView wide = TensorView(x).Expand({2048, 1 << 17, 32}).Reshape({2048, -1});
  const TensorView ones = TensorView(Make({}, {1})).Expand({1 << 22, 2048});
  // One runs for minutes, one waits, and one is refused.
  std::vector<Future<Tensor>> futures;
  while (futures.size() < 3) futures.push_back(client.Start(Operation::MatMul(wide, ones)));
  WaitUntil([&] {
    return std::ranges::any_of(futures, [](const auto& future) { return future.WaitFor(0ms); });
  });
  EXPECT_EQ(ReasonOf(client.MatMul(wide, ones).status()), "queue_full");

  int64_t sent = 0;
  CallInfo info;
  const CallOptions call{
      .progress = [&](const Progress& now) { sent += now.sending ? now.bytes : 0; }, .info = &info};
  EXPECT_EQ(ReasonOf(client.MatMul(wide, ones, {.call = call}).status()), "queue_full");
  EXPECT_EQ(sent, 0);
  EXPECT_EQ(Values(client.Materialize(x, {.call = call})), Values(x));
  EXPECT_EQ(info.transport, Transport::kStream);
  EXPECT_EQ(sent, std::ssize(x.storage()));
}

TEST(Retries, AreNotMadeWhereTheServerSaysTheyCannotHelp) {
  const Client client = ServerProcess::Shared().Connect({.first_backoff = 1h, .max_backoff = 1h});
  const TensorView huge = TensorView(Make({}, {1})).Expand({1 << 20, 1 << 20});
  EXPECT_THAT(client.Materialize(huge), Fails(StatusCode::kResourceExhausted, "--memory-limit"));
}

TEST(Addresses, MayBeHostNamesOrUnixSockets) {
  const std::string& address = ServerProcess::Shared().address();
  for (const std::string host : {"localhost", "dns:///localhost"}) {
    EXPECT_TRUE(Must(Client::Connect(host + address.substr(address.find(':')), {.retries = 0}))
                    .GetInfo()
                    .ok());
  }
  const TemporaryFolder folder;
  const ServerProcess server({"--listen=unix:" + folder / "grpc"});
  EXPECT_TRUE(Must(Client::Connect("unix:" + folder / "grpc")).GetInfo().ok());
}

}  // namespace
}  // namespace tilewire::test
