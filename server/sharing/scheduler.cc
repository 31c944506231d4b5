#include "server/sharing/scheduler.h"

#include <algorithm>
#include <climits>
#include <tuple>

#include "server/sharing/task.h"
#include "server/system/wait.h"

namespace steelyard::server {
namespace {

// The most jobs that one user may have in each Queue. Runs have a limit of their own.
constexpr std::array<int, kQueues> kMostJobs = {512, 256, 256, 256, 256, 1024, INT_MAX};

// A task that is paused keeps its thread. One user's queue may hold this many.
int MostThreads(int cores) { return 16 + 4 * cores; }

// Nobody is further than this ahead of fair use or behind it. A newcomer starts that far behind, so
// a short job ends in its first turn, and one that was long alone owes nothing for it.
constexpr Clock::duration kLargestLead = 2 * kSlice;

// A task that has not paused this many slices after its turn is taken not to poll.
constexpr int kLongestOverrun = 3;

// How long after an evaluation another is expected.
constexpr std::chrono::seconds kEvaluationsRecur(2);
// A run that has used less than this has someone waiting for it, as an evaluation has.
constexpr std::chrono::milliseconds kShortRun(100);
// The kernel sometimes gives even a background thread a whole tick, so it offers its core this
// often.
constexpr std::chrono::microseconds kBackgroundYieldInterval(100);

}  // namespace

void Scheduler::Task::Pass() {
  thread_local Clock::time_point yield_due;
  if (priority == Threads::kBackground && Clock::now() >= yield_due) {
    std::this_thread::yield();
    yield_due = Clock::now() + kBackgroundYieldInterval;
  }
  if (!must_pause.load(std::memory_order_relaxed)) return;
  Scheduler& scheduler = job->scheduler_;
  std::unique_lock lock(scheduler.mutex_);
  scheduler.Release(*this);
  scheduler.Enqueue(*this);
  scheduler.Dispatch();
  AwaitCore(lock);
}

void Scheduler::Task::Leave() {
  Scheduler& scheduler = job->scheduler_;
  const std::scoped_lock lock(scheduler.mutex_);
  scheduler.Release(*this);
  scheduler.Dispatch();
}

void Scheduler::Task::Rejoin() {
  Scheduler& scheduler = job->scheduler_;
  std::unique_lock lock(scheduler.mutex_);
  scheduler.Enqueue(*this);
  scheduler.Dispatch();
  if (!running) scheduler.PreemptFor(*job);
  AwaitCore(lock);
}

void Scheduler::Task::AwaitCore(std::unique_lock<Mutex>& lock) {
  if (running) return;
  std::condition_variable_any wake;
  granted = &wake;
  wake.wait(lock, [&] { return running; });
  granted = nullptr;
}

Scheduler::Scheduler(int cores, Budget& budget)
    : cores_(cores), budget_(budget), timekeeper_([this] { KeepTime(); }) {}

Scheduler::~Scheduler() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

absl::StatusOr<std::shared_ptr<Job>> Scheduler::NewJob(const std::string& user, Queue queue) {
  const std::scoped_lock lock(mutex_);
  Account& account = accounts_[user];
  const auto index = static_cast<size_t>(queue);
  if (account.jobs[index] == kMostJobs[index]) {
    return absl::UnavailableError(
        Cat("the server is busy: you have ", kMostJobs[index], " calls of this kind under way"));
  }
  auto job = std::make_shared<Job>(*this, account, queue);
  ++account.jobs[index];
  ++jobs_;
  return job;
}

void Scheduler::Work(Task* task) {
  while (task != nullptr) {
    const bool again = task->Run();
    // A job's destructor takes the lock, so the task is freed outside it.
    const std::unique_ptr<Task> ended(again ? nullptr : task);
    if (!again) task->step = nullptr;
    const std::scoped_lock lock(mutex_);
    Release(*task);
    TakeThread(*task, false);
    if (again) Enqueue(*task);
    task = nullptr;
    Dispatch(&task);
  }
}

void Scheduler::KeepTime() {
  std::unique_lock lock(mutex_);
  Clock::time_point slice_end = Clock::time_point::max();
  while (!stopping_ || jobs_ > 0) {
    const Clock::time_point now = Clock::now();
    while (!delayed_.empty() && delayed_.begin()->first <= now) {
      Enqueue(*delayed_.extract(delayed_.begin()).mapped());
    }
    if (now >= slice_end) {
      if (IsContended()) std::ranges::for_each(running_, [this](Task* task) { EndTurn(*task); });
      slice_end = Clock::time_point::max();
    }
    Dispatch();
    if (IsContended()) slice_end = std::min(slice_end, now + kSlice);
    keeping_time_ = slice_end != Clock::time_point::max();
    WaitUntil(changed_, lock,
              delayed_.empty() ? slice_end : std::min(slice_end, delayed_.begin()->first));
  }
}

void Scheduler::Enqueue(Task& task) {
  task.job->ready_.push_back(&task);
  MarkWaiting(*task.job);
}

void Scheduler::Level(Job& job) {
  const auto level = [](Share& share, Clock::duration fair) {
    share.used = std::clamp(share.used, fair - kLargestLead, fair + kLargestLead);
  };
  level(job.account_.share, fair_use_);
  level(job.share_, job.account_.fair_use);
}

void Scheduler::MarkWaiting(Job& job) {
  Level(job);
  if (std::exchange(job.listed_, true)) return;
  job.account_.waiting.push_back(&job);
  ++waiting_jobs_;
}

// Half of the threads are kept for jobs that have none.
bool Scheduler::MayTakeThread(const Job& job) const {
  return job.account_.threads[job.queue_] < MostThreads(cores_) / (job.threads_held_ > 0 ? 2 : 1);
}

Job* Scheduler::Neediest() {
  const auto claim = [](const Job* job) {
    const Share& user = job->account_.share;
    return std::tuple(user.cores, user.used, !job->hurried_, job->share_.cores, job->ready_.empty(),
                      job->share_.used);
  };
  Job* neediest = nullptr;
  for (const auto& [user, account] : accounts_) {
    for (Job* job : account.waiting) {
      if (neediest != nullptr && claim(neediest) <= claim(job)) continue;
      if (MayTakeThread(*job) || std::ranges::any_of(job->ready_, &Task::has_thread))
        neediest = job;
    }
  }
  return neediest;
}

// A job's own tasks come before helpers for its loops. Null if the job is being destroyed.
Scheduler::Task* Scheduler::TakeTask(Job& job) {
  Task* task = nullptr;
  if (!job.ready_.empty()) {
    const auto next = MayTakeThread(job) ? job.ready_.begin()
                                         : std::ranges::find_if(job.ready_, &Task::has_thread);
    task = *next;
    job.ready_.erase(next);
  } else if (--job.helpers_wanted_; std::shared_ptr<Job> alive = job.weak_from_this().lock()) {
    const auto help = [&job] {
      job.meter_.Assist([&job] { job.Help(); });
      return false;
    };
    task = new Task(std::move(alive), help, /*in_steps=*/true);
  }
  if (!job.wants_core()) {
    job.listed_ = false;
    job.account_.waiting.remove(&job);
    --waiting_jobs_;
  }
  return task;
}

void Scheduler::Dispatch(Task** own) {
  while (cores_in_use_ < cores_ && waiting_jobs_ > 0) {
    Job* job = Neediest();
    if (job == nullptr) break;
    Task* task = TakeTask(*job);
    if (task == nullptr) continue;
    if (task->has_thread) {
      Grant(*task);
      continue;
    }
    task->priority = PriorityOf(*job);
    TakeThread(*task, true);
    Grant(*task);
    if (own != nullptr && *own == nullptr && task->priority == Threads::CurrentPriority()) {
      *own = task;
    } else if (!threads_.Run(task->priority, [this, task] { Work(task); })) {
      Release(*task);
      TakeThread(*task, false);
      Enqueue(*task);
      // The timekeeper can make a normal thread. If the system refuses, it tries after each slice.
      if (Threads::CurrentPriority() == Threads::kBackground) changed_.notify_one();
      break;
    }
  }
  if (IsContended() && !std::exchange(keeping_time_, true)) changed_.notify_one();
}

void Scheduler::TakeThread(Task& task, bool taken) {
  task.has_thread = taken;
  task.job->threads_held_ += taken ? 1 : -1;
  task.job->account_.threads[task.job->queue_] += taken ? 1 : -1;
}

void Scheduler::Grant(Task& task) {
  ++cores_in_use_;
  ++task.job->share_.cores;
  ++task.job->account_.share.cores;
  running_.push_back(&task);
  task.running = true;
  task.charged_until = Clock::now();
  task.overrun = 0;
  task.over = task.must_pause = task.written_off = false;
  task.interrupted = task.priority == Threads::kBackground;
  if (task.granted != nullptr) task.granted->notify_one();
}

void Scheduler::Charge(Task& task) {
  const Clock::time_point now = Clock::now();
  const Clock::duration time = now - std::exchange(task.charged_until, now);
  Job& job = *task.job;
  Account& account = job.account_;
  job.total_used_ += time;
  job.share_.used += time;
  account.share.used += time;
  account.fair_use += time / (account.share.cores + std::ssize(account.waiting));
  fair_use_ += time / std::ranges::count_if(accounts_, [](const auto& entry) {
                 return entry.second.share.cores > 0 || !entry.second.waiting.empty();
               });
}

void Scheduler::Release(Task& task) {
  Charge(task);
  if (!task.written_off) --cores_in_use_;
  if (std::exchange(task.jumped_queue, false)) task.job->account_.jumped_queue = false;
  --task.job->share_.cores;
  --task.job->account_.share.cores;
  std::erase(running_, &task);
  task.running = false;
}

void Scheduler::PreemptFor(const Job& job) {
  if (job.share_.cores > 0) return;
  // The claim that a job would have once it gave up `fewer` cores.
  const auto claim = [&job](const Job& of, int fewer) {
    const Share& user = of.account_.share;
    const int user_cores = user.cores - (&of.account_ == &job.account_ ? 0 : fewer);
    return std::tuple(user_cores, user.used, of.share_.cores - fewer, of.share_.used);
  };
  Task* greediest = nullptr;
  for (Task* task : running_) {
    if (task->over) continue;
    Charge(*task);
    if (greediest == nullptr || claim(*greediest->job, 1) < claim(*task->job, 1)) greediest = task;
  }
  if (greediest != nullptr && claim(job, 0) < claim(*greediest->job, 1)) EndTurn(*greediest);
}

void Scheduler::EndTurn(Task& task) {
  if (task.over.exchange(true)) ++task.overrun;
  // Work in steps has one more slice in which to reach the end of a step.
  if (!task.stepwise || task.overrun > 0) task.interrupted = task.must_pause = true;
  if (task.overrun >= kLongestOverrun && !std::exchange(task.written_off, true)) --cores_in_use_;
}

Threads::Priority Scheduler::PriorityOf(const Job& job) const {
  if (job.queue_ != static_cast<size_t>(Queue::kRuns) || job.hurried_ ||
      job.total_used_ < kShortRun) {
    return Threads::kNormal;
  }
  // Who evaluates and then fits is no longer evaluating.
  const Clock::time_point since = std::max(job.created_, Clock::now() - kEvaluationsRecur);
  return last_evaluation_.load(std::memory_order_relaxed) > since ? Threads::kBackground
                                                                  : Threads::kNormal;
}

}  // namespace steelyard::server
