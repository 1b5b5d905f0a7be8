// Runs each fuzz target on random bytes from fixed seeds.
#include <gtest/gtest.h>

#include <stdexcept>
#include <vector>

#include "tilewire/tests/fuzz/targets.h"
#include "tilewire/tests/support/random.h"
#include "tilewire/tests/support/run.h"

namespace tilewire::fuzz {
namespace {

void RunSeeds(bool (*target)(Bytes), int usual) {
  const int seeds = test::Draws(usual);
  int accepted = 0;
  reached = {};
  for (int seed = 0; seed < seeds; ++seed) {
    test::Random random(seed);
    std::vector<uint8_t> bytes(1024);
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.Bits());
    try {
      accepted += target(bytes) ? 1 : 0;
    } catch (const std::logic_error& error) {
      FAIL() << "seed " << seed << ": " << error.what();
    }
  }
  // A target that is nearly always refused, or never, tests little.
  EXPECT_GT(accepted, seeds / 5);
  EXPECT_LT(accepted, seeds - seeds / 10);
}

TEST(SeededFuzzTest, Requests) {
  RunSeeds(FuzzRequest, 2000);
  EXPECT_GE(reached.shared_memory, test::Draws(50));
  // How often a second thread takes part depends on the machine's load.
  EXPECT_GT(reached.threads, 0);
}

TEST(SeededFuzzTest, Programs) {
  RunSeeds(FuzzProgram, 700);
  EXPECT_GE(reached.shared_memory, test::Draws(30));
}

TEST(SeededFuzzTest, Batches) {
  RunSeeds(FuzzBatch, 400);
  EXPECT_GE(reached.batches, test::Draws(50));
}

TEST(SeededFuzzTest, StrassenProducts) {
  RunSeeds(FuzzStrassen, 300);
  EXPECT_GE(reached.strassen, test::Draws(80));
}

TEST(SeededFuzzTest, Views) { RunSeeds(FuzzView, 5000); }
TEST(SeededFuzzTest, Streams) { RunSeeds(FuzzStream, 700); }
TEST(SeededFuzzTest, InferenceCalls) { RunSeeds(FuzzInference, 3000); }
TEST(SeededFuzzTest, HttpConnections) { RunSeeds(FuzzHttp, 3000); }
TEST(SeededFuzzTest, NpyFiles) { RunSeeds(FuzzNpy, 5000); }

}  // namespace
}  // namespace tilewire::fuzz
