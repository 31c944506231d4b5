// The threads that wait for a front's events. Thread-safe.
//
// The thread that receives an evaluation runs it, which spares a hand-over, and first makes sure
// that another is listening. So cancellations, pings and refusals are prompt however long it takes.
//
// Waking that other thread costs as much as a quick evaluation does. So while evaluations come one
// at a time, none is woken: a watchdog looks in every few milliseconds instead.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "server/sharing/scheduler.h"

namespace steelyard::server {

class Listeners {
 public:
  // `handle_event` waits for one event and handles it, or returns false if no more will come.
  Listeners(Threads& threads, std::function<bool()> handle_event);
  ~Listeners() { AwaitEnd(); }

  // False if the system refuses the threads.
  bool Start();
  // Call it once no more events will come.
  void AwaitEnd();

  // For a listener: runs `work` as a task of `job`, or returns false if it would have to wait.
  bool RunHere(Job& job, absl::FunctionRef<void()> work);

 private:
  void Listen();
  void Watch();
  // Each needs the lock.
  bool Spawn(void (Listeners::*role)());
  void AddListener();
  bool OverlapsExpected() const { return Clock::now() < overlaps_expected_until_; }

  Threads& threads_;
  const std::function<bool()> handle_event_;
  std::mutex mutex_;
  std::condition_variable watch_wanted_;
  std::condition_variable thread_left_;
  int thread_count_ = 0;
  int listening_ = 0;
  int working_ = 0;
  // Whether work has begun with no listener since the watchdog last looked.
  bool unattended_ = false;
  bool watching_ = false;
  bool stopping_ = false;
  Clock::time_point overlaps_expected_until_ = Clock::time_point::min();
};

// Counts the calls that a front must wait for before it goes. Thread-safe.
class OpenCalls {
 public:
  // A call is open for as long as any copy of this lives.
  std::shared_ptr<void> Open();
  void AwaitNone(Clock::time_point deadline = Clock::time_point::max());

 private:
  std::mutex mutex_;
  std::condition_variable none_;
  int count_ = 0;
};

}  // namespace steelyard::server
