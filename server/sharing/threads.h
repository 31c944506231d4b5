// The server's pool of threads. They are made as they are needed, and end when long idle. How many
// there are, and how many of them compute, is for the scheduler to decide. Thread-safe.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <thread>

#include "server/sharing/heap.h"

namespace steelyard::server {

class Threads {
 public:
  // The kernel runs a background thread only when nothing else wants the core.
  enum Priority : uint8_t { kNormal, kBackground };

  // Waits for all work to end.
  ~Threads();

  static Priority CurrentPriority();

  // False if no thread is idle and none can be made. A thread may not raise its priority, so a
  // background thread cannot make a normal one.
  bool Run(Priority priority, std::function<void()> work);

 private:
  struct Worker {
    Priority priority;
    std::function<void()> work;
    std::condition_variable_any wanted = {};
    std::jthread thread = {};
  };
  using Workers = std::list<Worker>;

  void Serve(Workers::iterator worker);

  Mutex mutex_;
  std::condition_variable_any worker_ended_;
  bool stopping_ = false;
  Workers busy_;
  // The latest first, since its caches are warm.
  Workers idle_;
  Workers ended_;
};

}  // namespace steelyard::server
