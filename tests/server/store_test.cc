// Eviction, packed forms and tenants' shares in the store.
#include "tilewire/server/store/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tilewire/server/base/errors.h"
#include "tilewire/tests/server/concurrency.h"

namespace tilewire::server {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int64_t kUnit = 4 * kKiB;
constexpr TenantId kAlice = 0;
constexpr TenantId kBob = 1;

// A store of four units, with each tensor full of its handle's first letter.
class StoreTest : public ::testing::Test {
 protected:
  Store::Insertion Put(TenantId tenant, const std::string& handle, int64_t bytes = kUnit) {
    ReservedBuffer memory =
        budget_.Allocate(budget_.TryReserve(Account::kWork, Store::Charge(bytes)).value(), bytes)
            .value();
    std::fill_n(memory.data(), bytes, static_cast<std::byte>(handle.front()));
    return store_.Insert(tenant, {handle, bytes, DType::kUInt8, {bytes}, std::move(memory)});
  }

  void PutEach(TenantId tenant, const std::string& letters) {
    for (const char letter : letters) ASSERT_TRUE(Put(tenant, {letter}).status.ok());
  }

  std::string Held(TenantId tenant) {
    std::string handles;
    for (const auto& entry : store_.List(tenant, Store::Kind::kTensor, "", 100))
      handles += entry->content().handle;
    return handles;
  }

  std::shared_ptr<const Buffer> Pack(Resident& resident, int64_t bytes = kUnit) {
    const auto build = [&](std::byte* packed) {
      ++builds_;
      *packed = *resident.content().memory.data();
      return absl::OkStatus();
    };
    return resident.GetOrBuild("form", bytes, build).value();
  }

  MemoryBudget budget_{1024 * kUnit};
  Store store_{budget_, 4 * kUnit};
  std::atomic<int> builds_ = 0;
};

TEST_F(StoreTest, EvictsTheLeastRecentlyUsed) {
  PutEach(kAlice, "abcd");
  ASSERT_NE(store_.Find(kAlice, "a"), nullptr);
  PutEach(kAlice, "be");  // Putting b again is a use, and stores nothing.
  EXPECT_EQ(Held(kAlice), "abde");
  EXPECT_EQ(store_.stats().evicted_tensors, 1);
  EXPECT_EQ(budget_.usage().reserved(), 4 * kUnit);
}

TEST_F(StoreTest, AnEvictedTensorLastsAsLongAsItsCall) {
  std::shared_ptr<Resident> in_use = Put(kAlice, "a").resident;
  PutEach(kAlice, "bcde");
  EXPECT_EQ(Held(kAlice), "bcde");
  EXPECT_EQ(store_.stats().bytes, 4 * kUnit);
  EXPECT_EQ(in_use->content().memory.data()[kUnit - 1], std::byte{'a'});
  EXPECT_EQ(Pack(*in_use), nullptr);
  EXPECT_EQ(budget_.usage().reserved(), 5 * kUnit);
  in_use.reset();
  EXPECT_EQ(budget_.usage().reserved(), 4 * kUnit);
}

TEST_F(StoreTest, RefusesWhatCannotFitAndEvictsNothingForIt) {
  PutEach(kAlice, "a");
  EXPECT_EQ(ReasonOf(Put(kAlice, "b", 4 * kUnit + 1).status), Reason::kStoreLimit);
  EXPECT_EQ(Held(kAlice), "a");
}

TEST_F(StoreTest, EmptyTensorsAreBoundedToo) {
  for (int i = 0; i < 100; ++i) Put(kAlice, std::to_string(i), 0);
  EXPECT_EQ(store_.stats().entries, 4 * kUnit / Store::Charge(0));
}

TEST_F(StoreTest, PackedFormsAreBuiltOnceCountedAndEvictedFirst) {
  PutEach(kAlice, "ab");
  for (int use = 0; use < 2; ++use) ASSERT_NE(Pack(*store_.Find(kAlice, "b")), nullptr);
  EXPECT_EQ(builds_, 1);
  EXPECT_EQ(store_.stats().bytes, 3 * kUnit);

  PutEach(kAlice, "cd");
  EXPECT_EQ(Held(kAlice), "abcd");
  EXPECT_EQ(store_.stats().evicted_forms, 1);
  EXPECT_EQ(store_.Find(kAlice, "b")->packed_bytes(), 0);
}

TEST_F(StoreTest, APackedFormDisplacesNothingThatIsWarm) {
  PutEach(kAlice, "abcd");
  EXPECT_EQ(Pack(*store_.Find(kAlice, "d")), nullptr);
  EXPECT_EQ(Held(kAlice), "abcd");
}

TEST_F(StoreTest, AFormThatFailsOrOutlivesItsSourceLeavesNothing) {
  std::shared_ptr<Resident> resident = Put(kAlice, "a").resident;
  const auto fail = [](std::byte*) { return absl::CancelledError(); };
  EXPECT_FALSE(resident->GetOrBuild("form", kUnit, fail).ok());
  EXPECT_EQ(store_.stats().bytes, kUnit);

  const auto erase = [&](std::byte*) {
    EXPECT_EQ(Pack(*resident), nullptr);  // A second call does not wait for the first.
    store_.Erase(kAlice, "a");
    return absl::OkStatus();
  };
  EXPECT_NE(resident->GetOrBuild("form", kUnit, erase).value(), nullptr);
  resident.reset();
  EXPECT_EQ(store_.stats().bytes, 0);
  EXPECT_EQ(budget_.usage().reserved(), 0);
}

TEST_F(StoreTest, TenantsDoNotSeeEachOther) {
  PutEach(kAlice, "a");
  EXPECT_EQ(store_.Find(kBob, "a"), nullptr);
  EXPECT_FALSE(store_.Erase(kBob, "a"));
  EXPECT_THAT(Held(kBob), IsEmpty());
  EXPECT_EQ(store_.BytesOf(kBob), 0);
  EXPECT_EQ(Held(kAlice), "a");
}

TEST_F(StoreTest, ALoneTenantFillsItAndTwoShareIt) {
  PutEach(kAlice, "abcd");
  EXPECT_EQ(Held(kAlice), "abcd");
  PutEach(kBob, "stuvwxyz");
  EXPECT_THAT((std::vector{Held(kAlice), Held(kBob)}), ElementsAre("cd", "yz"));

  EXPECT_EQ(ReasonOf(Put(kBob, "large", 3 * kUnit).status), Reason::kStoreBusy);
  EXPECT_THAT((std::vector{Held(kAlice), Held(kBob)}), ElementsAre("cd", "yz"));
}

TEST_F(StoreTest, ReclaimSparesWhatIsInUseAndOtherTenantsShares) {
  const std::shared_ptr<Resident> in_use = Put(kAlice, "a").resident;
  PutEach(kAlice, "b");
  PutEach(kBob, "yz");
  store_.Reclaim(kAlice, 2 * kUnit);
  EXPECT_THAT((std::vector{Held(kAlice), Held(kBob)}), ElementsAre("a", "yz"));
}

TEST_F(StoreTest, StaysConsistentUnderChurn) {
  InParallel(6, [&](int thread) {
    std::mt19937 random(thread);
    for (int round = 0; round < 500; ++round) {
      const TenantId tenant = thread % 3;
      const std::string handle(1, static_cast<char>('a' + random() % 4));
      if (round % 3 == 0) Put(tenant, handle, kUnit / 2);
      if (round % 17 == 0) store_.Erase(tenant, handle);
      if (round % 29 == 0) store_.Reclaim(tenant, kUnit);
      if (const auto found = store_.Find(tenant, handle)) {
        const auto form = Pack(*found, kUnit / 4);
        EXPECT_EQ(form ? *form->data() : *found->content().memory.data(), std::byte(handle[0]));
      }
      EXPECT_LE(store_.stats().bytes, 4 * kUnit);
    }
  });
  EXPECT_EQ(budget_.usage().reserved(), store_.stats().bytes);
  EXPECT_EQ(store_.BytesOf(0) + store_.BytesOf(1) + store_.BytesOf(2), store_.stats().bytes);
}

}  // namespace
}  // namespace tilewire::server
