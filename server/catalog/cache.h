// Immutable objects by key. Whoever gets one pins it, so erasing never disturbs a call that is
// under way. Thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace steelyard::server {

template <typename T>
class Cache {
 public:
  using Pointer = std::shared_ptr<const T>;

  // Null if it is not loaded.
  Pointer Find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = slots_.find(key);
    if (found == slots_.end()) return nullptr;
    found->second->last_use = ++uses_;
    return found->second->value;
  }

  // Loads it if need be. Of many callers with one key, one loads and the others wait.
  absl::StatusOr<Pointer> Get(const std::string& key,
                              absl::FunctionRef<absl::StatusOr<Pointer>()> load) {
    const std::shared_ptr<Slot> slot = SlotOf(key);
    const std::scoped_lock loading(slot->loading);
    if (Pointer value = Find(key)) return value;
    absl::StatusOr<Pointer> loaded = load();
    const std::scoped_lock lock(mutex_);
    if (loaded.ok()) {
      slot->value = *loaded;
    } else if (const auto found = slots_.find(key);
               found != slots_.end() && found->second == slot && slot.use_count() == 2) {
      slots_.erase(found);
    }
    return loaded;
  }

  void Erase(const std::string& key) {
    // Freed after the lock is released.
    typename Slots::node_type erased;
    const std::scoped_lock lock(mutex_);
    erased = slots_.extract(key);
  }

  // Drops the least recently used of those that nobody pins. False if there is none.
  bool EvictOne() {
    typename Slots::node_type evicted;
    const std::scoped_lock lock(mutex_);
    auto oldest = slots_.end();
    for (auto entry = slots_.begin(); entry != slots_.end(); ++entry) {
      const Slot& slot = *entry->second;
      if (slot.value.use_count() != 1) continue;
      if (oldest == slots_.end() || slot.last_use < oldest->second->last_use) oldest = entry;
    }
    if (oldest != slots_.end()) evicted = slots_.extract(oldest);
    return !evicted.empty();
  }

 private:
  struct Slot {
    std::mutex loading;
    // Guarded by the cache's mutex.
    Pointer value;
    uint64_t last_use = 0;
  };
  using Slots = std::map<std::string, std::shared_ptr<Slot>>;

  std::shared_ptr<Slot> SlotOf(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Slot>& slot = slots_.try_emplace(key, std::make_shared<Slot>()).first->second;
    slot->last_use = ++uses_;
    return slot;
  }

  std::mutex mutex_;
  Slots slots_;
  uint64_t uses_ = 0;
};

}  // namespace steelyard::server
