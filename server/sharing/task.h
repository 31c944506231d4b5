// What scheduler.cc and job.cc share.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <utility>

#include "server/sharing/scheduler.h"

namespace steelyard::server {

// Some work of a job, on one thread. Apart from the atomics, the scheduler's mutex guards it.
class Scheduler::Task final : public Turn {
 public:
  Task(std::shared_ptr<Job> of, std::function<bool()> work, bool in_steps)
      : job(std::move(of)), step(std::move(work)), stepwise(in_steps) {}

  // Calls `step` on this thread, as its turn.
  bool Run() {
    current = this;
    const bool again = step();
    current = nullptr;
    return again;
  }

  using Turn::interrupted;
  using Turn::over;

  const std::shared_ptr<Job> job;
  std::function<bool()> step;
  const bool stepwise;

  bool has_thread = false;
  Threads::Priority priority = Threads::kNormal;
  bool jumped_queue = false;
  bool running = false;
  std::condition_variable_any* granted = nullptr;
  Clock::time_point charged_until;
  // Slices that have ended since its turn was over.
  int overrun = 0;
  // Its core was given to another, since it does not poll. The kernel shares the cores with it.
  bool written_off = false;
  std::atomic<bool> must_pause = false;

 private:
  void Pass() override;
  void Leave() override;
  void Rejoin() override;
  void AwaitCore(std::unique_lock<Mutex>& lock);
};

}  // namespace steelyard::server
