// Runs, their checkpoints and their draws, in the store. Thread-safe.
//
// A chain's checkpoint and the rows that lead up to it are written together, so after a crash at
// any moment each chain goes on from a state that matches its rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/sharing/budget.h"
#include "server/store/store.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

inline bool IsActive(const v1::Run& run) {
  return run.state() == v1::Run::QUEUED || run.state() == v1::Run::RUNNING;
}

// The rows that a chain has after this many iterations.
int64_t RowsAfter(const v1::Run& run, int64_t iterations);

// What a run was made from, kept with it in case the model is deleted.
struct RunModel {
  v1::ModelInfo info;
  v1::ModelSpec spec;
};

class RunStore {
 public:
  RunStore(Store& store, Budget& budget) : store_(store), budget_(budget) {}

  absl::Status Add(const v1::Run& run, const std::string& request_key, const RunModel& model);
  // Ignores how far the chains are, which only SaveChain() changes. Each of `checkpoints` that is
  // not empty replaces its chain's, at the same iteration.
  absl::Status Update(const v1::Run& run, std::span<const std::string> checkpoints = {});
  // Keeps a run whose record is damaged from counting as active.
  absl::Status Deactivate(const std::string& id);
  absl::Status Delete(const std::string& id);

  absl::StatusOr<v1::Run> Read(const std::string& id);
  absl::StatusOr<RunModel> ReadModel(const std::string& id);

  // Each gives ids, oldest first. An empty owner stands for everyone.
  absl::StatusOr<std::vector<std::string>> Owned(const std::string& owner);
  absl::StatusOr<std::vector<std::string>> Active(const std::string& owner);
  absl::StatusOr<std::vector<std::string>> WithKey(const std::string& owner,
                                                   const std::string& request_key);

  // `rows` are those since the chain was last saved.
  absl::Status SaveChain(const v1::Run& run, int chain, int64_t iterations,
                         std::string_view checkpoint, std::span<const double> rows);
  // Empty if the chain was never saved.
  absl::StatusOr<std::string> ReadCheckpoint(const std::string& id, int chain);

  // Appends rows from `first_row` on, at least one and about kChunkValues values at most.
  absl::Status ReadSomeRows(const v1::Run& run, int chain, int64_t first_row,
                            std::vector<double>& rows);
  // The rows of every chain, as far as `run` says that it is.
  using ChainRows = std::vector<std::vector<double>>;
  absl::StatusOr<ChainRows> ReadRowsFrom(const v1::Run& run, int64_t first_row);
  // Without the draws that count as warm-up, whether or not the run has finished.
  absl::StatusOr<ChainRows> ReadKeptRows(const v1::Run& run);
  // Those of them whose unsaved parameters were kept, with these in their places. `model` is the
  // run's.
  absl::StatusOr<ChainRows> ReadWholeRows(const v1::Run& run, const v1::ModelInfo& model);
  absl::StatusOr<int64_t> CountDiscarded(const v1::Run& run);

 private:
  absl::StatusOr<std::vector<std::string>> Select(std::string_view condition,
                                                  Database::Values values);
  absl::Status CheckModelExists(const v1::Run& run);
  absl::Status WriteCheckpoint(const v1::Run& run, int chain, int64_t iterations,
                               std::string_view checkpoint);
  // Room for more draws: on disk, or in the budget if the store is in memory.
  absl::Status MakeRoom(size_t bytes);

  Store& store_;
  Budget& budget_;
};

// Summarising or drawing chains takes up to this many times their own size.
inline constexpr size_t kDrawCopies = 4;

}  // namespace steelyard::server
