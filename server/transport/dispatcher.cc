#include "server/transport/dispatcher.h"

#include <grpcpp/completion_queue.h>

#include <system_error>
#include <utility>

namespace steelyard::server {
namespace {

// The longest that nobody listens.
constexpr std::chrono::milliseconds kWatchInterval(2);
// How long after two brief calls have overlapped others are expected to.
constexpr std::chrono::seconds kOverlapsRecur(1);

}  // namespace

Dispatcher::Dispatcher(grpc::CompletionQueue& completions) : completions_(completions) {
  const std::scoped_lock lock(mutex_);
  threads_.emplace_back([this] { Watch(); });
  threads_.emplace_back([this] { Listen(); });
  listening_ = 1;
}

Dispatcher::~Dispatcher() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [&] { return calls_ == 0; });
  completions_.Shutdown();
  stopping_ = true;
  needed_.notify_all();
  watch_wanted_.notify_all();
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

void Dispatcher::Watch() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    watching_ = std::exchange(unattended_, false) || listening_ == 0;
    if (!watching_) {
      watch_wanted_.wait(lock, [&] { return unattended_ || stopping_; });
    } else if (!watch_wanted_.wait_for(lock, kWatchInterval, [&] { return stopping_; }) &&
               listening_ == 0) {
      AddListener();
    }
  }
}

bool Dispatcher::Admit(CallQueue& queue, std::function<void()> handler) {
  std::unique_lock lock(mutex_);
  if (queue.running_ == queue.threads_) {
    if (queue.waiting_.size() == queue.length_) return false;
    queue.waiting_.push_back(std::move(handler));
    return true;
  }
  if (!KeepListening(queue)) return false;
  --listening_;
  ++queue.running_;
  while (true) {
    ++queue.unanswered_;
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

// For a listener that is about to run a handler.
bool Dispatcher::KeepListening(const CallQueue& queue) {
  const bool brief = queue.pace_ == CallQueue::kOftenBrief;
  if (brief && queue.unanswered_ > 0) overlaps_expected_until_ = Clock::now() + kOverlapsRecur;
  if (listening_ > 1) return true;
  if (!brief || Clock::now() < overlaps_expected_until_) return AddListener();
  unattended_ = true;
  if (!watching_) watch_wanted_.notify_one();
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
  // One to take the next call, and perhaps one to listen meanwhile. More would take turns, with
  // cold caches.
  if (listening_ < (Clock::now() < overlaps_expected_until_ ? 2 : 1)) {
    ++listening_;
    return;
  }
  ++parked_;
  needed_.wait(lock, [&] { return unparked_ > 0 || stopping_; });
  --unparked_;
}

}  // namespace steelyard::server
