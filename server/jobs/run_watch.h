// The messages of one WatchRun, one at a time. They are read from the store at the caller's pace,
// so a slow caller holds up no chain.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/jobs/runs.h"

namespace steelyard::server {

class RunWatch {
 public:
  enum Outcome : uint8_t { kMessage, kNothingYet, kEnd };

  RunWatch(Runs& runs, std::string id, Blinding blinding, const v1::WatchRunRequest& request);

  absl::StatusOr<Outcome> Next(v1::WatchRunResponse& response);

  // After kNothingYet: calls `wake`, on any thread, once there may be more.
  void OnChange(std::function<void()> wake) const;

 private:
  // False if the caller has every row of `run`.
  absl::StatusOr<bool> NextRows(const v1::Run& run, v1::WatchRunResponse& response);

  Runs& runs_;
  const std::string id_;
  const Blinding blinding_;
  const bool with_draws_;
  const bool drops_discarded_;
  std::vector<int64_t> rows_seen_;
  // The run as it was read, while its rows are being sent.
  std::unique_ptr<v1::Run> run_;
  // As they were before that.
  std::shared_ptr<Sampling> sampling_;
  Sampling::News news_;
  bool ended_ = false;
};

}  // namespace steelyard::server
