// One run while it samples. It starts from what the store holds, and tells nobody anything that
// it has not first written there.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "core/analysis/fit/fit.h"
#include "server/catalog/models.h"
#include "server/jobs/scheduler.h"
#include "server/store/run_store.h"

namespace steelyard::server {

class Sampling : public Job {
 public:
  // `model` may be null, and is then loaded when the run's turn comes.
  Sampling(v1::Run run, std::shared_ptr<const Model> model, RunStore& store, Models& models,
           Budget& budget, int cores);

  size_t Plan(ThreadPool* helpers) override;
  bool Advance(size_t index, ThreadPool* helpers, Clock::time_point deadline) override;

  // Makes the job save its chains and end. The first reason holds. CANCELLED cancels the run,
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
  void AwaitChange(int64_t version, const std::stop_token& stop) const;

 private:
  struct Lane {
    std::unique_ptr<Chain> chain;
    // Since the last save.
    std::vector<double> rows;
    Clock::duration worked = {};
    Clock::duration save_interval = {};
    int64_t saved_iterations = 0;
  };

  // Returns whether to sample on.
  absl::StatusOr<bool> NextRound(const Execution& execution);
  absl::Status Open(int index, const Execution& execution);
  absl::Status Sample(int index, const Execution& execution, Clock::time_point deadline);
  absl::Status Save(int index);
  void End();
  void Announce();

  RunStore& store_;
  Models& models_;
  Budget& budget_;
  const int cores_;
  Reservation evaluation_memory_;
  // Lanes only read these, and their own Lane.
  v1::Run run_;
  std::shared_ptr<const Model> model_;
  std::vector<Lane> lanes_;

  std::stop_source stop_;
  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  absl::Status stop_reason_;
  News news_;
};

// Sets the draws that every chain is to reach.
void SetGoal(v1::Run& run, int64_t draws);
void MarkFailed(v1::Run& run, const absl::Status& cause);

}  // namespace steelyard::server
