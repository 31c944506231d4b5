#include "core/base/parallel.h"

#include <chrono>
#include <exception>

namespace steelyard {
namespace {

// Waking a thread costs as much as a small evaluation, and a sampler's loops come back to
// back. So a thread offers its core for this long before it sleeps.
constexpr std::chrono::microseconds kPatience(100);

template <typename Condition>
void YieldUntil(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

void YieldNowAndThen() {
  thread_local std::chrono::steady_clock::time_point due;
  if (std::chrono::steady_clock::now() < due) return;
  std::this_thread::yield();
  due = std::chrono::steady_clock::now() + kPatience;
}

}  // namespace

struct ThreadPool::Loop {
  size_t count;
  absl::FunctionRef<void(size_t)> body;
  std::atomic<size_t> next = 0;
  // Changed only under the pool's mutex.
  std::atomic<int> helpers = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;

  void Work() {
    try {
      for (size_t index = next++; index < count; index = next++) body(index);
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

ThreadPool::ThreadPool(int threads, bool polite) : polite_(polite) {
  for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { Help(); });
}

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  work_posted_.notify_all();
}

void ThreadPool::For(size_t count, absl::FunctionRef<void(size_t)> body) {
  Loop loop{.count = count, .body = body};
  {
    const std::scoped_lock lock(mutex_);
    open_loops_.push_back(&loop);
  }
  ++loops_posted_;
  for (size_t i = 1; i < count && i <= helpers_.size(); ++i) work_posted_.notify_one();

  loop.Work();

  YieldUntil([&] { return loop.helpers == 0; });
  std::unique_lock lock(mutex_);
  std::erase(open_loops_, &loop);
  helper_left_.wait(lock, [&] { return loop.helpers == 0; });
  if (loop.failure) std::rethrow_exception(loop.failure);
}

void ThreadPool::Help() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_posted_.wait(lock, [&] { return stopping_ || !open_loops_.empty(); });
    if (stopping_) return;
    // The oldest loop is the outermost, whose pieces are the largest.
    Loop* loop = open_loops_.front();
    ++loop->helpers;
    lock.unlock();
    loop->Work();
    lock.lock();
    std::erase(open_loops_, loop);
    if (--loop->helpers == 0) helper_left_.notify_all();
    if (open_loops_.empty()) {
      const size_t seen = loops_posted_;
      lock.unlock();
      YieldUntil([&] { return loops_posted_ != seen; });
      lock.lock();
    }
  }
}

void Execution::For(size_t count, absl::FunctionRef<void(size_t)> body) const {
  const auto unless_stopped = [&](size_t index) {
    if (pool != nullptr && pool->polite()) YieldNowAndThen();
    if (!stopped()) body(index);
  };
  if (pool != nullptr && pool->threads() > 1 && count > 1) {
    pool->For(count, unless_stopped);
  } else {
    for (size_t index = 0; index < count; ++index) unless_stopped(index);
  }
}

}  // namespace steelyard
