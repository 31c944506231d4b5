#include "client/cli/trial_log.h"

#include <fstream>
#include <utility>

#include "client/cli/text.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

// Each save writes every trial, so saves grow rarer as they grow longer.
constexpr int kWaitPerSave = 50;

}  // namespace

TrialLog::TrialLog(std::filesystem::path folder)
    : folder_(std::move(folder)), on_interrupt_([this](int) { SaveAndTell(); }) {}

void TrialLog::Add(const v1::Trial& trial) {
  const auto lock = DelayInterrupts();
  *trials_.add_trials() = trial;
  const auto start = std::chrono::steady_clock::now();
  if (start < next_save_) return;
  Save();
  next_save_ = start + kWaitPerSave * (std::chrono::steady_clock::now() - start);
}

void TrialLog::KeepUnfinished() {
  const auto lock = DelayInterrupts();
  SaveAndTell();
}

bool TrialLog::Save() {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  const std::filesystem::path draft = folder_ / Cat(".", kTrialsFile);
  if (!(std::ofstream(draft) << Json(trials_) << std::flush)) {
    std::filesystem::remove(draft, error);
    return false;
  }
  // These would describe an earlier calibration's trials.
  for (const char* name : {"trials.csv", "calibration.html", "calibrate.record.json"}) {
    std::filesystem::remove(folder_ / name, error);
  }
  std::filesystem::rename(draft, folder_ / kTrialsFile, error);
  return !error;
}

void TrialLog::SaveAndTell() {
  if (trials_.trials().empty() || !Save()) return;
  Note(Cat("Kept the finished trials, ", trials_.trials_size(), " of them, in ", folder_.string(),
           ". Run the rest in another folder with --first-trial ",
           trials_.trials().rbegin()->number() + 1, ", and --join the two."));
}

}  // namespace steelyard::cli
