// Who gets in once --max-calls is reached.
#include "tilewire/server/access/open_calls.h"

#include <gtest/gtest.h>

#include "tilewire/server/base/errors.h"
#include "tilewire/tests/server/concurrency.h"

namespace tilewire::server {
namespace {

// A call that has its request, and so does not wait for its peer.
OpenCall& OpenBusy(OpenCalls& calls) {
  return *calls.Open([](const absl::Status&) {});
}

TEST(OpenCallsTest, ALoneTenantTakesEveryPlaceButAnotherStillGetsItsShare) {
  OpenCalls calls(4, 2, std::chrono::hours(1));
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(calls.Admit(OpenBusy(calls), 0).ok());
  EXPECT_EQ(ReasonOf(calls.Admit(OpenBusy(calls), 0)), Reason::kCallLimit);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(calls.Admit(OpenBusy(calls), 1).ok());
  EXPECT_EQ(ReasonOf(calls.Admit(OpenBusy(calls), 1)), Reason::kCallLimit);
}

TEST(OpenCallsTest, AStalledCallGivesWayAndABusyOneNever) {
  OpenCalls calls(2, 1, std::chrono::milliseconds(1));
  OpenCall& busy = OpenBusy(calls);
  OpenCall& waiting = OpenBusy(calls);
  ASSERT_TRUE(calls.Admit(busy, 0).ok() && calls.Admit(waiting, 0).ok());
  waiting.BeginWaiting();
  OpenCall& newcomer = OpenBusy(calls);
  WaitUntil([&] { return calls.Admit(newcomer, 0).ok(); });
  EXPECT_TRUE(waiting.stalled());
  calls.CancelStalled(true);
  EXPECT_FALSE(busy.stalled());
}

TEST(OpenCallsTest, ADrainRefusesNewCallsAndWaitsForTheAdmitted) {
  OpenCalls calls(2, 1, std::chrono::hours(1));
  const auto admitted = calls.Open([](const absl::Status&) {});
  ASSERT_TRUE(calls.Admit(*admitted, 0).ok());
  calls.StopAdmitting();
  EXPECT_EQ(ReasonOf(calls.Admit(OpenBusy(calls), 0)), Reason::kDraining);
  EXPECT_FALSE(calls.AwaitNone(Clock::now()));
  const std::jthread closer([&] { calls.Close(admitted); });
  EXPECT_TRUE(calls.AwaitNone(Clock::now() + std::chrono::minutes(2)));
}

}  // namespace
}  // namespace tilewire::server
