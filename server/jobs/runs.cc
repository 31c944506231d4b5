#include "server/jobs/runs.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "server/jobs/run_watch.h"
#include "server/system/errors.h"
#include "server/system/limits.h"
#include "server/system/log.h"
#include "server/system/version.h"

namespace steelyard::server {
namespace {

std::string NewRunId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x", random(), random());
}

std::string Timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm utc = {};
  std::array<char, 32> text = {};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
  return text.data();
}

v1::Run NewRun(const User& user, const Model& model, const std::string& model_id,
               const v1::FitOptions& options) {
  v1::Run run;
  run.set_id(NewRunId());
  run.set_model_id(model_id);
  *run.mutable_options() = options;
  for (const std::string& column : FitColumns(model, options)) run.add_columns(column);
  for (int i = 0; i < options.chains(); ++i) run.add_chains();
  SetGoal(run, options.draws());
  run.set_server_version(std::string(kVersion));
  for (const auto& [id, table] : model.tables()) run.add_table_ids(id);
  run.set_owner(user.name);
  run.set_created(Timestamp());
  return run;
}

int64_t MostDraws(const v1::Run& run) {
  int64_t draws = 0;
  for (const auto& chain : run.chains()) {
    draws = std::max(draws, chain.done() - run.options().warmup());
  }
  return draws;
}

absl::Status StillActive(const std::string& id) {
  return absl::FailedPreconditionError(
      Cat("run ", id, " is still sampling: wait for it, or cancel it"));
}

}  // namespace

absl::Status Runs::Recover() {
  const std::scoped_lock lock(changing_);
  ASSIGN_OR_RETURN(const auto ids, records_.Active(""));
  for (const std::string& id : ids) {
    const absl::StatusOr<v1::Run> run = records_.Read(id);
    if (!absl::IsDataLoss(run.status())) RETURN_IF_ERROR(run.status());
    if (run.ok() && IsActive(*run)) {
      RETURN_IF_ERROR(Launch(*run, nullptr));
    } else {
      records_.Deactivate(id).IgnoreError();
    }
  }
  return absl::OkStatus();
}

void Runs::Suspend() {
  const std::scoped_lock lock(changing_);
  suspended_ = true;
  for (const auto& [id, sampling] : sampling_) sampling->Stop(Stopping());
  for (const auto& [id, sampling] : sampling_) sampling->AwaitEnd();
}

absl::StatusOr<v1::FitOptions> Runs::ResolveOptions(const Model& model,
                                                    const v1::FitOptions& asked) {
  // Refused now, rather than when the draws are there and cannot be summarised.
  return ResolveFitOptions(model, asked, {.bytes = budget_.limit() / (kDrawCopies + 1)});
}

absl::Status Runs::Admit(const std::string& owner) {
  if (suspended_) return Stopping();
  ASSIGN_OR_RETURN(const auto active, records_.Active(owner));
  if (active.size() < kMostActiveRunsPerUser) return absl::OkStatus();
  return OverLimit("one user may have ", kMostActiveRunsPerUser, " runs sampling at once");
}

absl::Status Runs::Launch(const v1::Run& run, std::shared_ptr<const Model> model) {
  std::erase_if(sampling_, [](const auto& entry) {
    const Sampling::News news = entry.second->news();
    return news.over && news.unrecorded.ok();
  });
  Log(Level::kInfo, "run_started",
      {{"run", run.id()}, {"user", run.owner()}, {"model", run.model_id()}});
  ASSIGN_OR_RETURN(auto job, scheduler_.NewJob(run.owner(), Queue::kRuns));
  auto sampling =
      std::make_shared<Sampling>(run, std::move(model), records_, models_, std::move(job));
  sampling->Start();
  sampling_[run.id()] = std::move(sampling);
  return absl::OkStatus();
}

absl::StatusOr<v1::Run> Runs::Start(const User& user, const v1::StartRunRequest& request,
                                    const Execution& execution) {
  const std::string& key = request.request_key();
  if (key.size() > kLongestRequestKey) {
    return BadInput("a request key may have at most ", kLongestRequestKey, " bytes");
  }
  ASSIGN_OR_RETURN(auto earlier, records_.WithKey(user.name, key));
  if (!earlier.empty()) return Read(earlier.front());

  ASSIGN_OR_RETURN(const v1::ModelInfo info, models_.Info(user.name, request.model_id()));
  ASSIGN_OR_RETURN(const auto model, models_.Get(user.name, info.id(), execution));
  ASSIGN_OR_RETURN(const v1::FitOptions options, ResolveOptions(*model, request.options()));
  v1::Run run = NewRun(user, *model, info.id(), options);

  const std::scoped_lock lock(changing_);
  // A retry may have overtaken this request.
  ASSIGN_OR_RETURN(earlier, records_.WithKey(user.name, key));
  if (!earlier.empty()) return Read(earlier.front());
  RETURN_IF_ERROR(Admit(user.name));
  RETURN_IF_ERROR(records_.Add(run, key, {.info = info, .spec = model->spec()}));
  RETURN_IF_ERROR(Launch(run, model));
  return run;
}

absl::StatusOr<v1::Run> Runs::Resume(const User& user, const v1::ResumeRunRequest& request,
                                     const Execution& execution) {
  ASSIGN_OR_RETURN(v1::Run run, Get(user, request.id()));
  // The model may have been deleted since. Without its source, it takes no other model's name.
  ASSIGN_OR_RETURN(RunModel origin, records_.ReadModel(run.id()));
  origin.spec.clear_source();
  RETURN_IF_ERROR(models_.Create(run.owner(), origin.spec, execution).status());
  ASSIGN_OR_RETURN(const auto model, models_.Get(run.owner(), run.model_id(), execution));

  const std::scoped_lock lock(changing_);
  ASSIGN_OR_RETURN(run, Read(run.id()));
  const bool same_goal = !request.has_draws() || (request.draws() == run.options().draws() &&
                                                  request.draws() == run.options().max_draws());
  // So a retry is harmless.
  if (same_goal && (IsActive(run) || run.state() == v1::Run::FINISHED)) return run;
  if (IsActive(run)) return StillActive(run.id());
  if (!same_goal) {
    ASSIGN_OR_RETURN(const int64_t discarded, records_.CountDiscarded(run));
    if (request.draws() < MostDraws(run) - discarded) {
      return BadInput("the run has ", MostDraws(run) - discarded,
                      " draws already: ask for the new total");
    }
    v1::FitOptions options = run.options();
    options.set_draws(request.draws());
    options.set_max_draws(request.draws());
    ASSIGN_OR_RETURN(*run.mutable_options(), ResolveOptions(*model, options));
    SetGoal(run, discarded + request.draws());
  }
  run.set_state(v1::Run::QUEUED);
  run.clear_summary();
  run.clear_error();
  run.clear_error_code();
  RETURN_IF_ERROR(Admit(run.owner()));
  RETURN_IF_ERROR(records_.Update(run));
  RETURN_IF_ERROR(Launch(run, model));
  return run;
}

absl::StatusOr<v1::Run> Runs::Cancel(const User& user, const std::string& id) {
  ASSIGN_OR_RETURN(const std::string full_id, Resolve(user, id));
  if (const auto sampling = Find(full_id)) {
    sampling->Stop(absl::CancelledError("cancelled"));
    sampling->AwaitEnd();
    RETURN_IF_ERROR(sampling->news().unrecorded);
  }
  ASSIGN_OR_RETURN(v1::Run run, Read(full_id));
  const std::scoped_lock lock(changing_);
  if (suspended_ && IsActive(run)) return Stopping();
  return run;
}

absl::Status Runs::Delete(const User& user, const std::string& id) {
  const std::scoped_lock lock(changing_);
  ASSIGN_OR_RETURN(const std::string full_id, Resolve(user, id));
  // One whose record is damaged can be deleted too.
  const absl::StatusOr<v1::Run> run = Read(full_id);
  const auto sampling = Find(full_id);
  if (run.ok() ? IsActive(*run) : sampling && !sampling->news().over) return StillActive(full_id);
  RETURN_IF_ERROR(records_.Delete(full_id));
  sampling_.erase(full_id);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Runs::Resolve(const User& user, const std::string& id) {
  return store_.Resolve("run", user.admin ? "" : user.name, id);
}

std::shared_ptr<Sampling> Runs::Find(const std::string& id) {
  const std::scoped_lock lock(changing_);
  const auto found = sampling_.find(id);
  return found == sampling_.end() ? nullptr : found->second;
}

absl::StatusOr<v1::Run> Runs::Read(const std::string& id) {
  const auto sampling = Find(id);
  const absl::Status unrecorded = sampling ? sampling->news().unrecorded : absl::OkStatus();
  ASSIGN_OR_RETURN(v1::Run run, records_.Read(id));
  // The one thing shown that is not on disk: that the disk failed. The next server tries again.
  if (!unrecorded.ok()) MarkFailed(run, unrecorded);
  return run;
}

absl::StatusOr<v1::Run> Runs::Get(const User& user, const std::string& id) {
  ASSIGN_OR_RETURN(const std::string full_id, Resolve(user, id));
  return Read(full_id);
}

absl::StatusOr<v1::RunList> Runs::List(const User& user) {
  ASSIGN_OR_RETURN(const auto ids, records_.Owned(user.admin ? "" : user.name));
  v1::RunList list;
  for (const std::string& id : ids) {
    absl::StatusOr<v1::Run> run = Read(id);
    if (absl::IsNotFound(run.status())) continue;
    if (const absl::Status cause = run.status(); absl::IsDataLoss(cause)) {
      run = v1::Run();
      run->set_id(id);
      MarkFailed(*run, cause);
    }
    RETURN_IF_ERROR(run.status());
    run->clear_summary();
    run->clear_columns();
    *list.add_runs() = *std::move(run);
  }
  return list;
}

absl::StatusOr<std::unique_ptr<RunWatch>> Runs::Watch(const User& user,
                                                      const v1::WatchRunRequest& request) {
  ASSIGN_OR_RETURN(std::string id, Resolve(user, request.id()));
  if (std::ranges::any_of(request.rows_seen(), [](int64_t rows) { return rows < 0; })) {
    return BadInput("rows_seen cannot be negative");
  }
  ASSIGN_OR_RETURN(Blinding blinding, BlindingOf(id));
  return std::make_unique<RunWatch>(*this, std::move(id), std::move(blinding), request);
}

absl::StatusOr<Blinding> Runs::BlindingOf(const std::string& id) {
  ASSIGN_OR_RETURN(const RunModel model, records_.ReadModel(id));
  return Blinding(model.spec, model.info);
}

size_t Runs::CountActive() {
  const std::scoped_lock lock(changing_);
  return std::ranges::count_if(sampling_, [](const auto& run) { return !run.second->news().over; });
}

}  // namespace steelyard::server
