#include "core/base/parallel.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <system_error>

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

}  // namespace

struct Pool::Loop {
  size_t count;
  absl::FunctionRef<void(size_t)> body;
  std::atomic<size_t> next = 0;
  // Changed only under the pool's mutex.
  std::atomic<int> helpers = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure = nullptr;

  // False if no index was left.
  bool Step() {
    const size_t index = next++;
    if (index < count) body(index);
    return index < count;
  }

  void Guard(absl::FunctionRef<void()> work) {
    try {
      work();
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

void Pool::For(size_t count, absl::FunctionRef<void(size_t)> body) {
  if (count == 0) return;
  Loop loop{.count = count, .body = body};
  std::unique_lock lock(mutex_);
  open_loops_.push_back(&loop);
  const int useful = static_cast<int>(std::min<size_t>(count - 1 + busy_, threads_ - 1));
  const int lacking = std::max(0, useful - recruits_);
  recruits_ += lacking;
  lock.unlock();
  ++loops_posted_;

  loop.Guard([&] {
    for (int i = 0; i < lacking; ++i) Recruit();
    while (loop.Step()) Turn::Poll();
  });

  YieldUntil([&] { return loop.helpers == 0; });
  lock.lock();
  std::erase(open_loops_, &loop);
  const bool helped_still = loop.helpers > 0;
  lock.unlock();
  if (helped_still) {
    const Turn::Waiting waiting;
    std::unique_lock until_left(mutex_);
    helper_left_.wait(until_left, [&] { return loop.helpers == 0; });
  }
  if (loop.failure) std::rethrow_exception(loop.failure);
}

void Pool::Help() {
  std::unique_lock lock(mutex_);
  while (!open_loops_.empty()) {
    if (Turn::IsOver()) {
      lock.unlock();
      return Recruit();
    }
    // The oldest loop is the outermost, whose pieces are the largest.
    Loop* loop = open_loops_.front();
    ++loop->helpers;
    ++busy_;
    lock.unlock();
    loop->Guard([&] {
      while (loop->Step() && !Turn::IsOver()) Turn::Poll();
    });
    lock.lock();
    --busy_;
    if (loop->next >= loop->count) std::erase(open_loops_, loop);
    if (--loop->helpers == 0) helper_left_.notify_all();
    if (open_loops_.empty()) {
      const size_t seen = loops_posted_;
      lock.unlock();
      YieldUntil([&] { return loops_posted_ != seen || Turn::IsOver(); });
      lock.lock();
    }
  }
  --recruits_;
}

ThreadPool::ThreadPool(int threads) {
  try {
    while (std::ssize(helpers_) + 1 < threads) {
      helpers_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): results are the same.
  }
  set_threads(static_cast<int>(helpers_.size()) + 1);
}

void ThreadPool::Recruit() {
  {
    const std::scoped_lock lock(requests_mutex_);
    ++requests_;
  }
  requested_.notify_one();
}

void ThreadPool::Serve(const std::stop_token& stop) {
  std::unique_lock lock(requests_mutex_);
  while (requested_.wait(lock, stop, [&] { return requests_ > 0; })) {
    --requests_;
    lock.unlock();
    Help();
    lock.lock();
  }
}

void Execution::For(size_t count, absl::FunctionRef<void(size_t)> body) const {
  if (pool != nullptr && pool->threads() > 1 && count > 1) {
    pool->For(count, [&](size_t index) {
      if (!stop.stop_requested()) body(index);
    });
  } else {
    for (size_t index = 0; index < count && !stopped(); ++index) body(index);
  }
}

}  // namespace steelyard
