// The memory budget and its pool.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tilewire/server/base/errors.h"
#include "tilewire/server/memory/budget.h"
#include "tilewire/tests/server/concurrency.h"

namespace tilewire::server {
namespace {

ReservedBuffer Borrow(MemoryBudget& budget, int64_t bytes, TenantId tenant = 0) {
  Reservation memory = budget.TryReserve(Account::kWork, MemoryBudget::BorrowedSize(bytes)).value();
  return budget.Borrow(memory, bytes, tenant).value();
}

TEST(MemoryBudgetTest, GrantsUpToItsCapacityAndTakesItBack) {
  MemoryBudget budget(1000);
  std::optional<Reservation> most = budget.TryReserve(Account::kWork, 900);
  ASSERT_TRUE(most);
  EXPECT_FALSE(budget.TryReserve(Account::kCache, 101));
  EXPECT_FALSE(budget.TryReserve(Account::kCache, INT64_MAX));

  Reservation part = most->Split(300);
  part.MoveTo(Account::kCache);
  most.reset();
  EXPECT_EQ(budget.usage().work, 0);
  EXPECT_EQ(budget.usage().cache, 300);
  EXPECT_TRUE(budget.TryReserve(Account::kWork, 700));
}

TEST(MemoryBudgetTest, RoundsBuffersUpByAtMostAnEighth) {
  for (int64_t bytes = 1; bytes < 8 * kGiB; bytes += bytes / 3 + 1) {
    EXPECT_GE(MemoryBudget::BorrowedSize(bytes), bytes);
    EXPECT_LE(MemoryBudget::BorrowedSize(bytes), bytes + std::max(bytes / 8, kAlignment));
  }
}

TEST(MemoryBudgetTest, ReusesABufferButNeverShowsItToAnotherTenant) {
  MemoryBudget budget(8 * kMiB);
  const std::byte* address = nullptr;
  {
    const ReservedBuffer first = Borrow(budget, kMiB, 1);
    std::ranges::fill(first.buffer().span(), std::byte{0x5A});
    address = first.data();
  }
  EXPECT_EQ(budget.usage().reserved(), 0);
  EXPECT_EQ(budget.usage().pooled, kMiB);

  const ReservedBuffer second = Borrow(budget, kMiB - 100, 2);
  EXPECT_EQ(second.data(), address);
  EXPECT_EQ(std::ranges::count(second.buffer().span(), std::byte{0x5A}), 0);
}

TEST(MemoryBudgetTest, IdleBuffersGiveWayAndExpire) {
  MemoryBudget budget(8 * kMiB);
  Borrow(budget, kMiB);
  const ReservedBuffer all = Borrow(budget, 8 * kMiB);
  EXPECT_EQ(budget.usage().pooled, 0);

  MemoryBudget other(8 * kMiB);
  Borrow(other, kMiB);
  other.FreeIdleSince(Clock::now() - std::chrono::hours(1));
  EXPECT_EQ(other.usage().pooled, kMiB);
  other.FreeIdleSince(Clock::now() + std::chrono::seconds(1));
  EXPECT_EQ(other.usage().pooled, 0);
}

TEST(MemoryBudgetTest, IdleBuffersMayLieInPromisedMemoryUntilItIsTaken) {
  MemoryBudget budget(8 * kMiB);
  Borrow(budget, kMiB);
  Reservation promised = budget.TryReserve(Account::kPromised, 6 * kMiB).value();
  const ReservedBuffer rest = Borrow(budget, 2 * kMiB);
  EXPECT_EQ(budget.usage().pooled, kMiB);

  promised.MoveTo(Account::kWork);
  const absl::StatusOr<ReservedBuffer> taken = budget.Borrow(promised, 6 * kMiB, 0);
  ASSERT_TRUE(taken.ok());
  EXPECT_EQ(budget.usage().pooled, 0);
}

TEST(MemoryBudgetTest, LendsNothingBeyondTheReservation) {
  MemoryBudget budget(8 * kMiB);
  Reservation memory = budget.TryReserve(Account::kWork, kMiB).value();
  EXPECT_EQ(ReasonOf(budget.Borrow(memory, kMiB + 1, 0).status()), Reason::kInternal);
}

TEST(MemoryBudgetTest, AFailedAllocationReturnsItsReservation) {
  constexpr int64_t kMoreThanAnyAddressSpace = int64_t{1} << 58;
  MemoryBudget budget(kMoreThanAnyAddressSpace);
  Reservation memory = budget.TryReserve(Account::kWork, kMoreThanAnyAddressSpace).value();
  EXPECT_EQ(ReasonOf(budget.Borrow(memory, kMoreThanAnyAddressSpace, 0).status()),
            Reason::kAllocationFailed);
  EXPECT_EQ(budget.usage().reserved(), 0);
}

TEST(MemoryBudgetTest, ManyThreadsNeverShareABufferOrExceedTheCapacity) {
  MemoryBudget budget(kMiB);
  InParallel(6, [&](int thread) {
    std::mt19937 random(thread);
    for (int round = 0; round < 300; ++round) {
      const auto bytes = static_cast<int64_t>(1 + random() % 5) * 24 * kKiB;
      auto memory = budget.TryReserve(Account::kWork, MemoryBudget::BorrowedSize(bytes));
      if (!memory) continue;
      const ReservedBuffer buffer = budget.Borrow(*memory, bytes, thread % 2).value();
      buffer.data()[bytes - 1] = static_cast<std::byte>(thread);
      EXPECT_LE(budget.usage().reserved(), budget.capacity());
      std::this_thread::yield();
      EXPECT_EQ(buffer.data()[bytes - 1], static_cast<std::byte>(thread));
    }
  });
  EXPECT_EQ(budget.usage().reserved(), 0);
}

}  // namespace
}  // namespace tilewire::server
