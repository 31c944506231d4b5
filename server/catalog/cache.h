// Immutable objects by key. Whoever gets one pins it, so erasing never disturbs a call that is
// under way. Thread-safe.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "server/sharing/heap.h"

namespace steelyard::server {

template <typename T>
class Cache {
 public:
  using Pointer = std::shared_ptr<const T>;

  // Null if it is not loaded.
  Pointer Find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return found->second->value;
  }

  // Returns the one that is kept, which is the earlier if there were two.
  Pointer Put(const std::string& key, Pointer value) {
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = places_.try_emplace(key);
    if (is_new) place->second = entries_.insert(entries_.end(), {key, std::move(value)});
    return place->second->value;
  }

  // Loads it if need be. Of many callers with one key, one loads and the others wait.
  absl::StatusOr<Pointer> Get(const std::string& key, const Execution& execution,
                              absl::FunctionRef<absl::StatusOr<Pointer>()> load) {
    if (Pointer value = Find(key)) return value;
    while (!BeginLoading(key)) {
      RETURN_IF_ERROR(execution.status());
      const Turn::Waiting waiting;
      std::unique_lock lock(mutex_);
      loaded_.wait(lock, execution.stop, [&] { return !loading_.contains(key); });
    }
    const absl::Cleanup end_loading = [&] {
      const std::scoped_lock lock(mutex_);
      loading_.erase(key);
      loaded_.notify_all();
    };
    if (Pointer value = Find(key)) return value;
    ASSIGN_OR_RETURN(Pointer value, load());
    return Put(key, std::move(value));
  }

  void Erase(const std::string& key) {
    // Freed after the lock is released.
    Entries erased;
    const std::scoped_lock lock(mutex_);
    if (const auto place = places_.extract(key)) {
      erased.splice(erased.end(), entries_, place.mapped());
    }
  }

  // Drops the least recently used of those that nobody pins. False if there is none.
  bool EvictOne() {
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    const auto oldest = std::ranges::find_if(
        entries_, [](const Entry& entry) { return entry.value.use_count() == 1; });
    if (oldest == entries_.end()) return false;
    places_.erase(oldest->key);
    evicted.splice(evicted.end(), entries_, oldest);
    return true;
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return entries_.size();
  }

 private:
  struct Entry {
    std::string key;
    Pointer value;
  };
  using Entries = std::list<Entry>;

  bool BeginLoading(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return loading_.insert(key).second;
  }

  Mutex mutex_;
  // The least recently used first.
  Entries entries_;
  std::map<std::string, typename Entries::iterator> places_;
  std::set<std::string> loading_;
  std::condition_variable_any loaded_;
};

}  // namespace steelyard::server
