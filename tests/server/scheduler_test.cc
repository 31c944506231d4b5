#include "server/sharing/scheduler.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>
#include <memory>
#include <vector>

#include "tests/support/status.h"

namespace steelyard::server {
namespace {

using testing::Must;

class SchedulerTest : public ::testing::Test {
 protected:
  ~SchedulerTest() override {
    stop.request_stop();
    scheduler.reset();
  }

  void Start(int cores) { scheduler = std::make_unique<Scheduler>(cores, budget); }

  std::shared_ptr<Job> NewJob(const std::string& user, Queue queue = Queue::kAnalyses) {
    return Must(scheduler->NewJob(user, queue));
  }

  // Returns once a new job of this user has had a turn.
  void AwaitTurn(const std::string& user) {
    const auto ran = std::make_shared<std::promise<void>>();
    NewJob(user)->Post([ran] { ran->set_value(); });
    ran->get_future().wait();
  }

  void PollForEver(const std::string& user) {
    NewJob(user)->Post([this] {
      for (const Execution execution = {.stop = stop.get_token()}; !execution.stopped();) {
        std::this_thread::yield();
      }
    });
  }

  // Each step lasts for a turn.
  void CountTurns(const std::string& user, std::atomic<int>& turns) {
    NewJob(user, Queue::kRuns)->Repeat([this, &turns] {
      while (!Turn::IsOver() && !stop.stop_requested()) std::this_thread::yield();
      ++turns;
      return !stop.stop_requested();
    });
  }

  std::stop_source stop;
  std::array<std::atomic<int>, 3> turns = {};
  Budget budget{size_t{1} << 40};
  std::unique_ptr<Scheduler> scheduler;
};

TEST_F(SchedulerTest, SharesByUserAndThenByJob) {
  Start(1);
  CountTurns("ada", turns[0]);
  CountTurns("bo", turns[1]);
  for (int i = 0; i < 3; ++i) CountTurns("bo", turns[2]);
  while (turns[1] + turns[2] < 48) std::this_thread::sleep_for(kSlice);
  // Shared by job alone, they would have 12 turns each, and the three 36.
  EXPECT_GT(turns[0], 24);
  EXPECT_LT(turns[0], 96);
  EXPECT_NEAR(turns[1], 12, 7);
}

TEST_F(SchedulerTest, WorkThatPollsIsPausedAndOneUserCannotTakeEveryThread) {
  Start(1);
  for (int i = 0; i < 100; ++i) PollForEver("ada");
  AwaitTurn("bo");
}

TEST_F(SchedulerTest, WorkThatNeverPollsHoldsUpNobody) {
  Start(1);
  std::promise<void> release;
  NewJob("ada")->Post([released = release.get_future().share()] { released.wait(); });
  AwaitTurn("ada");
  release.set_value();
}

TEST_F(SchedulerTest, AFullQueueRefusesOnlyItsOwnKindAndUser) {
  Start(1);
  std::vector<std::shared_ptr<Job>> jobs(256);
  for (auto& job : jobs) job = NewJob("ada");
  EXPECT_TRUE(absl::IsUnavailable(scheduler->NewJob("ada", Queue::kAnalyses).status()));
  NewJob("ada", Queue::kEvaluations);
  AwaitTurn("bo");
  jobs.pop_back();
  AwaitTurn("ada");
}

TEST_F(SchedulerTest, ALoneJobGetsEveryCore) {
  Start(5);
  const auto job = NewJob("ada");
  std::latch together(5);
  EXPECT_TRUE(job->RunHere([&] { job->For(5, [&](size_t) { together.arrive_and_wait(); }); }));
}

TEST_F(SchedulerTest, NestedLoopsOfManyJobsVisitEveryIndexOnce) {
  Start(3);
  std::vector<std::atomic<int>> visits(size_t{6} * 40 * 50);
  for (size_t k = 0; k < 6; ++k) {
    const auto job = NewJob(k % 2 == 0 ? "ada" : "bo");
    job->Post([&visits, k, pool = job.get()] {
      const Execution execution = {.pool = pool};
      execution.For(40, [&](size_t i) {
        execution.For(50, [&](size_t j) { ++visits[(k * 40 + i) * 50 + j]; });
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      });
    });
  }
  scheduler.reset();
  for (const std::atomic<int>& count : visits) ASSERT_EQ(count, 1);
}

}  // namespace
}  // namespace steelyard::server
