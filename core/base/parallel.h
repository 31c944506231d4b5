// Parallel loops and cancellation.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace steelyard {

// Threads that help with loops. The caller of a loop always works on it, and whichever
// helpers are idle join in, so loops may nest and may be called from many threads at once.
class ThreadPool {
 public:
  // `threads` counts the caller. Helpers inherit the constructing thread's OS priority.
  // A polite pool's threads often offer their cores to others, between the pieces of a loop.
  explicit ThreadPool(int threads, bool polite = false);
  ~ThreadPool();

  bool polite() const { return polite_; }
  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  // Calls body(0) to body(count - 1), in any order, and returns when all have ended.
  // Rethrows the first exception of a body.
  void For(size_t count, absl::FunctionRef<void(size_t)> body);

 private:
  struct Loop;

  void Help();

  const bool polite_;
  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable helper_left_;
  std::vector<Loop*> open_loops_;
  std::atomic<size_t> loops_posted_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> helpers_;
};

// What a computation may use, and how it is told to stop. Results never depend on the pool.
//
// Once a stop is requested, loops skip their remaining work and numbers mean nothing: a
// caller checks status() before it keeps or reports any.
struct Execution {
  // Null runs everything on the calling thread.
  ThreadPool* pool = nullptr;
  std::stop_token stop = {};

  bool stopped() const { return stop.stop_requested(); }
  absl::Status status() const {
    return stopped() ? absl::CancelledError("cancelled") : absl::OkStatus();
  }

  void For(size_t count, absl::FunctionRef<void(size_t)> body) const;
};

}  // namespace steelyard
