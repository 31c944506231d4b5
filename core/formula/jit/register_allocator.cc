#include "core/formula/jit/register_allocator.h"

#include <algorithm>
#include <utility>

namespace steelyard {

RegisterAllocator::RegisterAllocator(const std::vector<Step>& steps, int copies, int registers,
                                     Mover& mover)
    : steps_(steps),
      copies_(copies),
      mover_(mover),
      readers_(steps.size()),
      whereabouts_(steps.size() * copies),
      registers_(registers) {
  for (int step = static_cast<int>(steps.size()) - 1; step >= 0; --step) {
    std::ranges::reverse(readers_[step]);
    if (!IsNeeded(step)) continue;
    for (const int input : steps[step].inputs) {
      if (input != Step::kNone) readers_[input].push_back(step);
    }
  }
}

// Counted in instructions of the body.
int RegisterAllocator::NextUse(Value value, Value now) const {
  const std::vector<int>& readers = readers_[value.step];
  const bool more_copies = steps_[value.step].is_uniform() && now.copy + 1 < copies_;
  if (more_copies) return now.step * copies_ + now.copy + 1;
  const auto next = std::ranges::upper_bound(readers, now.step);
  return next == readers.end() ? kNever : *next * copies_ + value.copy;
}

int RegisterAllocator::Vacate() {
  int furthest = kNowhere;
  for (int number = 0; number < std::ssize(registers_); ++number) {
    if (pinned_[number]) continue;
    if (furthest == kNowhere || registers_[number].next_use > registers_[furthest].next_use)
      furthest = number;
  }
  if (IsSpent(furthest)) return furthest;
  const Value evicted = registers_[furthest].value;
  Whereabouts& where = WhereIs(evicted);
  if (where.place == kNowhere && !steps_[evicted.step].is_in_memory()) {
    if (free_places_.empty()) free_places_.push_back(places_++);
    where.place = free_places_.back();
    free_places_.pop_back();
    mover_.Spill(furthest, where.place);
  }
  where.number = kNowhere;
  return furthest;
}

int RegisterAllocator::Read(Value reader, int input) {
  const int step = steps_[reader.step].inputs[input];
  const Value value{step, steps_[step].is_uniform() ? 0 : reader.copy};
  Whereabouts& where = WhereIs(value);
  if (where.number == kNowhere) {
    where.number = Vacate();
    if (where.place == kNowhere) {
      mover_.Load(where.number, value);
    } else {
      mover_.Restore(where.number, where.place);
    }
  }
  registers_[where.number] = {value, NextUse(value, reader)};
  pinned_.set(where.number);
  if (IsSpent(where.number) && where.place != kNowhere)
    free_places_.push_back(std::exchange(where.place, kNowhere));
  return where.number;
}

int RegisterAllocator::Define(Value result) {
  const int number = Vacate();
  Replace(number, result);
  return number;
}

void RegisterAllocator::Replace(int number, Value result) {
  registers_[number] = {result, NextUse(result, result)};
  WhereIs(result).number = number;
  pinned_.set(number);
}

}  // namespace steelyard
