#include "server/dispatcher.h"

#include <grpcpp/completion_queue.h>

#include <system_error>
#include <utility>

namespace steelyard::server {
namespace {

// One to take the next call, and one to listen meanwhile. More would take turns, with cold caches.
constexpr int kMostListeners = 2;

}  // namespace

Dispatcher::Dispatcher(grpc::CompletionQueue& completions) : completions_(completions) {
  const std::scoped_lock lock(mutex_);
  for (; listening_ < kMostListeners; ++listening_) threads_.emplace_back([this] { Listen(); });
}

Dispatcher::~Dispatcher() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [&] { return calls_ == 0; });
  completions_.Shutdown();
  stopping_ = true;
  needed_.notify_all();
}

void Dispatcher::CallEnded() {
  if (--calls_ > 0) return;
  const std::scoped_lock lock(mutex_);
  drained_.notify_all();
}

void Dispatcher::Listen() {
  void* tag = nullptr;
  bool ok = false;
  while (completions_.Next(&tag, &ok)) static_cast<Completion*>(tag)->Run(ok);
}

bool Dispatcher::Admit(CallQueue& queue, std::function<void()> handler) {
  std::unique_lock lock(mutex_);
  if (queue.running_ == queue.threads_) {
    if (queue.waiting_.size() == queue.length_) return false;
    queue.waiting_.push_back(std::move(handler));
    return true;
  }
  if (listening_ == 1 && !AddListener()) return false;
  --listening_;
  ++queue.running_;
  while (true) {
    lock.unlock();
    handler();
    lock.lock();
    if (queue.waiting_.empty()) break;
    handler = std::move(queue.waiting_.front());
    queue.waiting_.pop_front();
  }
  --queue.running_;
  Rejoin(lock);
  return true;
}

bool Dispatcher::AddListener() {
  if (parked_ > 0) {
    --parked_;
    ++unparked_;
    needed_.notify_one();
  } else {
    try {
      threads_.emplace_back([this] { Listen(); });
    } catch (const std::system_error&) {
      return false;
    }
  }
  ++listening_;
  return true;
}

void Dispatcher::Rejoin(std::unique_lock<std::mutex>& lock) {
  if (listening_ < kMostListeners) {
    ++listening_;
    return;
  }
  ++parked_;
  needed_.wait(lock, [&] { return unparked_ > 0 || stopping_; });
  --unparked_;
}

}  // namespace steelyard::server
