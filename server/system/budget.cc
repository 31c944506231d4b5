#include "server/system/budget.h"

#include <algorithm>

#include "core/base/text.h"
#include "server/system/machine.h"

namespace steelyard::server {

bool Budget::TryTake(size_t bytes) {
  size_t used = used_;
  do {
    if (bytes > limit_ - std::min(limit_, used)) return false;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return true;
}

bool Budget::EvictOne() {
  if (std::ranges::none_of(evictors_, [](const auto& evict) { return evict(); })) return false;
  ReturnFreedMemory();
  return true;
}

absl::Status Reservation::Resize(size_t bytes, std::string_view what) {
  if (bytes <= bytes_) {
    Settle(bytes);
    return absl::OkStatus();
  }
  while (!budget_->TryTake(bytes - bytes_)) {
    if (bytes > budget_->limit() || !budget_->EvictOne()) {
      return OverLimit(what, " needs ", FormatBytes(bytes), " of memory, and ",
                       FormatBytes(budget_->free() + bytes_), " of the server's budget of ",
                       FormatBytes(budget_->limit()), " is free");
    }
  }
  bytes_ = bytes;
  return absl::OkStatus();
}

void Reservation::Settle(size_t bytes) {
  // Unsigned arithmetic wraps, so this also shrinks.
  if (bytes != bytes_) budget_->used_ += bytes - bytes_;
  bytes_ = bytes;
}

void Reservation::TakeShare(double share) {
  Settle(0);
  size_t bytes = 0;
  do {
    bytes = static_cast<size_t>(share * static_cast<double>(budget_->free()));
  } while (!budget_->TryTake(bytes));
  bytes_ = bytes;
}

absl::Status Reservation::Offer(absl::FunctionRef<absl::Status(size_t)> work, size_t likely) {
  TakeShare(0.5);
  Settle(std::min(bytes_, likely));
  absl::Status status = work(bytes_);
  if (!absl::IsResourceExhausted(status)) return status;
  while (budget_->EvictOne()) {
  }
  // A little stays free for the small needs of other calls.
  TakeShare(0.97);
  return work(bytes_);
}

}  // namespace steelyard::server
