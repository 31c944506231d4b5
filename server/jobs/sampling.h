// One run while it samples. It starts from what the store holds, and tells nobody anything that
// it has not first written there.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "core/analysis/fit/fit.h"
#include "server/catalog/models.h"
#include "server/sharing/scheduler.h"
#include "server/store/run_store.h"

namespace steelyard::server {

// It works in rounds. Before each, Plan() runs alone, and reviews the last. Then the chains advance
// side by side, a slice at a time, and hold no thread between slices.
class Sampling : public std::enable_shared_from_this<Sampling> {
 public:
  // `model` may be null, and is then loaded when the run's turn comes.
  Sampling(v1::Run run, std::shared_ptr<const Model> model, RunStore& store, Models& models,
           std::shared_ptr<Job> job);

  void Start();

  // Makes the run save its chains and end. The first reason holds. CANCELLED cancels the run,
  // UNAVAILABLE leaves it for the next server, and any other fails it.
  void Stop(const absl::Status& reason);

  struct News {
    // Rises with every write to the store.
    int64_t version = 0;
    bool over = false;
    // Why it ended, if the store could not be told.
    absl::Status unrecorded = {};
  };
  News news() const;
  // Calls `wake` once the news is later than `version`. It may be called on any thread.
  void OnChange(int64_t version, std::function<void()> wake);
  void AwaitEnd() const;

 private:
  struct Lane {
    std::unique_ptr<Chain> chain;
    // Since the last save.
    std::vector<double> rows;
    Clock::duration worked = {};
    Clock::duration save_interval = {};
    int64_t saved_iterations = 0;
  };

  void Plan();
  // Unless the run ran short of memory and must wait for more. It then starts again from the store.
  bool HasMemory();
  // Advances the next chain that is waiting. False if there was none.
  bool Step();
  // Whether the chain has more to do in this round.
  bool Advance(size_t index);
  // Runs `work` within the budget. A failure stops the run, unless it was for want of memory.
  bool Try(absl::FunctionRef<absl::Status(const Execution&)> work);

  // Returns whether to sample on.
  absl::StatusOr<bool> NextRound(const Execution& execution);
  absl::Status StartUnstartedChains(const Execution& execution);
  absl::Status Open(int index);
  absl::Status Sample(int index, const Execution& execution, Clock::time_point deadline);
  absl::Status Save(int index);
  void End();
  void Announce(bool over = false, const absl::Status& unrecorded = {});

  RunStore& store_;
  Models& models_;
  // Let go at the end, since a watcher may keep the rest for long.
  std::shared_ptr<Job> job_;
  std::atomic<bool> ran_short_ = false;
  bool awaiting_memory_ = false;
  // Lanes only read these, and their own Lane.
  v1::Run run_;
  std::shared_ptr<const Model> model_;
  std::vector<Lane> lanes_;

  std::stop_source stop_;
  mutable Mutex mutex_;
  mutable std::condition_variable_any ended_;
  std::deque<size_t> waiting_lanes_;
  // Tasks that are calling Step().
  size_t steppers_ = 0;
  std::vector<std::function<void()>> watchers_;
  absl::Status stop_reason_;
  News news_;
};

// Sets the draws that every chain is to reach.
void SetGoal(v1::Run& run, int64_t draws);
void MarkFailed(v1::Run& run, const absl::Status& cause);

}  // namespace steelyard::server
