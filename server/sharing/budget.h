// The memory budget. It is measured, not estimated: an allocation that would pass it first evicts
// what can be rebuilt, and then fails with std::bad_alloc.
//
// Work never waits for memory while it holds some, which could deadlock. It unwinds, waits until
// what it is now known to need can be promised to it, and starts again.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "server/sharing/heap.h"
#include "server/system/machine.h"

namespace steelyard::server {

// Thread-safe.
class Budget {
 public:
  explicit Budget(size_t limit) : limit_(limit) { NoteIdleSize(); }

  // What the process holds now is not to count.
  void NoteIdleSize();

  size_t limit() const { return limit_; }
  size_t used() const;

  // `evict` drops one thing that can be rebuilt, or returns false. Add all before serving, those
  // that cost least to rebuild first.
  void AddEvictor(std::function<bool()> evict) { evictors_.push_back(std::move(evict)); }

  // `bytes` gives the size of something that cannot be rebuilt, such as a store in memory.
  void AddPermanent(std::function<size_t()> bytes) { permanent_.push_back(std::move(bytes)); }
  // Refuses more of that kind, if it would leave no room to work.
  absl::Status CheckPermanent(size_t bytes, std::string_view what) const;

  // Evicts until what is in use is within the budget. False if that cannot be done.
  bool MakeRoom() { return MakeRoom(promised_, 0); }

 private:
  friend class Meter;

  // `spoken_for` is promised but not allocated. `untouched` is allocated but not yet resident.
  bool Fits(int64_t spoken_for, size_t untouched) const;
  bool MakeRoom(int64_t spoken_for, size_t untouched);
  size_t PermanentBytes() const;
  // The most that one piece of work can be promised.
  int64_t LargestPromise() const;
  absl::Status Refusal(std::string_view what, size_t bytes) const;

  const size_t limit_;
  const ResidentMemory resident_;
  std::atomic<int64_t> idle_heap_ = 0;
  std::atomic<int64_t> idle_resident_ = 0;
  std::vector<std::function<bool()>> evictors_;
  std::vector<std::function<size_t()>> permanent_;

  // Held while a promise is decided on.
  Mutex promising_;
  std::atomic<int64_t> promised_ = 0;
  // Meters whose work is under way.
  std::atomic<int> working_ = 0;
};

// What one piece of work takes from the budget, on any number of threads.
class Meter final : private Heap::Gate {
 public:
  explicit Meter(Budget& budget) : budget_(budget) {}
  ~Meter() { Rest(); }

  // Runs `work` on this thread, within the budget, and turns exceptions into errors.
  absl::Status Run(absl::FunctionRef<absl::Status()> work);
  // The same, for a thread that helps work that is being run.
  void Assist(absl::FunctionRef<void()> work);

  // Throws std::bad_alloc unless the thread's work could allocate this much now.
  static void Expect(size_t bytes);
  // What the thread's work has allocated and not freed.
  static int64_t HeldByCurrentWork();
  int64_t held();

  // The most that the work was found to need, if an allocation has been refused, or else 0.
  size_t shortage() const { return shortage_; }
  // For work that has done without what it was refused.
  void ForgetShortage() { shortage_ = 0; }

  // Call this after a shortage, once the work has unwound to where it held `held` bytes. It plans
  // for `part` of the shortage, and returns false if no wait could provide that.
  bool PlanRetry(int64_t held, double part);
  // Takes the promise that was planned. False if other work must end first.
  bool TakePromise();
  // Ends a shortage without a retry. The error gives the sizes, and calls the work `what`.
  absl::Status Refuse(std::string_view what);

  // Says that the work is not under way, so that nobody waits for it to end.
  void Rest();

 private:
  bool Admit(size_t bytes) override;
  // Moves the thread's growth to this meter, and returns what the meter then holds.
  int64_t Collect();
  void Begin();
  // Needs the mutex.
  void SetUnspent(int64_t bytes);

  Budget& budget_;
  std::atomic<size_t> shortage_ = 0;
  std::atomic<bool> working_ = false;
  Mutex mutex_;
  int64_t held_ = 0;
  int64_t promise_ = 0;
  // The part of the promise that is not allocated yet.
  int64_t unspent_ = 0;
  // Calls of TakePromise() since the shortage, and those that found no other work.
  size_t polls_ = 0;
  size_t polls_alone_ = 0;
};

}  // namespace steelyard::server
