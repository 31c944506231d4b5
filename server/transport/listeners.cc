#include "server/transport/listeners.h"

#include <utility>

#include "server/system/wait.h"

namespace steelyard::server {
namespace {

// The longest that nobody listens.
constexpr std::chrono::milliseconds kWatchInterval(2);
// How long after two evaluations have overlapped others are expected to.
constexpr std::chrono::seconds kOverlapsRecur(1);

// Set for a listener that has come back from work to find enough others.
thread_local bool redundant = false;

}  // namespace

Listeners::Listeners(Threads& threads, std::function<bool()> handle_event)
    : threads_(threads), handle_event_(std::move(handle_event)) {}

void Listeners::AwaitEnd() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  watch_wanted_.notify_all();
  thread_left_.wait(lock, [&] { return thread_count_ == 0; });
}

bool Listeners::Start() {
  const std::scoped_lock lock(mutex_);
  AddListener();
  return listening_ > 0 && Spawn(&Listeners::Watch);
}

bool Listeners::Spawn(void (Listeners::*role)()) {
  const bool started = threads_.Run(Threads::kNormal, [this, role] {
    (this->*role)();
    const std::scoped_lock lock(mutex_);
    --thread_count_;
    thread_left_.notify_all();
  });
  if (started) ++thread_count_;
  return started;
}

void Listeners::AddListener() {
  if (Spawn(&Listeners::Listen)) ++listening_;
}

void Listeners::Listen() {
  redundant = false;
  while (!redundant && handle_event_()) {
  }
}

void Listeners::Watch() {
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

bool Listeners::RunHere(Job& job, absl::FunctionRef<void()> work) {
  return job.RunHere([&] {
    std::unique_lock lock(mutex_);
    if (working_++ > 0) overlaps_expected_until_ = Clock::now() + kOverlapsRecur;
    if (--listening_ == 0 && OverlapsExpected()) AddListener();
    if (listening_ == 0) {
      unattended_ = true;
      if (!watching_) watch_wanted_.notify_one();
    }
    lock.unlock();
    work();
    lock.lock();
    --working_;
    // One to take the next call, and perhaps one to listen meanwhile. More would take turns, with
    // cold caches.
    redundant = listening_ >= (OverlapsExpected() ? 2 : 1);
    if (!redundant) ++listening_;
  });
}

std::shared_ptr<void> OpenCalls::Open() {
  const std::scoped_lock lock(mutex_);
  ++count_;
  return {this, [](OpenCalls* calls) {
            const std::scoped_lock closing(calls->mutex_);
            if (--calls->count_ == 0) calls->none_.notify_all();
          }};
}

void OpenCalls::AwaitNone(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  while (count_ > 0 && Clock::now() < deadline) WaitUntil(none_, lock, deadline);
}

}  // namespace steelyard::server
