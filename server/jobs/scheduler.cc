#include "server/jobs/scheduler.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/base/numbers.h"

namespace steelyard::server {
namespace {

constexpr std::chrono::milliseconds kSlice(10);
// How long after an evaluation another is expected.
constexpr std::chrono::seconds kEvaluationsRecur(2);

// A high `nice` is not enough: the kernel would let the thread finish its time slice first.
// Even so it sometimes gives the thread a whole tick, which is why its pool is polite too.
void YieldToEveryone() {
  const sched_param no_priority = {};
  pthread_setschedparam(pthread_self(), SCHED_IDLE, &no_priority);
}

}  // namespace

Scheduler::~Scheduler() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  work_waiting_.notify_all();
}

bool Scheduler::ShouldYield() const {
  return last_evaluation_.load(std::memory_order_relaxed) > Clock::now() - kEvaluationsRecur;
}

void Scheduler::Start(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  while (std::ssize(workers_) < 2 * cores_) {
    workers_.emplace_back([this, yielding = workers_.size() % 2 == 1] { Work(yielding); });
  }
  // Who evaluates and then fits is no longer evaluating.
  if (entries_.empty()) last_evaluation_ = Clock::time_point::min();
  // A newcomer starts level with the others, or it would have the cores until it caught up.
  const auto least_used = std::ranges::min_element(entries_, {}, &Entry::used);
  entries_.push_front({.job = std::move(job),
                       .waiting = {std::nullopt},
                       .used = entries_.empty() ? Clock::duration() : least_used->used});
  yielding_ = ShouldYield();
  work_waiting_.notify_all();
}

void Scheduler::Finish(const Job& job) {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto entry = std::ranges::find(entries_, &job, [](Entry& e) { return e.job.get(); });
    if (entry == entries_.end()) return;
    if (entry->waiting.empty()) {
      slice_ended_.wait(lock);
    } else {
      RunSlice(*entry, nullptr, lock);
    }
  }
}

size_t Scheduler::CountWaiting() const {
  size_t count = 0;
  for (const Entry& entry : entries_) count += entry.waiting.size();
  return count;
}

// An even part of the free cores, and no more than an even part of all.
int Scheduler::ShareOfCores() const {
  const size_t waiting = CountWaiting();
  size_t lanes = waiting;
  for (const Entry& entry : entries_) lanes += entry.running;
  return std::min(DivideUp(cores_ - cores_in_use_, waiting), DivideUp(cores_, lanes));
}

Scheduler::Entry& Scheduler::Neediest() {
  return *std::ranges::min_element(entries_, {}, [](const Entry& entry) {
    return std::tuple(entry.waiting.empty(), entry.running, entry.used);
  });
}

void Scheduler::Work(bool yielding) {
  if (yielding) YieldToEveryone();
  // Made here, so that they have this thread's priority.
  std::optional<ThreadPool> helpers;
  const auto has_work = [&] { return cores_in_use_ < cores_ && CountWaiting() > 0; };
  const auto has_turn = [&] { return stopping_ || (yielding == yielding_ && has_work()); };
  std::unique_lock lock(mutex_);
  while (true) {
    if (!has_turn()) helpers.reset();
    work_waiting_.wait(lock, has_turn);
    if (stopping_) return;
    const int share = ShareOfCores();
    if (!helpers || helpers->threads() != share) helpers.emplace(share, /*polite=*/yielding);
    cores_in_use_ += share;
    if (cores_in_use_ < cores_ && CountWaiting() > 1) work_waiting_.notify_all();
    RunSlice(Neediest(), &*helpers, lock);
    cores_in_use_ -= share;
    yielding_ = ShouldYield();
    if (yielding != yielding_) work_waiting_.notify_all();
  }
}

void Scheduler::RunSlice(Entry& entry, ThreadPool* helpers, std::unique_lock<std::mutex>& lock) {
  const std::optional<size_t> lane = entry.waiting.front();
  entry.waiting.pop_front();
  ++entry.running;
  lock.unlock();
  const Clock::time_point start = Clock::now();
  const bool has_more = lane && entry.job->Advance(*lane, helpers, start + kSlice);
  const size_t new_lanes = lane ? 0 : entry.job->Plan(helpers);
  lock.lock();
  --entry.running;
  entry.used += Clock::now() - start;

  if (has_more) entry.waiting.push_back(lane);
  for (size_t i = 0; i < new_lanes; ++i) entry.waiting.emplace_back(i);
  if (!lane && new_lanes == 0) {
    entries_.remove_if([&](const Entry& other) { return &other == &entry; });
  } else if (entry.waiting.empty() && entry.running == 0) {
    entry.waiting.emplace_back(std::nullopt);
  }
  slice_ended_.notify_all();
}

}  // namespace steelyard::server
