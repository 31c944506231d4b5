// Parallel loops, cancellation, and the points at which a computation gives its core to another.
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

// A thread's hold on a core, where a scheduler shares the cores. Elsewhere a thread has no turn,
// and all of this does nothing.
class Turn {
 public:
  // Whether the core is wanted elsewhere. Work that is between two steps should then return.
  static bool IsOver() {
    return current != nullptr && current->over.load(std::memory_order_relaxed);
  }

  // May pause the thread until its next turn.
  static void Poll() {
    if (current != nullptr && current->interrupted.load(std::memory_order_relaxed)) current->Pass();
  }

  // Gives the core up for as long as it lives. Make it before taking any lock, since its end waits
  // for a core.
  class Waiting {
   public:
    Waiting() {
      if (current != nullptr) current->Leave();
    }
    Waiting(const Waiting&) = delete;
    ~Waiting() {
      if (current != nullptr) current->Rejoin();
    }
  };

 protected:
  virtual ~Turn() = default;
  virtual void Pass() = 0;
  virtual void Leave() = 0;
  virtual void Rejoin() = 0;

  static inline constinit thread_local Turn* current = nullptr;
  std::atomic<bool> over = false;
  // Makes Poll() call Pass().
  std::atomic<bool> interrupted = false;
};

// Shares loops with helper threads. The caller of a loop always works on it, and whichever helpers
// come join in, so loops may nest and may be called from many threads at once.
class Pool {
 public:
  virtual ~Pool() = default;

  // Counts the caller.
  int threads() const { return threads_; }

  // Calls body(0) to body(count - 1), in any order, and returns when all have ended.
  // Rethrows the first exception of a body.
  void For(size_t count, absl::FunctionRef<void(size_t)> body);

 protected:
  void set_threads(int threads) { threads_ = threads; }

  // Asks that some thread call Help(), sooner or later.
  virtual void Recruit() = 0;
  // Works on loops until no more come, or its turn is over.
  void Help();

 private:
  struct Loop;

  std::atomic<int> threads_ = 1;
  std::mutex mutex_;
  std::condition_variable helper_left_;
  std::vector<Loop*> open_loops_;
  std::atomic<size_t> loops_posted_ = 0;
  // Helpers that were asked for and have not left, and those of them that are in a loop.
  int recruits_ = 0;
  int busy_ = 0;
};

// A pool with threads of its own.
class ThreadPool : public Pool {
 public:
  // Has fewer threads if the system refuses some.
  explicit ThreadPool(int threads);

 private:
  void Recruit() override;
  void Serve(const std::stop_token& stop);

  std::mutex requests_mutex_;
  std::condition_variable_any requested_;
  int requests_ = 0;
  std::vector<std::jthread> helpers_;
};

// What a computation may use, and how it is told to stop. Results never depend on the pool.
//
// Once a stop is requested, loops skip their remaining work and numbers mean nothing: a
// caller checks status() before it keeps or reports any. Each function here may also pause the
// thread while others have their turn, so long work should call one every few milliseconds.
struct Execution {
  // Null runs everything on the calling thread.
  Pool* pool = nullptr;
  std::stop_token stop = {};

  bool stopped() const {
    Turn::Poll();
    return stop.stop_requested();
  }
  absl::Status status() const {
    return stopped() ? absl::CancelledError("cancelled") : absl::OkStatus();
  }

  void For(size_t count, absl::FunctionRef<void(size_t)> body) const;
};

}  // namespace steelyard
