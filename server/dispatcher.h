// The threads that serve gRPC: a bounded number, with bounded queues.
//
// Handlers block, yet the server is asynchronous. The thread that receives a call runs it, which
// spares a hand-over, and first makes sure that another thread is listening. So cancellations,
// pings and refusals are prompt however busy the handlers are.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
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
    pending_.exchange(false, std::memory_order_acquire);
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
  CallQueue(size_t threads, size_t length) : threads_(threads), length_(length) {}

 private:
  friend class Dispatcher;

  const size_t threads_;
  const size_t length_;
  size_t running_ = 0;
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
  void Listen();
  // Each needs the lock.
  bool AddListener();
  void Rejoin(std::unique_lock<std::mutex>& lock);

  grpc::CompletionQueue& completions_;
  std::atomic<int> calls_ = 0;
  std::mutex mutex_;
  std::condition_variable drained_;
  std::condition_variable needed_;
  int listening_ = 0;
  int parked_ = 0;
  int unparked_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace steelyard::server
