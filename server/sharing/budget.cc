#include "server/sharing/budget.h"

#include <algorithm>
#include <bit>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "core/base/text.h"
#include "server/system/errors.h"

namespace steelyard::server {
namespace {

// Resident memory may pass the budget by this factor, for the gaps between blocks.
constexpr double kResidentSlack = 1.1;
// Once nothing is left to evict, work may pass the budget by this part of it. Small work may pass
// it by as much again, so that an Evaluate is answered while something large is at the limit.
constexpr double kOverdraft = 0.05;
constexpr int64_t kSmallWorkBytes = 1 << 20;
// The rest of the budget is left to connections, requests and small work.
constexpr double kUsablePart = 0.9;
// Work that ran short would have needed more than it had then.
constexpr double kPromiseGrowth = 1.25;
// Work that waits still evicts every few seconds, so that it cannot starve.
constexpr size_t kMostPollsPerEviction = 512;
// A few tenths of a second, in which requests in transit give their memory back.
constexpr size_t kPollsBeforeLastTry = 40;

// A check takes some microseconds, so a thread makes one only after allocating this part of the
// budget. Fifty busy threads can then pass the budget by a tenth at most.
constexpr size_t kChecksInABudget = 512;
constexpr size_t kLongestCheckInterval = 4 << 20;

int64_t Times(double factor, size_t bytes) {
  return static_cast<int64_t>(std::min(factor * static_cast<double>(bytes), 0x1p60));
}

}  // namespace

void Budget::NoteIdleSize() {
  idle_heap_ = Heap::bytes();
  idle_resident_ = resident_.Read();
}

size_t Budget::used() const { return std::max<int64_t>(0, Heap::bytes() - idle_heap_); }

bool Budget::Fits(int64_t spoken_for, size_t untouched) const {
  if (static_cast<int64_t>(used()) + spoken_for > Times(1, limit_)) return false;
  const auto resident_fits = [&] {
    return resident_.Read() - idle_resident_ + Times(1, untouched) <= Times(kResidentSlack, limit_);
  };
  if (resident_fits()) return true;
  ReturnFreedMemory();
  return resident_fits();
}

bool Budget::MakeRoom(int64_t spoken_for, size_t untouched) {
  const Exempt exempt;
  // What is evicted is no part of this thread's work.
  const absl::Cleanup restore = [growth = Heap::thread().growth] {
    Heap::thread().growth = growth;
  };
  while (!Fits(spoken_for, untouched)) {
    if (std::ranges::none_of(evictors_, [](const auto& evict) { return evict(); })) {
      return Fits(spoken_for, untouched);
    }
  }
  return true;
}

size_t Budget::PermanentBytes() const {
  size_t total = 0;
  for (const auto& bytes : permanent_) total += bytes();
  return total;
}

int64_t Budget::LargestPromise() const {
  return Times(kUsablePart, limit_) - Times(1, PermanentBytes());
}

absl::Status Budget::CheckPermanent(size_t bytes, std::string_view what) const {
  return Times(1, bytes) <= LargestPromise() ? absl::OkStatus() : Refusal(what, bytes);
}

// It does not say how much is free, from which one user could tell what another holds.
absl::Status Budget::Refusal(std::string_view what, size_t bytes) const {
  const bool crowded_out = !permanent_.empty() && Times(1, bytes) <= Times(kUsablePart, limit_);
  return OverLimit(what, " needs at least ", FormatBytes(bytes),
                   " of memory, which does not fit in the server's budget of ", FormatBytes(limit_),
                   crowded_out ? " beside the tables and draws that it holds" : "");
}

void Meter::Assist(absl::FunctionRef<void()> work) {
  Heap::ThreadState& thread = Heap::thread();
  if (thread.gate == this) return work();
  thread.gate = this;
  thread.interval = std::min(budget_.limit_ / kChecksInABudget, kLongestCheckInterval);
  thread.growth = 0;
  const absl::Cleanup leave = [&] {
    thread.gate = nullptr;
    Collect();
  };
  work();
}

absl::Status Meter::Run(absl::FunctionRef<absl::Status()> work) {
  Begin();
  return Guarded([&] {
    absl::Status status;
    Assist([&] { status = work(); });
    return status;
  });
}

void Meter::Expect(size_t bytes) {
  if (Heap::IfAdmitted(bytes, [&]() -> void* { return &bytes; }) == nullptr) throw std::bad_alloc();
}

int64_t Meter::held() {
  if (Heap::thread().gate == this) return Collect();
  const std::scoped_lock lock(mutex_);
  return held_;
}

int64_t Meter::HeldByCurrentWork() {
  Heap::Gate* gate = Heap::thread().gate;
  return gate == nullptr ? 0 : static_cast<Meter*>(gate)->Collect();
}

int64_t Meter::Collect() {
  const std::scoped_lock lock(mutex_);
  held_ += std::exchange(Heap::thread().growth, 0);
  if (working_) SetUnspent(promise_ - held_);
  return held_;
}

void Meter::SetUnspent(int64_t bytes) {
  bytes = std::clamp<int64_t>(bytes, 0, promise_);
  if (bytes != unspent_) budget_.promised_ += bytes - std::exchange(unspent_, bytes);
}

bool Meter::Admit(size_t bytes) {
  const int64_t held = Collect();
  std::unique_lock lock(mutex_);
  // What is promised to others later must not take what was promised to this work first.
  const int64_t spoken_for = held <= promise_ ? 0 : budget_.promised_ - unspent_;
  lock.unlock();
  const int64_t overdraft = Times(kOverdraft, budget_.limit_);
  if (bytes <= budget_.limit_ &&
      (budget_.MakeRoom(spoken_for, bytes) || budget_.Fits(spoken_for - overdraft, bytes))) {
    return true;
  }
  const bool small = std::max(held, Times(1, bytes)) < kSmallWorkBytes;
  if (small && Times(1, budget_.used()) <= Times(1, budget_.limit_) + 2 * overdraft) return true;
  lock.lock();
  shortage_ = std::max<size_t>({shortage_, bytes, static_cast<size_t>(std::max<int64_t>(1, held))});
  return false;
}

void Meter::Begin() {
  if (!working_.exchange(true)) ++budget_.working_;
}

void Meter::Rest() {
  const std::scoped_lock lock(mutex_);
  if (working_.exchange(false)) --budget_.working_;
  SetUnspent(0);
}

bool Meter::PlanRetry(int64_t held, double part) {
  Rest();
  const int64_t largest = budget_.LargestPromise();
  const int64_t need = Times(part, shortage_);
  const std::scoped_lock lock(mutex_);
  Heap::thread().growth = 0;
  held_ = held;
  if (part < 1) promise_ = 0;
  if (need > largest || promise_ >= largest) return false;
  promise_ = std::min(largest, Times(kPromiseGrowth, std::max(need, promise_)) + 1);
  shortage_ = 0;
  polls_ = polls_alone_ = 0;
  return true;
}

bool Meter::TakePromise() {
  const std::scoped_lock promising(budget_.promising_);
  const std::scoped_lock lock(mutex_);
  const int64_t wanted = budget_.promised_ + promise_ - held_;
  const bool alone = budget_.working_ == 0;
  // To evict in vain makes others rebuild their models, so the longer the wait, the rarer that is.
  ++polls_;
  const bool evict = alone || std::has_single_bit(polls_) || polls_ % kMostPollsPerEviction == 0;
  if (!(evict ? budget_.MakeRoom(wanted, 0) : budget_.Fits(wanted, 0))) {
    // Requests in transit hold memory too, and soon pass. After that no more will come free.
    if (!alone || ++polls_alone_ < kPollsBeforeLastTry) return false;
    promise_ = std::max(promise_, budget_.LargestPromise());
  }
  Begin();
  SetUnspent(promise_ - held_);
  return true;
}

absl::Status Meter::Refuse(std::string_view what) {
  ReturnFreedMemory();
  return budget_.Refusal(what, shortage_.exchange(0));
}

}  // namespace steelyard::server
