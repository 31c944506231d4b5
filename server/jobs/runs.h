// Every user's runs, from their submission to their deletion. Thread-safe.
//
// A run is visible to its owner and to admins; to others it is NOT_FOUND. An id may be cut to any
// prefix that is unique.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/analysis/blinding/blinding.h"
#include "server/catalog/models.h"
#include "server/jobs/sampling.h"
#include "server/sharing/scheduler.h"
#include "server/store/run_store.h"
#include "server/system/access.h"

namespace steelyard::server {

class RunWatch;

class Runs {
 public:
  Runs(Store& store, Budget& budget, Models& models, Scheduler& scheduler)
      : store_(store),
        records_(store, budget),
        budget_(budget),
        models_(models),
        scheduler_(scheduler) {}
  ~Runs() { Suspend(); }

  // Takes up the runs that the last server left.
  absl::Status Recover();
  // Saves and stops every run, leaving it to the next server, and takes no more.
  void Suspend();

  absl::StatusOr<v1::Run> Start(const User& user, const v1::StartRunRequest& request,
                                const Execution& execution);
  absl::StatusOr<v1::Run> Resume(const User& user, const v1::ResumeRunRequest& request,
                                 const Execution& execution);
  // Returns once the run has stopped. One that has ended already is left as it is.
  absl::StatusOr<v1::Run> Cancel(const User& user, const std::string& id);
  // Refuses one that has not ended.
  absl::Status Delete(const User& user, const std::string& id);

  absl::StatusOr<v1::Run> Get(const User& user, const std::string& id);
  absl::StatusOr<v1::RunList> List(const User& user);
  absl::StatusOr<std::unique_ptr<RunWatch>> Watch(const User& user,
                                                  const v1::WatchRunRequest& request);

  // Runs are kept in true values. `id` is whole.
  absl::StatusOr<Blinding> BlindingOf(const std::string& id);

  RunStore& records() { return records_; }
  size_t CountActive();

 private:
  friend class RunWatch;

  absl::StatusOr<std::string> Resolve(const User& user, const std::string& id);
  absl::StatusOr<v1::Run> Read(const std::string& id);
  // Null if this server has not sampled it of late.
  std::shared_ptr<Sampling> Find(const std::string& id);
  absl::StatusOr<v1::FitOptions> ResolveOptions(const Model& model, const v1::FitOptions& asked);
  // The caller of each holds `changing_`.
  absl::Status Admit(const std::string& owner);
  absl::Status Launch(const v1::Run& run, std::shared_ptr<const Model> model);

  Store& store_;
  RunStore records_;
  Budget& budget_;
  Models& models_;
  Scheduler& scheduler_;

  // Held from the check of a run's state to the change that depends on it.
  RecursiveMutex changing_;
  bool suspended_ = false;
  std::map<std::string, std::shared_ptr<Sampling>> sampling_;
};

}  // namespace steelyard::server
