// The trials of a calibration so far. They are saved as they come, so that a calibration that is
// interrupted or killed keeps them.
#pragma once

#include <chrono>
#include <filesystem>

#include "client/cli/interrupt.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::cli {

// A TrialList, which --join reads back.
inline constexpr char kTrialsFile[] = "trials.json";

class TrialLog {
 public:
  explicit TrialLog(std::filesystem::path folder);

  void Add(const v1::Trial& trial);
  const v1::TrialList& trials() const { return trials_; }

  // For a calibration that failed: saves the trials, and tells the user how to go on.
  void KeepUnfinished();

 private:
  bool Save();
  void SaveAndTell();

  const std::filesystem::path folder_;
  v1::TrialList trials_;
  std::chrono::steady_clock::time_point next_save_;
  OnInterrupt on_interrupt_;
};

}  // namespace steelyard::cli
