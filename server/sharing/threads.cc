#include "server/sharing/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

namespace steelyard::server {
namespace {

// Making a thread takes a hundred thousandth of this.
constexpr std::chrono::seconds kIdleLife(5);

thread_local Threads::Priority own_priority = Threads::kNormal;

}  // namespace

Threads::~Threads() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (Worker& worker : idle_) worker.wanted.notify_one();
  worker_ended_.wait(lock, [&] { return busy_.empty() && idle_.empty(); });
}

Threads::Priority Threads::CurrentPriority() { return own_priority; }

bool Threads::Run(Priority priority, std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (const auto idle = std::ranges::find(idle_, priority, &Worker::priority);
      idle != idle_.end()) {
    busy_.splice(busy_.begin(), idle_, idle);
    idle->work = std::move(work);
    idle->wanted.notify_one();
    return true;
  }
  if (priority == kNormal && own_priority == kBackground) return false;
  Worker& worker = busy_.emplace_front();
  worker.priority = priority;
  worker.work = std::move(work);
  try {
    worker.thread = std::jthread([this, place = busy_.begin()] { Serve(place); });
  } catch (const std::system_error&) {
    busy_.pop_front();
    return false;
  }
  return true;
}

void Threads::Serve(Workers::iterator worker) {
  // A high `nice` is not enough: the kernel would let the thread finish its time slice first.
  own_priority = worker->priority;
  if (own_priority == kBackground) {
    const sched_param none = {};
    pthread_setschedparam(pthread_self(), SCHED_IDLE, &none);
  }
  // Each thread that ends joins those that ended before it.
  Workers earlier;
  std::unique_lock lock(mutex_);
  while (worker->work) {
    lock.unlock();
    std::exchange(worker->work, nullptr)();
    lock.lock();
    idle_.splice(idle_.begin(), busy_, worker);
    worker->wanted.wait_for(lock, kIdleLife, [&] { return worker->work || stopping_; });
  }
  earlier.swap(ended_);
  ended_.splice(ended_.begin(), idle_, worker);
  worker_ended_.notify_all();
}

}  // namespace steelyard::server
