#include "server/jobs/run_watch.h"

#include <utility>

#include "core/base/status.h"
#include "server/system/errors.h"
#include "server/system/version.h"

namespace steelyard::server {

RunWatch::RunWatch(Runs& runs, std::string id, Blinding blinding,
                   const v1::WatchRunRequest& request)
    : runs_(runs),
      id_(std::move(id)),
      blinding_(std::move(blinding)),
      with_draws_(request.draws()),
      drops_discarded_(request.drops_discarded()),
      rows_seen_(request.rows_seen().begin(), request.rows_seen().end()) {}

absl::StatusOr<RunWatch::Outcome> RunWatch::Next(v1::WatchRunResponse& response) {
  if (ended_) return kEnd;
  if (!run_) {
    // Taken before the read, so that no change falls between the two.
    sampling_ = runs_.Find(id_);
    news_ = sampling_ ? sampling_->news() : Sampling::News{.over = true};
    ASSIGN_OR_RETURN(*response.mutable_run(), runs_.Read(id_));
    // A run that was cancelled or failed has no summary, and may have draws that count as warm-up
    // all the same.
    if (with_draws_ && !IsActive(response.run())) {
      ASSIGN_OR_RETURN(const int64_t discarded, runs_.records().CountDiscarded(response.run()));
      if (discarded > 0) response.mutable_run()->mutable_summary()->set_discarded_draws(discarded);
    }
    run_ = std::make_unique<v1::Run>(response.run());
    blinding_.Hide(*response.mutable_run());
    // A run that has ended is sent after its rows, as the last message.
    if (IsActive(response.run())) return kMessage;
  }
  ASSIGN_OR_RETURN(const bool has_rows, NextRows(*run_, response));
  if (has_rows) return kMessage;
  ended_ = !IsActive(*run_);
  *response.mutable_run() = std::move(*run_);
  blinding_.Hide(*response.mutable_run());
  run_.reset();
  if (ended_) return kMessage;
  if (!news_.over) return kNothingYet;
  // It is active but not sampling: it is left for the next server, or was resumed just now.
  if (runs_.Find(id_) == sampling_) return Stopping();
  return Next(response);
}

void RunWatch::OnChange(std::function<void()> wake) const {
  // A copy, since `wake` may lead to Next() before this returns.
  std::shared_ptr(sampling_)->OnChange(news_.version, std::move(wake));
}

absl::StatusOr<bool> RunWatch::NextRows(const v1::Run& run, v1::WatchRunResponse& response) {
  if (!with_draws_) return false;
  if (run.summary().discarded_draws() > 0 && !drops_discarded_) {
    return absl::FailedPreconditionError(
        Cat("the first ", run.summary().discarded_draws(), " draws of the run ", id_,
            " turned out to be warm-up, and this client would keep them: upgrade it to ",
            kOldestClient, " or later. A client of your own drops them, and sets drops_discarded"));
  }
  rows_seen_.resize(run.chains_size());
  for (int chain = 0; chain < run.chains_size(); ++chain) {
    int64_t& seen = rows_seen_[chain];
    if (seen >= RowsAfter(run, run.chains(chain).done())) continue;
    std::vector<double> rows;
    RETURN_IF_ERROR(runs_.records().ReadSomeRows(run, chain, seen, rows));
    v1::DrawBlock& block = *response.mutable_draws();
    block.set_chain(chain);
    block.set_first_row(seen);
    const std::vector<double> shown = blinding_.HideRows(run, rows);
    block.mutable_values()->Add(shown.begin(), shown.end());
    seen += std::ssize(rows) / run.columns_size();
    return true;
  }
  return false;
}

}  // namespace steelyard::server
