#include "server/jobs/scheduler.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <memory>

namespace steelyard::server {
namespace {

// Rounds of lanes, each of which takes some slices.
class CountingJob : public Job {
 public:
  CountingJob(int rounds, size_t lanes, int slices, std::atomic<int>& cores_in_use)
      : rounds_(rounds), slices_(slices), left_(lanes), cores_in_use_(cores_in_use) {}

  size_t Plan(ThreadPool*) override {
    for (int& left : left_) {
      EXPECT_EQ(left, 0) << "a round began before the last had ended";
      left = slices_;
    }
    if (rounds_-- > 0) return left_.size();
    over.set_value();
    return 0;
  }

  bool Advance(size_t lane, ThreadPool* helpers, Clock::time_point) override {
    const int in_use = cores_in_use_ += helpers->threads();
    if (in_use > most_cores) most_cores = in_use;
    std::this_thread::yield();
    cores_in_use_ -= helpers->threads();
    ++advances;
    return --left_[lane] > 0;
  }

  std::promise<void> over;
  std::atomic<int> advances = 0;
  std::atomic<int> most_cores = 0;

 private:
  int rounds_;
  const int slices_;
  std::vector<int> left_;
  std::atomic<int>& cores_in_use_;
};

TEST(SchedulerTest, RunsEveryLaneOfEveryRoundWithinTheCores) {
  std::atomic<int> cores_in_use = 0;
  Scheduler scheduler(5);
  std::vector<std::shared_ptr<CountingJob>> jobs;
  for (size_t lanes = 1; lanes <= 6; ++lanes) {
    scheduler.Start(jobs.emplace_back(std::make_shared<CountingJob>(3, lanes, 10, cores_in_use)));
  }
  for (size_t lanes = 1; lanes <= 6; ++lanes) {
    CountingJob& job = *jobs[lanes - 1];
    job.over.get_future().wait();
    EXPECT_EQ(job.advances, 3 * lanes * 10);
    EXPECT_LE(job.most_cores, 5);
  }
}

TEST(SchedulerTest, ALoneLaneGetsEveryCore) {
  std::atomic<int> cores_in_use = 0;
  Scheduler scheduler(5);
  const auto job = std::make_shared<CountingJob>(1, 1, 3, cores_in_use);
  scheduler.Start(job);
  job->over.get_future().wait();
  EXPECT_EQ(job->most_cores, 5);
}

// Its plan is all that it does.
class OneStep : public Job {
 public:
  explicit OneStep(std::function<void()> step) : step_(std::move(step)) {}
  size_t Plan(ThreadPool*) override {
    step_();
    return 0;
  }
  bool Advance(size_t, ThreadPool*, Clock::time_point) override { return false; }

 private:
  std::function<void()> step_;
};

TEST(SchedulerTest, FinishingAJobDoesNotWaitForABusyCore) {
  std::promise<void> busy;
  std::promise<void> release;
  Scheduler scheduler(1);
  scheduler.Start(std::make_shared<OneStep>([&] {
    busy.set_value();
    release.get_future().wait();
  }));
  busy.get_future().wait();
  bool ran = false;
  const auto job = std::make_shared<OneStep>([&] { ran = true; });
  scheduler.Start(job);
  scheduler.Finish(*job);
  EXPECT_TRUE(ran);
  release.set_value();
}

}  // namespace
}  // namespace steelyard::server
