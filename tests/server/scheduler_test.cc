// The queue: its bound, its fairness, its batches and the wait for memory.
#include "tilewire/server/scheduling/scheduler.h"

#include <gtest/gtest.h>

#include <deque>
#include <mutex>
#include <random>

#include "tilewire/server/base/errors.h"
#include "tilewire/tests/server/concurrency.h"

namespace tilewire::server {
namespace {

constexpr int64_t kSmall = 1000;
constexpr int64_t kLong = int64_t{1} << 36;

// Notes each run: a job's letter, or a batch's letters in brackets.
class Journal {
 public:
  void Note(const std::string& entry) {
    const std::lock_guard lock(mutex_);
    text_ += entry;
  }
  std::string text() {
    const std::lock_guard lock(mutex_);
    return text_;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

struct Order {
  char letter = 'a';
  TenantId tenant = 0;
  std::string key;
  bool fails = false;
  int64_t operations = kSmall;
};

class NotedJob final : public Job {
 public:
  NotedJob(Order order, Journal& journal) : order_(std::move(order)), journal_(journal) {}

  Size size() const override { return {.operations = order_.operations}; }
  std::string BatchKey() override { return order_.key; }

  absl::Status RunAlone() override {
    journal_.Note({order_.letter});
    return order_.fails ? absl::OutOfRangeError("overflow") : absl::OkStatus();
  }

  bool RunTogether(absl::Span<Job* const> jobs,
                   absl::FunctionRef<void()> /*spare_worker*/) override {
    std::string letters;
    bool fails = false;
    for (Job* job : jobs) {
      letters += static_cast<NotedJob*>(job)->order_.letter;
      fails |= static_cast<NotedJob*>(job)->order_.fails;
    }
    journal_.Note("[" + letters + "]");
    return !fails;
  }

 private:
  Order order_;
  Journal& journal_;
};

Limits SmallLimits() {
  Limits limits;
  limits.SetMemory(64 * kMiB);
  limits.max_queue = 6;
  limits.max_batch = 3;
  return limits;
}

// One worker, a queue of six and batches of three.
class SchedulerTest : public ::testing::Test {
 protected:
  absl::Status Run(const Order& order, const Cancellation* cancellation = nullptr) {
    NotedJob job(order, journal_);
    return scheduler_.Run({order.tenant, cancellation != nullptr ? cancellation : &never_}, job);
  }

  // Returns once the job waits in the queue.
  void Queue(const Order& order, const Cancellation* cancellation = nullptr) {
    const int before = scheduler_.stats().queued;
    Start(order, cancellation);
    WaitUntil([&] { return scheduler_.stats().queued > before; });
  }

  void Start(const Order& order, const Cancellation* cancellation = nullptr) {
    outcomes_.push_back(
        std::async(std::launch::async, [=, this] { return Run(order, cancellation); }));
  }

  // Lets everything run, and says for each job whether it succeeded (+) or not (-).
  std::string Finish() {
    blocker_.reset();
    std::string signs;
    for (auto& outcome : outcomes_) signs += outcome.get().ok() ? '+' : '-';
    return signs;
  }

  absl::StatusOr<Reservation> Reserve(Caller caller, int64_t bytes) {
    return scheduler_.Reserve(caller, bytes, 0);
  }

  std::future<absl::StatusOr<Reservation>> ReserveLater(int64_t bytes, const Switch& cancellation) {
    auto reserved = std::async(std::launch::async, [=, this, &cancellation] {
      return Reserve({0, &cancellation}, bytes);
    });
    WaitUntil([&] { return scheduler_.short_of_memory(); });
    return reserved;
  }

  Switch never_;
  Journal journal_;
  MemoryBudget budget_{6400};
  std::optional<Reservation> cache_;
  Scheduler scheduler_{budget_, [this](TenantId, int64_t) { cache_.reset(); }, SmallLimits(), 1};
  std::deque<std::shared_future<absl::Status>> outcomes_;
  std::optional<Blocker> blocker_;
};

TEST_F(SchedulerTest, ALoneJobRunsAtOnceAndAlone) {
  EXPECT_TRUE(Run({.key = "weights"}).ok());
  EXPECT_EQ(journal_.text(), "a");
  EXPECT_EQ(scheduler_.stats().busy_workers, 0);
}

TEST_F(SchedulerTest, SmallJobsPassLongOnesEvenWithTheQueueFull) {
  blocker_.emplace(scheduler_, kLong);
  for (int i = 0; i < 6; ++i) Queue({.letter = 'L', .operations = kLong});
  EXPECT_TRUE(Run({'s'}).ok());
  EXPECT_EQ(ReasonOf(Run({.letter = 'X', .operations = kLong})), Reason::kQueueFull);
  EXPECT_EQ(Finish(), "++++++");
  EXPECT_EQ(journal_.text(), "sLLLLLL");
}

TEST_F(SchedulerTest, TenantsTakeTurnsAndANewcomerDisplacesTheGreedy) {
  blocker_.emplace(scheduler_, kSmall);
  for (const char letter : std::string("abcdef")) Queue({letter, 1});
  for (const char letter : std::string("XYZ")) {
    const size_t displaced = 5 - static_cast<size_t>(letter - 'X');
    Start({letter, 2});
    EXPECT_EQ(ReasonOf(outcomes_[displaced].get()), Reason::kQueueFull);
  }
  EXPECT_EQ(ReasonOf(Run({'W', 2})), Reason::kQueueFull);
  EXPECT_EQ(Finish(), "+++---+++");
  EXPECT_EQ(journal_.text(), "aXbYcZ");
}

TEST_F(SchedulerTest, ACancelledJobLeavesTheQueueWithoutRunning) {
  blocker_.emplace(scheduler_, kSmall);
  Switch cancellation;
  Queue({'a'}, &cancellation);
  cancellation.Cancel();
  EXPECT_TRUE(absl::IsCancelled(outcomes_.front().get()));
  EXPECT_EQ(scheduler_.stats().queued, 0);
  Finish();
  EXPECT_EQ(journal_.text(), "");
}

TEST_F(SchedulerTest, BatchesHoldOneTenantsJobsOfOneKeyUpToTheLimit) {
  blocker_.emplace(scheduler_, kSmall);
  for (const Order& order : std::vector<Order>{{'a', 1, "w"},
                                               {'X', 2, "w"},
                                               {'b', 1, "v"},
                                               {'c', 1, "w"},
                                               {'d', 1, "w"},
                                               {'e', 1, "w"}}) {
    Queue(order);
  }
  EXPECT_EQ(Finish(), "++++++");
  EXPECT_EQ(journal_.text(), "[acd]Xbe");
}

TEST_F(SchedulerTest, AFailureInABatchFailsItsOwnJobAlone) {
  blocker_.emplace(scheduler_, kSmall);
  for (const char letter : std::string("abc")) Queue({letter, 0, "w", letter == 'b'});
  EXPECT_EQ(Finish(), "+-+");
  EXPECT_EQ(journal_.text(), "[abc]abc");
}

TEST_F(SchedulerTest, WaitsForMemoryWhileSmallCallsPass) {
  std::optional<Reservation> held = budget_.TryReserve(Account::kWork, 5000);
  auto large = ReserveLater(5000, never_);
  EXPECT_TRUE(Reserve({0, &never_}, 100).ok());
  held.reset();
  EXPECT_EQ(large.get().value().bytes(), 5000);
  EXPECT_FALSE(scheduler_.short_of_memory());
}

TEST_F(SchedulerTest, ACallThatWaitedForMemoryKeepsItsPlaceInTheQueue) {
  std::optional<Reservation> held = budget_.TryReserve(Account::kWork, 5000);
  Caller patient{0, &never_};
  auto reserved =
      std::async(std::launch::async, [&] { return scheduler_.Reserve(patient, 5000, 0); });
  WaitUntil([&] { return scheduler_.short_of_memory(); });
  held.reset();
  ASSERT_TRUE(reserved.get().ok());

  blocker_.emplace(scheduler_, kSmall);
  for (const char letter : {'a', 'b', 'c', 'd', 'e', 'f'}) Queue({letter});
  NotedJob job({'g'}, journal_);
  EXPECT_EQ(ReasonOf(scheduler_.CheckRoom({0, &never_}, job.size())), Reason::kQueueFull);
  outcomes_.push_back(std::async(std::launch::async, [&] { return scheduler_.Run(patient, job); }));
  WaitUntil([&] { return scheduler_.stats().queued == 7; });
  EXPECT_EQ(Finish(), "+++++++");
}

TEST_F(SchedulerTest, TheWaitForMemoryCanBeCancelled) {
  const std::optional<Reservation> held = budget_.TryReserve(Account::kWork, 5000);
  Switch cancellation;
  auto large = ReserveLater(5000, cancellation);
  cancellation.Cancel();
  EXPECT_TRUE(absl::IsCancelled(large.get().status()));
}

TEST_F(SchedulerTest, ReclaimsCachesAndNeverWaitsForWhatWillNotComeFree) {
  cache_ = budget_.TryReserve(Account::kCache, 3000);
  EXPECT_TRUE(Reserve({0, &never_}, 3400).ok());
  EXPECT_TRUE(cache_);
  EXPECT_TRUE(Reserve({0, &never_}, 3401).ok());
  EXPECT_FALSE(cache_);

  const std::optional<Reservation> pinned = budget_.TryReserve(Account::kCache, 3000);
  EXPECT_EQ(ReasonOf(Reserve({0, &never_}, 3401).status()), Reason::kMemoryBusy);
}

// As a batch it takes two workers, spares one, and ends only once another job has run.
class LingeringJob final : public Job {
 public:
  explicit LingeringJob(Journal& journal) : journal_(journal) {}

  Size size() const override { return {.operations = kSmall, .threads = 2}; }
  std::string BatchKey() override { return "weights"; }
  absl::Status RunAlone() override { return absl::InternalError("it ran alone"); }
  bool RunTogether(absl::Span<Job* const> /*jobs*/,
                   absl::FunctionRef<void()> spare_worker) override {
    journal_.Note("[");
    spare_worker();
    spare_worker();  // It keeps its last worker.
    WaitUntil([&] { return journal_.text() == "[a"; });
    journal_.Note("]");
    return true;
  }

 private:
  Journal& journal_;
};

TEST_F(SchedulerTest, TheNextJobGetsAWorkerThatABatchSpares) {
  Scheduler scheduler(budget_, [](TenantId, int64_t) {}, SmallLimits(), 2);
  LingeringJob first(journal_);
  LingeringJob second(journal_);
  NotedJob next({}, journal_);
  blocker_.emplace(scheduler, kSmall);
  for (Job* job : std::initializer_list<Job*>{&first, &second, &next}) {
    outcomes_.push_back(
        std::async(std::launch::async, [&, job] { return scheduler.Run({0, &never_}, *job); }));
    WaitUntil([&] { return scheduler.stats().queued == std::ssize(outcomes_); });
  }
  EXPECT_EQ(Finish(), "+++");
  EXPECT_EQ(journal_.text(), "[a]");
  EXPECT_EQ(scheduler.stats().busy_workers, 0);
}

TEST_F(SchedulerTest, EveryAcceptedJobRunsExactlyOnceUnderContention) {
  std::atomic<int64_t> accepted = 0;
  InParallel(10, [&](int thread) {
    std::mt19937 random(thread);
    for (int round = 0; round < 200; ++round) {
      const TenantId tenant = thread % 3;
      const auto memory = Reserve({tenant, &never_}, static_cast<int64_t>(random() % 2000));
      if (!memory.ok()) continue;
      std::this_thread::yield();
      const Order order = {'j', tenant, round % 2 == 0 ? "w" : "", false, kSmall << random() % 16};
      if (Run(order).ok()) ++accepted;
    }
  });
  EXPECT_EQ(std::ranges::count(journal_.text(), 'j'), accepted);
  EXPECT_GT(accepted, 0);
  EXPECT_EQ(scheduler_.stats().queued, 0);
  EXPECT_EQ(scheduler_.stats().busy_workers, 0);
  EXPECT_EQ(budget_.usage().reserved(), 0);
}

}  // namespace
}  // namespace tilewire::server
