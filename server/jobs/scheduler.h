// Shares the cores between long jobs, a slice of time each in turn. Thread-safe.
//
// While clients are calling Evaluate, jobs move to threads that the kernel runs only when nothing
// else wants the core. They do not stay there, since any other busy process would starve them.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/parallel.h"

namespace steelyard::server {

using Clock = std::chrono::steady_clock;

// Work in rounds. Before each round comes one call of Plan(), alone; then the round's lanes
// advance side by side. Neither may throw. `helpers` are the cores that would otherwise be idle.
class Job {
 public:
  virtual ~Job() = default;

  // Returns how many lanes the next round has, or 0 if the job is over.
  virtual size_t Plan(ThreadPool* helpers) = 0;

  // Works on one lane until about `deadline`. Returns whether it has more to do.
  virtual bool Advance(size_t lane, ThreadPool* helpers, Clock::time_point deadline) = 0;
};

class Scheduler {
 public:
  explicit Scheduler(int cores) : cores_(cores) {}
  // Abandons the jobs that are not over.
  ~Scheduler();

  void Start(std::shared_ptr<Job> job);

  // Waits until a job is over, working on it too. So one that was told to stop does not wait its
  // turn behind others.
  void Finish(const Job& job);

  int cores() const { return cores_; }

  void NoteEvaluation() { last_evaluation_.store(Clock::now(), std::memory_order_relaxed); }

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    // Lanes that wait for a core. An empty value stands for the plan.
    std::deque<std::optional<size_t>> waiting;
    int running = 0;
    Clock::duration used = {};
  };

  bool ShouldYield() const;
  void Work(bool yielding);
  size_t CountWaiting() const;
  int ShareOfCores() const;
  Entry& Neediest();
  // Releases the lock while the job works. May remove the entry.
  void RunSlice(Entry& entry, ThreadPool* helpers, std::unique_lock<std::mutex>& lock);

  const int cores_;
  std::atomic<Clock::time_point> last_evaluation_ = Clock::time_point::min();

  std::mutex mutex_;
  std::condition_variable work_waiting_;
  std::condition_variable slice_ended_;
  std::list<Entry> entries_;
  int cores_in_use_ = 0;
  // Which of the two sets of workers takes the next slice. A thread that has lowered its
  // priority may not raise it again, hence two.
  bool yielding_ = false;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace steelyard::server
