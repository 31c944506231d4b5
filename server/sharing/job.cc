#include <algorithm>
#include <utility>

#include "server/sharing/scheduler.h"
#include "server/sharing/task.h"

namespace steelyard::server {
namespace {

// Work that took less than this part of the budget ran short because of others, so it keeps its
// threads.
constexpr double kGreedyPart = 0.25;

// A full queue of smaller requests holds little.
constexpr size_t kLargeRequestBytes = 16 << 10;
// One user's waiting requests may hold this part of the budget.
constexpr size_t kQueuesInABudget = 8;

}  // namespace

Job::Job(Scheduler& scheduler, Scheduler::Account& account, Queue queue)
    : scheduler_(scheduler),
      account_(account),
      queue_(static_cast<size_t>(queue)),
      meter_(scheduler.budget_),
      share_{.used = Clock::duration::min() / 2} {
  set_threads(scheduler.cores_);
}

Job::~Job() {
  meter_.Rest();
  const std::scoped_lock lock(scheduler_.mutex_);
  if (listed_) scheduler_.waiting_jobs_ -= static_cast<int>(account_.waiting.remove(this));
  account_.request_bytes -= request_bytes_;
  --account_.jobs[queue_];
  if (--scheduler_.jobs_ == 0 && scheduler_.stopping_) scheduler_.changed_.notify_one();
}

void Job::Post(std::function<void()> work, Clock::duration delay) {
  const Exempt exempt;
  const auto once = [work = std::move(work)] {
    work();
    return false;
  };
  Submit(once, /*stepwise=*/false, delay);
}

void Job::Repeat(std::function<bool()> step) {
  parallel_ = true;
  Submit(std::move(step), /*stepwise=*/true, {});
}

void Job::Submit(std::function<bool()> step, bool stepwise, Clock::duration delay) {
  const std::scoped_lock lock(scheduler_.mutex_);
  auto* task = new Scheduler::Task(shared_from_this(), std::move(step), stepwise);
  if (delay > Clock::duration::zero()) {
    scheduler_.delayed_.emplace(Clock::now() + delay, task);
    scheduler_.changed_.notify_one();
    return;
  }
  scheduler_.Enqueue(*task);
  scheduler_.Dispatch();
  if (scheduler_.MayTakeThread(*this)) scheduler_.PreemptFor(*this);
}

bool Job::RunHere(absl::FunctionRef<void()> work) {
  const auto once = [&work] {
    work();
    return false;
  };
  Scheduler::Task task(shared_from_this(), once, /*in_steps=*/false);
  std::unique_lock lock(scheduler_.mutex_);
  if (!scheduler_.MayTakeThread(*this)) return false;
  // The kernel takes a core from a background thread at once. And each user may have one call
  // that does not wait at all, since most end long before a core could be handed over.
  const auto in_foreground = [](const Scheduler::Task* other) {
    return other->priority == Threads::kNormal && !other->written_off;
  };
  if (std::ranges::count_if(scheduler_.running_, in_foreground) >= scheduler_.cores_) {
    if (std::exchange(account_.jumped_queue, true)) return false;
    task.jumped_queue = true;
  }
  scheduler_.Level(*this);
  scheduler_.TakeThread(task, true);
  scheduler_.Grant(task);
  scheduler_.Dispatch();
  lock.unlock();
  task.Run();
  lock.lock();
  scheduler_.Release(task);
  scheduler_.TakeThread(task, false);
  scheduler_.Dispatch();
  return true;
}

void Job::Recruit() {
  parallel_ = true;
  const std::scoped_lock lock(scheduler_.mutex_);
  ++helpers_wanted_;
  scheduler_.MarkWaiting(*this);
  scheduler_.Dispatch();
}

absl::Status Job::HoldRequest(size_t bytes) {
  if (bytes <= kLargeRequestBytes) return absl::OkStatus();
  Budget& budget = scheduler_.budget_;
  const bool has_room = budget.MakeRoom();
  const std::scoped_lock lock(scheduler_.mutex_);
  // A user's first is always taken, so that one caller is never turned away by others.
  if (account_.request_bytes > 0 &&
      (!has_room || account_.request_bytes + bytes > budget.limit() / kQueuesInABudget)) {
    return absl::UnavailableError("the server is busy: it has no memory to hold the request");
  }
  account_.request_bytes += request_bytes_ = bytes;
  return absl::OkStatus();
}

void Job::Hurry() {
  const std::scoped_lock lock(scheduler_.mutex_);
  hurried_ = true;
}

bool Job::PlanRetry(int64_t held) {
  const auto limit = static_cast<double>(scheduler_.budget_.limit());
  const bool greedy = static_cast<double>(meter_.shortage()) > kGreedyPart * limit;
  if (!greedy || !parallel_ || threads() == 1) return meter_.PlanRetry(held, 1);
  set_threads(threads() / 2);
  return meter_.PlanRetry(held, 0.5);
}

absl::Status Job::WithinBudget(std::string_view what, const std::stop_token& stop,
                               absl::FunctionRef<absl::Status()> work,
                               absl::FunctionRef<bool()> may_repeat) {
  const int64_t held = meter_.held();
  while (true) {
    absl::Status status = meter_.Run(work);
    if (status.ok()) meter_.ForgetShortage();
    // After a stop, loops skip their work and a result means nothing.
    if (stop.stop_requested()) return absl::CancelledError("cancelled");
    if (meter_.shortage() == 0) return status;
    if (!may_repeat() || !PlanRetry(held)) return meter_.Refuse(what);
    const Turn::Waiting waiting;
    while (!meter_.TakePromise()) {
      if (stop.stop_requested()) return absl::CancelledError("cancelled");
      std::this_thread::sleep_for(kMemoryPollInterval);
    }
  }
}

}  // namespace steelyard::server
