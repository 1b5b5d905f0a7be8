// What the service refuses, and that it then holds nothing.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "absl/strings/str_replace.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/tests/server/harness.h"
#include "tilewire/wire/protobuf_versions.h"

namespace tilewire::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Shorthand for what most requests repeat.
v1::ExecuteRequest Request(const std::string& text) {
  return ParseRequest(absl::StrReplaceAll(
      text, {{"$F", "dtype: DTYPE_FLOAT32"},
             {"$ONE", "{ dtype: DTYPE_FLOAT32 layout { shape: [1, 1] } values: 1 }"},
             {"$SQUARE", "{ dtype: DTYPE_FLOAT32 layout { shape: [2, 2] } values: [1, 2, 3, 4] }"},
             {"$X", "inputs { name: 'x' dtype: DTYPE_FLOAT32 shape: [2, 2] }"},
             {"$Y", "outputs { name: 'y' value { name: 'n' } }"},
             {"$HANDLE", "'" + std::string(64, 'a') + "'"}}));
}

struct Refusal {
  const char* request;
  const char* says;
  Reason reason = Reason::kInvalidArgument;
};

constexpr Refusal kRefusals[] = {
    {"matmul { a $ONE }", "matmul: b: the tensor is missing"},
    {"matmul { a $ONE b $SQUARE }", "matmul: a is [1,1] but b is [2,2]"},
    {"matmul { a $ONE b $ONE stages { bias {} } }", "matmul: stages[0]: bias"},
    {"matmul { a $ONE b $ONE math: 9 }", "math"},
    {"materialize { x { dtype: 99 values: 1 } }", "materialize: x: dtype"},
    {"materialize { x { $F layout { shape: -1 } } }", "layout"},
    {"materialize { x { $F layout { shape: [4294967296, 4294967296] } data: '' } }", "layout"},
    {"materialize { x { $F layout { shape: 2 } data: 'abcd' } }", "needs 8 bytes, but has 4"},
    {"materialize { x { $F layout { shape: 1 } data: 'abcdefgh' } }", "needs 4 bytes, but has 8"},
    {"materialize { x { $F layout { shape: 2 strides: 2 } data: 'abcdefgh' } }", "strides [2]"},
    {"materialize { x { $F layout { shape: 2 strides: -1 } data: 'abcdefgh' } }", "layout"},
    {"materialize { x { $F layout { shape: 2 } } }", "has no data"},
    {"materialize { x { $F data: 'abcd' values: 1 } }", "values exclude"},
    {"materialize { x { dtype: DTYPE_INT8 values: 128 } }", "values[0]"},
    {"materialize { x { $F streamed { size: 4 } } }", "only valid in an Execute stream"},
    {"materialize { x { name: 'x' } }", "only valid inside a program"},
    {"materialize { x { handle: 'abc' } }", "64 lower-case"},
    {"materialize { x { handle: $HANDLE } }", "aaaa", Reason::kMissingHandle},
    {"materialize { x { $F shared { region: 'r' size: 4 } } }", "region", Reason::kMissingRegion},
    {"materialize { x $SQUARE result { strides: [4, 1] } }", "leave gaps"},
    {"materialize { x $SQUARE result { offset: 1 } }", "leave gaps"},
    {"materialize { x { $F values: 1 steps { expand { shape: [1000000, 1000] } } } }",
     "--memory-limit", Reason::kMemoryLimit},
    {"materialize { x { $F values: 1 steps { expand { shape: [16777216, 16777216] } } } }",
     "--max-operations", Reason::kOperationsLimit},
    {"put_tensor { tensor { $F values: 1 steps { expand { shape: [1000000, 1000] } } } }",
     "--store-limit", Reason::kStoreLimit},
    {"materialize { x { $F values: 1 layout { shape: [1, 1, 1, 1, 1] } } }", "--max-rank of 4",
     Reason::kRankLimit},
    {"materialize { x { $F values: 1 steps { flip {} } steps { flip {} } steps { flip {} } } }",
     "--max-view-steps of 2", Reason::kViewStepsLimit},
    {"explain {}", "no call"},
    {"list_tensors { page_token: 'x' }", "page_token"},
    {"run {}", "neither program nor handle"},
    {"run { handle: $HANDLE }", "aaaa", Reason::kMissingHandle},
    {"load_program { program { $X } }", "no outputs"},
    {"load_program { program { $X $X $Y } }", "\"x\" is defined twice"},
    {"load_program { program { nodes { name: 'n' } $Y } }", "node \"n\": it holds no op"},
    {"load_program { program { nodes { name: 'n' softmax { x { name: 'z' } } } $Y } }",
     "node \"n\" (softmax): x: no input or node is called \"z\""},
    {"load_program { program { nodes { name: 'n' softmax { x { name: 'n' } } } $Y } }", "\"n\""},
    {"load_program { program { $X nodes { name: 'n' matmul { a { name: 'x' } b $ONE } } $Y } }",
     "node \"n\" (matmul)"},
    {"load_program { program { nodes { name: 'l' } nodes { name: 'm' } nodes { name: 'n' } $Y } }",
     "--max-graph-nodes of 2", Reason::kGraphLimit},
    {"run { program { $X nodes { name: 'n' softmax { x { name: 'x' } } } $Y } }",
     "input \"x\" is missing"},
    {"run { program { $X nodes { name: 'n' softmax { x { name: 'x' } } } $Y } "
     "inputs { key: 'x' value $ONE } }",
     "takes float32 [2,2], but the tensor is float32 [1,1]"},
    {"run { program { nodes { name: 'n' softmax { x $ONE } } $Y } inputs { key: 'z' value $ONE } }",
     "has no input \"z\""},
};

TEST(RequestTest, RefusalsNameTheCauseAndAllocateNothing) {
  Harness server([](Limits& limits) {
    limits.max_rank = 4;
    limits.max_view_steps = 2;
    limits.max_graph_nodes = 2;
  });
  for (const auto& [request, says, reason] : kRefusals) {
    SCOPED_TRACE(request);
    const absl::Status status = server.Unary(Request(request)).status();
    ASSERT_FALSE(status.ok());
    EXPECT_STREQ(Name(ReasonOf(status)), Name(reason));
    EXPECT_THAT(std::string(status.message()), HasSubstr(says));
    EXPECT_EQ(server.reserved_bytes(), 0);
    EXPECT_EQ(server.resources().store.stats().entries, 0);
  }
}

TEST(RequestTest, PlainNumbersAreAnsweredInKind) {
  const auto reply = Harness().Unary(Request("matmul { a $SQUARE b $SQUARE }")).value();
  EXPECT_THAT(reply.matmul().result().values(), ElementsAre(7, 10, 15, 22));
  EXPECT_EQ(reply.matmul().info().operations(), 16);
}

TEST(RequestTest, CallsShareAPlanOnlyIfTheyDifferInNothingButTheirElements) {
  Harness server;
  const auto clamp = [&](const std::string& data, int high) {
    const std::string text =
        absl::StrCat("requantize { x { dtype: DTYPE_INT32 layout { shape: 1 } data: '", data,
                     "\\0\\0\\0' } stages { clamp { high: ", high, " } } }");
    return server.Unary(Request(text)).value().requantize().result().data().front();
  };
  EXPECT_EQ(clamp("a", 'x'), 'a');
  EXPECT_EQ(clamp("z", 'x'), 'x');
  EXPECT_EQ(clamp("z", 'y'), 'y');
  EXPECT_EQ(server.resources().plans.stats().hits, 1);
}

TEST(RequestTest, AMissingTensorIsNoErrorForACallerWhoExpectsIt) {
  Harness server;
  const auto get = [&](const std::string& handle) {
    return server.Unary(Request("get_tensor { missing_ok: true handle: " + handle + " }"));
  };
  EXPECT_EQ(get("$HANDLE").value().get_tensor().ByteSizeLong(), 0);
  EXPECT_TRUE(absl::IsInvalidArgument(get("'abc'").status()));
  const auto stored = server.Unary(Request("put_tensor { tensor $ONE }")).value().put_tensor();
  EXPECT_EQ(get("'" + stored.tensor().handle() + "'").value().get_tensor().tensor().bytes(), 4);
}

TEST(RequestTest, AMessageThatIsSmallOnlyOnTheWireIsNotParsed) {
  Harness server([](Limits& limits) { limits.SetMemory(16 * kMiB); });
  v1::MatMulRequest request;
  for (int i = 0; i < 100'000; ++i) request.add_stages();
  EXPECT_EQ(ReasonOf(server.UnaryBytes(Method::kMatMul, request.SerializeAsString()).status()),
            Reason::kMemoryLimit);
}

constexpr char kHeader[] =
    "put_tensor { tensor { dtype: DTYPE_UINT8 layout { shape: 4 } streamed { id: 7 size: 4 } } }";

TEST(RequestTest, BrokenStreamsLeaveNothingBehind) {
  const std::pair<std::vector<const char*>, const char*> cases[] = {
      {{}, "ended before its header"},
      {{""}, "holds no call"},
      {{"chunk { id: 7 data: 'abcd' }"}, "must be a call"},
      {{kHeader}, "too short"},
      {{kHeader, "chunk { id: 7 data: 'abc' }"}, "too short"},
      {{kHeader, "chunk { id: 7 data: 'abc' }", "chunk { id: 7 data: 'de' }"}, "too long"},
      {{kHeader, "chunk { id: 8 data: 'abcd' }"}, "id 8"},
      {{kHeader, "chunk { id: 7 data: 'abcd' }", kHeader}, "only chunks"},
      {{"matmul { a { $F layout { shape: 1 } streamed { size: 4 } } "
        "b { $F layout { shape: 1 } streamed { size: 4 } } }"},
       "both have streamed.id 0"},
  };
  Harness server;
  for (const auto& [texts, says] : cases) {
    std::vector<v1::ExecuteRequest> messages;
    for (const char* text : texts) messages.push_back(Request(text));
    const absl::Status status = server.Stream(messages, [](const auto&) { FAIL(); });
    EXPECT_EQ(ReasonOf(status), Reason::kBrokenStream) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr(says));
    EXPECT_EQ(server.reserved_bytes(), 0);
    EXPECT_EQ(server.resources().store.stats().entries, 0);
  }
}

// Slows the run down until something is sent, and notes whether it was still running then.
class RunWatcher final : public Cancellation {
 public:
  std::atomic<int64_t> sent = 0;
  mutable std::atomic<bool> checked_after_sending = false;

  absl::Status Check() const override {
    if (sent > 0) checked_after_sending = true;
    if (!checked_after_sending) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return absl::OkStatus();
  }
};

TEST(RequestTest, FirstRowsAreSentWhileLaterOnesAreComputed) {
  RunWatcher run;
  std::string result;
  const absl::Status status = Harness().Stream(
      {Request("materialize { x { dtype: DTYPE_UINT8 layout { shape: [3] } data: 'abc' "
               "steps { expand { shape: [4096, 2048, 3] } } } }")},
      [&](const v1::ExecuteResponse& reply) {
        result += reply.chunk().data();
        run.sent = std::ssize(result);
      },
      {.cancellation = &run});
  ASSERT_TRUE(status.ok()) << status;
  EXPECT_TRUE(run.checked_after_sending);
  ASSERT_EQ(result.size(), 4096 * 2048 * 3);
  EXPECT_TRUE(result.starts_with("abc") &&
              result.compare(3, result.npos, result, 0, result.size() - 3) == 0);
}

TEST(RequestTest, MutatedRequestsNeverCrashOrLeak) {
  const wire::QuietParsing about_invalid_utf8;
  Harness server([](Limits& limits) {
    limits.SetMemory(16 * kMiB);
    limits.max_operations = 1'000'000;
  });
  const std::pair<Method, std::string> seeds[] = {
      {Method::kMatMul,
       Request("matmul { a $SQUARE b { $F layout { shape: [2, 1] strides: [-1, 0] offset: 1 } "
               "data: 'abcdefgh' keep: true steps { pad { pads {} pads { after: 1 } } } } "
               "stages { add { values $ONE } } result { tiling { rows: 3 columns: 2 } } }")
           .matmul()
           .SerializeAsString()},
      {Method::kRun, Request("run { program { $X nodes { name: 'm' matmul { a { name: 'x' } b "
                             "$SQUARE } } nodes { name: 'n' top_k { x { name: 'm' } k: 1 } } $Y } "
                             "inputs { key: 'x' value $SQUARE } keep: true }")
                         .run()
                         .SerializeAsString()},
  };
  std::mt19937 random(1);
  for (const auto& [method, seed] : seeds) {
    ASSERT_TRUE(server.UnaryBytes(method, seed).ok());
    for (int round = 0; round < 1500; ++round) {
      std::string mutated = seed;
      for (int i = 0; i <= round % 2; ++i) {
        mutated[random() % mutated.size()] ^= static_cast<char>(1 << random() % 8);
      }
      const absl::Status status = server.UnaryBytes(method, mutated).status();
      ASSERT_FALSE(absl::IsInternal(status)) << status;
      ASSERT_EQ(server.reserved_bytes(), 0);
    }
  }
}

}  // namespace
}  // namespace tilewire::server
