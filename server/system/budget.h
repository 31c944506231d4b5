// The memory budget. Whatever is large takes a Reservation before it takes memory. Thread-safe.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace steelyard::server {

class Budget {
 public:
  explicit Budget(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }

  // `evict` drops one thing that can be rebuilt, or returns false. Add all before serving, those
  // that cost least to rebuild first.
  void AddEvictor(std::function<bool()> evict) { evictors_.push_back(std::move(evict)); }

 private:
  friend class Reservation;

  size_t free() const { return limit_ - std::min(limit_, used()); }
  bool TryTake(size_t bytes);
  bool EvictOne();

  const size_t limit_;
  std::atomic<size_t> used_ = 0;
  std::vector<std::function<bool()>> evictors_;
};

// A part of the budget, which returns to it on destruction. Used by one thread at a time.
class Reservation {
 public:
  explicit Reservation(Budget& budget) : budget_(&budget) {}
  Reservation(Reservation&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Reservation() { Settle(0); }

  size_t bytes() const { return bytes_; }

  // Evicts as need be. A refusal gives the sizes, and calls the need `what`.
  absl::Status Resize(size_t bytes, std::string_view what);

  // Records memory that is already taken.
  void Settle(size_t bytes);

  // For work that makes its own estimate, and answers RESOURCE_EXHAUSTED if that passes the bytes
  // that it is given. Offers half of what is free, or `likely` if that is less, so that others can
  // go on; then all that eviction can free. The offer stays reserved until Settle().
  absl::Status Offer(absl::FunctionRef<absl::Status(size_t bytes)> work, size_t likely = SIZE_MAX);

 private:
  // Takes up to this part of what is free.
  void TakeShare(double share);

  Budget* budget_;
  size_t bytes_ = 0;
};

// A pointer to `value` that keeps `memory` reserved for as long as any copy of it lives.
template <typename T>
std::shared_ptr<const T> Charged(std::shared_ptr<const T> value, Reservation memory) {
  const T* pointer = value.get();
  using Holder = std::pair<Reservation, std::shared_ptr<const T>>;
  return {std::make_shared<Holder>(std::move(memory), std::move(value)), pointer};
}

}  // namespace steelyard::server
