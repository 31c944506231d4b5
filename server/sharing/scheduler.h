// Shares the cores: equally between the users who want them, and then between each user's jobs.
// Thread-safe.
//
// Every call and every run is a job, whose tasks compute only while they hold a core. When others
// are waiting, a task's turn is over after a slice of time. One that works in steps then returns,
// and holds no thread while it waits. Any other pauses where it next polls its Execution.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "core/base/parallel.h"
#include "server/sharing/budget.h"
#include "server/sharing/threads.h"

namespace steelyard::server {

using Clock = std::chrono::steady_clock;

inline constexpr std::chrono::milliseconds kSlice(10);
// How often work that waits for memory looks again.
inline constexpr std::chrono::milliseconds kMemoryPollInterval(5);

// A user's limits hold for each queue apart, so that a full one holds up no other.
enum class Queue : uint8_t { kEvaluations, kRecords, kLoads, kAnalyses, kUploads, kWatches, kRuns };
inline constexpr size_t kQueues = static_cast<size_t>(Queue::kRuns) + 1;

class Job;

class Scheduler {
 public:
  Scheduler(int cores, Budget& budget);
  // Waits until no job is left.
  ~Scheduler();

  int cores() const { return cores_; }
  Threads& threads() { return threads_; }

  // UNAVAILABLE if the user's queue is full.
  absl::StatusOr<std::shared_ptr<Job>> NewJob(const std::string& user, Queue queue);

  // While clients are calling Evaluate, long runs move to background threads. They do not stay
  // there, since any other busy process would starve them.
  void NoteEvaluation() { last_evaluation_.store(Clock::now(), std::memory_order_relaxed); }

 private:
  friend class Job;
  class Task;

  // Of the cores, for a user or a job. The one with the fewest goes first, and then the one that
  // has used the least time.
  struct Share {
    int cores = 0;
    Clock::duration used = {};
  };

  struct Account {
    Share share;
    // What each of its jobs would have used, had all been treated alike.
    Clock::duration fair_use = {};
    std::array<int, kQueues> jobs = {};
    std::array<int, kQueues> threads = {};
    size_t request_bytes = 0;
    // Whether a call that started without waiting for a core is still in its first slice.
    bool jumped_queue = false;
    // Jobs that want a core.
    std::list<Job*> waiting;
  };

  void Work(Task* task);
  void KeepTime();

  // Each of these needs the lock.
  void Enqueue(Task& task);
  void Level(Job& job);
  void MarkWaiting(Job& job);
  bool MayTakeThread(const Job& job) const;
  Job* Neediest();
  Task* TakeTask(Job& job);
  // Gives out the free cores. A worker that can take a task itself passes `own`.
  void Dispatch(Task** own = nullptr);
  void Grant(Task& task);
  void Charge(Task& task);
  void Release(Task& task);
  void TakeThread(Task& task, bool taken);
  // Ends the turn of a task that has a lesser claim to its core than `job`.
  void PreemptFor(const Job& job);
  void EndTurn(Task& task);
  bool IsContended() const { return waiting_jobs_ > 0 || cores_in_use_ > cores_; }
  Threads::Priority PriorityOf(const Job& job) const;

  const int cores_;
  Budget& budget_;
  std::atomic<Clock::time_point> last_evaluation_ = Clock::time_point::min();

  Mutex mutex_;
  std::map<std::string, Account> accounts_;
  // What each user would have used, had all been treated alike.
  Clock::duration fair_use_ = {};
  std::vector<Task*> running_;
  int cores_in_use_ = 0;
  int waiting_jobs_ = 0;
  int jobs_ = 0;
  std::multimap<Clock::time_point, Task*> delayed_;
  // Wakes the timekeeper, which ends turns and starts delayed tasks.
  std::condition_variable_any changed_;
  bool keeping_time_ = false;
  bool stopping_ = false;
  Threads threads_;
  std::jthread timekeeper_;
};

// One call or one run. As a Pool, it gets helpers from its user's share of the cores.
class Job : public Pool, public std::enable_shared_from_this<Job> {
 public:
  Job(Scheduler& scheduler, Scheduler::Account& account, Queue queue);
  ~Job() override;

  // Each runs its work when the job's turn comes. Work may not throw.
  void Post(std::function<void()> work, Clock::duration delay = {});
  // Calls `step` for as long as it returns true. It should return once Turn::IsOver().
  void Repeat(std::function<bool()> step);
  // Runs `work` on this thread, which spares a hand-over, or returns false if it would have to
  // wait.
  bool RunHere(absl::FunctionRef<void()> work);

  // For a call that must wait, and holds its request meanwhile. UNAVAILABLE if there is no room.
  absl::Status HoldRequest(size_t bytes);

  // Puts a job that was told to stop before its user's others.
  void Hurry();

  // Runs `work` within the memory budget. If memory ran short and `may_repeat` agrees, it waits
  // until there is enough and starts again. A refusal calls the work `what`.
  absl::Status WithinBudget(
      std::string_view what, const std::stop_token& stop, absl::FunctionRef<absl::Status()> work,
      absl::FunctionRef<bool()> may_repeat = [] { return true; });

  // For work in steps, which waits for memory without a thread.
  Meter& meter() { return meter_; }
  // As Meter::PlanRetry(). Work that took much memory on several threads gets half as many.
  bool PlanRetry(int64_t held);

 private:
  friend class Scheduler;

  void Recruit() override;
  void Submit(std::function<bool()> step, bool stepwise, Clock::duration delay);
  bool wants_core() const { return !ready_.empty() || helpers_wanted_ > 0; }

  Scheduler& scheduler_;
  Scheduler::Account& account_;
  const size_t queue_;
  const Clock::time_point created_ = Clock::now();
  Meter meter_;
  std::atomic<bool> parallel_ = false;

  // Guarded by the scheduler's mutex.
  Scheduler::Share share_;
  Clock::duration total_used_ = {};
  size_t request_bytes_ = 0;
  int threads_held_ = 0;
  bool hurried_ = false;
  bool listed_ = false;
  std::list<Scheduler::Task*> ready_;
  int helpers_wanted_ = 0;
};

}  // namespace steelyard::server
