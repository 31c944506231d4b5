// Counts the bytes that the process has allocated, and lets a thread's allocations be refused.
// heap.cc sends every malloc of the process through here.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

namespace steelyard::server {

class Heap {
 public:
  // Decides on the allocations of some threads.
  class Gate {
   public:
    // `bytes` is about to be allocated, and is counted already.
    virtual bool Admit(size_t bytes) = 0;

   protected:
    ~Gate() = default;
  };

  struct ThreadState {
    Gate* gate;
    // The gate is asked once in this many bytes, and so about every allocation that is larger.
    size_t interval;
    size_t unchecked;
    int exemptions;
    // Allocated less freed.
    int64_t growth;
    std::atomic<int64_t>* counter;
  };

  static ThreadState& thread() { return thread_; }

  static int64_t bytes();

  static void Count(int64_t bytes) {
    ThreadState& state = thread_;
    if (state.counter == nullptr) state.counter = &counters_[threads_++ % counters_.size()].bytes;
    state.counter->fetch_add(bytes, std::memory_order_relaxed);
    state.growth += bytes;
  }

  // Returns what `allocate` does, which must Count() what it takes, or null if it may not.
  template <typename Allocate>
  static void* IfAdmitted(size_t bytes, Allocate allocate) {
    ThreadState& state = thread_;
    if (bytes > kLargestRequest) return nullptr;
    state.unchecked += bytes;
    if (state.gate == nullptr || state.unchecked < state.interval || state.exemptions > 0) {
      return allocate();
    }
    state.unchecked = 0;
    // It is counted first, so that two threads cannot both be given the same room.
    Count(static_cast<int64_t>(bytes));
    ++state.exemptions;
    void* memory = state.gate->Admit(bytes) ? allocate() : nullptr;
    --state.exemptions;
    Count(-static_cast<int64_t>(bytes));
    return memory;
  }

 private:
  // Beyond any machine, and small enough that no count overflows.
  static constexpr size_t kLargestRequest = size_t{1} << 55;

  // Threads use different cache lines, as far as there are enough.
  struct alignas(64) Counter {
    std::atomic<int64_t> bytes;
  };

  static inline constinit thread_local ThreadState thread_ = {};
  static inline constinit std::array<Counter, 32> counters_ = {};
  static inline constinit std::atomic<size_t> threads_ = 0;
};

// While this lives, none of the thread's allocations is refused. It is for code that an exception
// would leave half done, and for libraries that abort when memory runs out.
class Exempt {
 public:
  Exempt() { ++Heap::thread().exemptions; }
  Exempt(const Exempt&) = delete;
  ~Exempt() { --Heap::thread().exemptions; }
};

// A mutex whose holder is exempt. So what it guards is never left half changed, and an allocation
// under it never starts an eviction that needs it too.
template <typename Base>
class ExemptingMutex {
 public:
  void lock() {
    base_.lock();
    ++Heap::thread().exemptions;
  }
  void unlock() {
    --Heap::thread().exemptions;
    base_.unlock();
  }

 private:
  Base base_;
};

using Mutex = ExemptingMutex<std::mutex>;
using RecursiveMutex = ExemptingMutex<std::recursive_mutex>;

}  // namespace steelyard::server
