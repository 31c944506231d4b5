// The threads that serve gRPC: a bounded number, with bounded queues.
//
// Handlers block, yet the server is asynchronous. The thread that receives a call runs it, which
// spares a hand-over, and first makes sure that another thread is listening. So cancellations,
// pings and refusals are prompt however busy the handlers are.
//
// Waking that other thread costs as much as a quick call does. So while brief calls come one at a
// time, none is woken: a watchman looks in every few milliseconds instead.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace grpc {
class CompletionQueue;
}

namespace steelyard::server {

// What to do when an operation on the completion queue ends.
class Completion {
 public:
  explicit Completion(std::function<void(bool ok)> action) : action_(std::move(action)) {}

  // gRPC orders what came before the operation ahead of the action, but in a library where a race
  // detector cannot see it. The flag repeats that order.
  void* Tag() {
    pending_.store(true, std::memory_order_release);
    return this;
  }

  void Run(bool ok) {
    static_cast<void>(pending_.load(std::memory_order_acquire));
    // A copy, since the action may destroy this.
    const auto action = action_;
    action(ok);
  }

 private:
  std::function<void(bool ok)> action_;
  std::atomic<bool> pending_ = false;
};

// Calls of one kind. Kinds have their own threads, so that slow calls never hold up quick ones.
class CallQueue {
 public:
  enum Pace : uint8_t { kAny, kOftenBrief };

  CallQueue(size_t threads, size_t length, Pace pace = kAny)
      : threads_(threads), length_(length), pace_(pace) {}

  // Called by each handler before it replies, since its client may then call again at once.
  void Answering() { --unanswered_; }

 private:
  friend class Dispatcher;

  const size_t threads_;
  const size_t length_;
  const Pace pace_;
  size_t running_ = 0;
  std::atomic<size_t> unanswered_ = 0;
  std::deque<std::function<void()>> waiting_;
};

class Dispatcher {
 public:
  explicit Dispatcher(grpc::CompletionQueue& completions);
  // Waits for every call to end, and shuts the completion queue down. The server must have been
  // shut down, which does not itself wait for handlers.
  ~Dispatcher();

  void CallBegan() { ++calls_; }
  void CallEnded();

  // Called from a Completion. Runs `handler` now or in its turn, or returns false if the queue
  // is full.
  bool Admit(CallQueue& queue, std::function<void()> handler);

 private:
  using Clock = std::chrono::steady_clock;

  void Listen();
  void Watch();
  // Each needs the lock.
  bool KeepListening(const CallQueue& queue);
  bool AddListener();
  void Rejoin(std::unique_lock<std::mutex>& lock);

  grpc::CompletionQueue& completions_;
  std::atomic<int> calls_ = 0;
  std::mutex mutex_;
  std::condition_variable drained_;
  std::condition_variable needed_;
  std::condition_variable watch_wanted_;
  // Whether a handler has begun with no listener since the watchman last looked.
  bool unattended_ = false;
  bool watching_ = false;
  Clock::time_point overlaps_expected_until_ = Clock::time_point::min();
  int listening_ = 0;
  int parked_ = 0;
  int unparked_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace steelyard::server
