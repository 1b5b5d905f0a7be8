// The parallel loop, buffers, the pack cache and the choice of instruction set.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/engine/runtime/context.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/runtime/pack_cache.h"

namespace tilewire {
namespace {

bool KeepsDenormals() {
  const volatile float tiny = 1e-41F;
  return std::bit_cast<uint32_t>(tiny + tiny) != 0;
}

class Parallel : public ::testing::Test {
 protected:
  ThreadPool pool_{4};
  Context context_{.pool = &pool_};
};

TEST_F(Parallel, RunsEachPieceOnceAndNeverSharesAWorkersNumber) {
  std::vector<int> runs(5000);
  std::array<std::atomic<bool>, 3> busy{};
  const auto body = [&](int64_t piece, int worker) {
    EXPECT_FALSE(busy.at(worker).exchange(true));
    ++runs[piece];
    busy.at(worker) = false;
    return absl::OkStatus();
  };
  EXPECT_TRUE(ParallelFor(context_, 5000, 3, Math::kStrict, body).ok());
  EXPECT_TRUE(ParallelFor(Context{}, 5000, 3, Math::kStrict, body).ok());
  EXPECT_TRUE(ParallelFor(context_, 0, 3, Math::kStrict, body).ok());
  EXPECT_EQ(std::ranges::count(runs, 2), 5000);
}

TEST_F(Parallel, AnErrorStopsThePiecesThatHaveNotBegun) {
  const auto fail = [](int64_t piece, int /*worker*/) {
    return piece == 7 ? absl::OutOfRangeError("piece 7") : absl::OkStatus();
  };
  EXPECT_EQ(ParallelFor(context_, int64_t{1} << 48, 4, Math::kStrict, fail),
            absl::OutOfRangeError("piece 7"));
}

TEST_F(Parallel, CancellationStopsThePiecesThatHaveNotBegun) {
  struct AfterTenPieces : Cancellation {
    absl::Status Check() const override {
      return pieces < 10 ? absl::OkStatus() : absl::CancelledError();
    }
    std::atomic<int> pieces = 0;
  } cancellation;
  context_.cancellation = &cancellation;
  const auto count = [&](int64_t /*piece*/, int /*worker*/) {
    ++cancellation.pieces;
    return absl::OkStatus();
  };
  EXPECT_EQ(ParallelFor(context_, 1000, 4, Math::kStrict, count), absl::CancelledError());
  EXPECT_LT(cancellation.pieces, 10 + 4);
}

// The latch holds each piece until all have begun, so each runs on a thread of its own.
TEST_F(Parallel, EveryWorkerTakesOnTheDenormalModeOfItsCall) {
  for (const Math math : {Math::kFast, Math::kStrict, Math::kFast, Math::kStrict}) {
    std::latch all_begun(4);
    const auto body = [&](int64_t /*piece*/, int /*worker*/) {
      all_begun.arrive_and_wait();
      EXPECT_EQ(KeepsDenormals(), math == Math::kStrict);
      return absl::OkStatus();
    };
    EXPECT_TRUE(ParallelFor(context_, 4, 4, math, body).ok());
    EXPECT_TRUE(KeepsDenormals());
  }
}

TEST_F(Parallel, AStrictLoopKeepsDenormalsForACallerThatFlushesThem) {
  const auto strict = [](int64_t /*piece*/, int /*worker*/) {
    EXPECT_TRUE(KeepsDenormals());
    return absl::OkStatus();
  };
  const auto flushing_caller = [&](int64_t /*piece*/, int /*worker*/) {
    absl::Status status = ParallelFor(context_, 8, 4, Math::kStrict, strict);
    EXPECT_FALSE(KeepsDenormals());
    return status;
  };
  EXPECT_TRUE(ParallelFor(Context{}, 1, 1, Math::kFast, flushing_caller).ok());
}

TEST_F(Parallel, ACallerDoesNotWaitForAnothersWork) {
  std::latch all_taken(5);
  std::latch released(1);
  const std::jthread hog([&] {
    pool_.Share(4, [&](int /*worker*/) {
      all_taken.count_down();
      released.wait();
    });
  });
  all_taken.arrive_and_wait();
  std::atomic<int> pieces = 0;
  const auto count = [&](int64_t /*piece*/, int /*worker*/) {
    ++pieces;
    return absl::OkStatus();
  };
  EXPECT_TRUE(ParallelFor(context_, 100, 4, Math::kStrict, count).ok());
  EXPECT_EQ(pieces, 100);
  released.count_down();
}

TEST(Buffer, IsAlignedAndWritableAtAnySize) {
  for (const int64_t bytes : {1, 100, 4097, (5 << 20) + 1}) {
    absl::StatusOr<Buffer> allocated = Buffer::Allocate(bytes);
    ASSERT_TRUE(allocated.ok());
    const Buffer buffer = *std::move(allocated);
    EXPECT_EQ(buffer.size(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kAlignment, 0);
    std::memset(buffer.data(), 1, bytes);
  }
}

TEST(Buffer, ReportsThatThereIsNoMemory) {
  EXPECT_TRUE(absl::IsResourceExhausted(Buffer::Allocate(int64_t{1} << 60).status()));
}

TEST(UnboundedPackCache, BuildsAFormOnceAndKeepsNoFailure) {
  UnboundedPackCache cache;
  int builds = 0;
  const auto build = [&](std::byte* packed) {
    *packed = static_cast<std::byte>(++builds);
    return builds == 1 ? absl::CancelledError() : absl::OkStatus();
  };
  EXPECT_EQ(cache.GetOrBuild("a", 1, build).status(), absl::CancelledError());
  EXPECT_EQ(*cache.GetOrBuild("a", 1, build).value()->data(), std::byte{2});
  EXPECT_EQ(*cache.GetOrBuild("b", 1, build).value()->data(), std::byte{3});
  EXPECT_EQ(*cache.GetOrBuild("a", 1, build).value()->data(), std::byte{2});
}

TEST(Cpu, IsDetectedWithTheBestSupportedSet) {
  const std::vector<Isa> isas = SupportedIsas();
  ASSERT_FALSE(isas.empty());
  EXPECT_EQ(isas.front(), Isa::kPortable);
  for (const Isa isa : isas) EXPECT_EQ(ParseIsa(Name(isa)), isa);
  EXPECT_EQ(ParseIsa("sse9"), std::nullopt);
  const Cpu cpu = DetectCpu();
  EXPECT_EQ(cpu.isa, isas.back());
  EXPECT_GE(cpu.threads, 1);
  EXPECT_GT(cpu.l1_bytes, 0);
  EXPECT_GE(cpu.l2_bytes, cpu.l1_bytes);
}

}  // namespace
}  // namespace tilewire
