#include "server/jobs/sampling.h"

#include <algorithm>
#include <utility>

#include "server/system/errors.h"
#include "server/system/log.h"

namespace steelyard::server {
namespace {

// A chain works this many times longer than its last save took, and then saves again. The clock
// decides only when draws are written, never what they are.
constexpr int kWorkPerSave = 50;
constexpr Clock::duration kShortestSaveInterval = std::chrono::milliseconds(50);
constexpr Clock::duration kLongestSaveInterval = std::chrono::seconds(5);
constexpr size_t kMostUnsavedValues = 1 << 20;

}  // namespace

void SetGoal(v1::Run& run, int64_t draws) {
  for (auto& chain : *run.mutable_chains()) chain.set_total(run.options().warmup() + draws);
}

void MarkFailed(v1::Run& run, const absl::Status& cause) {
  run.set_state(v1::Run::FAILED);
  run.set_error(std::string(cause.message()));
  run.set_error_code(static_cast<int>(cause.code()));
}

Sampling::Sampling(v1::Run run, std::shared_ptr<const Model> model, RunStore& store, Models& models,
                   Budget& budget, int cores)
    : store_(store),
      models_(models),
      budget_(budget),
      cores_(cores),
      evaluation_memory_(budget),
      run_(std::move(run)),
      model_(std::move(model)) {}

size_t Sampling::Plan(ThreadPool* helpers) {
  bool sample_on = false;
  const absl::Status status = Guarded([&] {
    ASSIGN_OR_RETURN(sample_on, NextRound({.pool = helpers, .stop = stop_.get_token()}));
    return absl::OkStatus();
  });
  if (!status.ok()) Stop(status);
  if (!sample_on) End();
  return lanes_.size();
}

absl::StatusOr<bool> Sampling::NextRound(const Execution& execution) {
  RETURN_IF_ERROR(execution.status());
  if (lanes_.empty()) {
    if (model_ == nullptr) {
      ASSIGN_OR_RETURN(model_, models_.Get(run_.owner(), run_.model_id(), execution));
    }
    const size_t at_once = std::min(run_.chains_size(), cores_);
    RETURN_IF_ERROR(evaluation_memory_.Resize(at_once * model_->info().evaluation_bytes(),
                                              Cat("sampling ", at_once, " chains at once")));
    lanes_.resize(run_.chains_size());
    run_.set_state(v1::Run::RUNNING);
  } else {
    for (auto& chain : *run_.mutable_chains()) chain.set_done(chain.total());
    Reservation memory(budget_);
    ASSIGN_OR_RETURN(auto rows, store_.ReadAllRows(run_, memory));
    std::vector<ChainRecord> chains;
    chains.reserve(lanes_.size());
    for (size_t i = 0; i < lanes_.size(); ++i) {
      chains.push_back({.rows = std::move(rows[i]), .counts = lanes_[i].chain->counts()});
    }
    ASSIGN_OR_RETURN(Review review, ReviewFit(*model_, run_.options(), chains, execution));
    RETURN_IF_ERROR(execution.status());
    if (review.summary) {
      *run_.mutable_summary() = *std::move(review.summary);
      return false;
    }
    SetGoal(run_, review.draws_wanted);
  }
  RETURN_IF_ERROR(store_.Update(run_));
  Announce();
  return true;
}

bool Sampling::Advance(size_t index, ThreadPool* helpers, Clock::time_point deadline) {
  Lane& lane = lanes_[index];
  bool has_more = false;
  const absl::Status status = Guarded([&] {
    const Clock::time_point start = Clock::now();
    absl::Status sampled = Sample(index, {.pool = helpers, .stop = stop_.get_token()}, deadline);
    if (lane.chain == nullptr) return sampled;
    lane.worked += Clock::now() - start;
    has_more = sampled.ok() && lane.chain->iterations() < run_.chains(index).total();
    const bool due = lane.worked >= std::max(lane.save_interval, kShortestSaveInterval) ||
                     lane.rows.size() >= kMostUnsavedValues;
    if (due || !has_more) RETURN_IF_ERROR(Save(index));
    return sampled;
  });
  if (!status.ok()) Stop(status);
  return status.ok() && has_more;
}

absl::Status Sampling::Open(int index, const Execution& execution) {
  Lane& lane = lanes_[index];
  ASSIGN_OR_RETURN(const std::string checkpoint, store_.ReadCheckpoint(run_.id(), index));
  ASSIGN_OR_RETURN(auto chain, checkpoint.empty()
                                   ? Chain::Start(*model_, run_.options(), index, execution)
                                   : Chain::Resume(*model_, run_.options(), index, checkpoint));
  // A search for a start that was cut short must leave no trace.
  RETURN_IF_ERROR(execution.status());
  lane.saved_iterations = chain->iterations();
  lane.chain = std::move(chain);
  return absl::OkStatus();
}

absl::Status Sampling::Sample(int index, const Execution& execution, Clock::time_point deadline) {
  RETURN_IF_ERROR(execution.status());
  Lane& lane = lanes_[index];
  if (lane.chain == nullptr) RETURN_IF_ERROR(Open(index, execution));
  const int64_t goal = run_.chains(index).total();
  while (lane.chain->iterations() < goal) {
    RETURN_IF_ERROR(lane.chain->Advance(execution, lane.rows));
    if (Clock::now() >= deadline) break;
  }
  return absl::OkStatus();
}

absl::Status Sampling::Save(int index) {
  Lane& lane = lanes_[index];
  const int64_t iterations = lane.chain->iterations();
  if (iterations == lane.saved_iterations) return absl::OkStatus();
  const Clock::time_point start = Clock::now();
  RETURN_IF_ERROR(store_.SaveChain(run_, index, iterations, lane.chain->Checkpoint(), lane.rows));
  lane.rows.clear();
  lane.worked = {};
  lane.save_interval = std::min(kWorkPerSave * (Clock::now() - start), kLongestSaveInterval);
  lane.saved_iterations = iterations;
  Announce();
  return absl::OkStatus();
}

void Sampling::Stop(const absl::Status& reason) {
  {
    const std::scoped_lock lock(mutex_);
    stop_reason_.Update(reason);
  }
  stop_.request_stop();
}

void Sampling::End() {
  lanes_.clear();
  model_.reset();
  evaluation_memory_.Settle(0);
  std::unique_lock lock(mutex_);
  const absl::Status reason = stop_reason_;
  lock.unlock();

  if (run_.has_summary()) {
    run_.set_state(v1::Run::FINISHED);
  } else if (absl::IsCancelled(reason)) {
    run_.set_state(v1::Run::CANCELLED);
  } else if (!absl::IsUnavailable(reason)) {
    MarkFailed(run_, reason);
  }
  const absl::Status recorded =
      Guarded([&] { return IsActive(run_) ? absl::OkStatus() : store_.Update(run_); });
  const std::string error = recorded.ok() ? run_.error() : std::string(recorded.message());
  Log(error.empty() ? Level::kInfo : Level::kWarning, "run_stopped",
      {{"run", run_.id()},
       {"user", run_.owner()},
       {"state", v1::Run::State_Name(run_.state())},
       {"error", error}});

  lock.lock();
  news_ = {.version = news_.version + 1, .over = true, .unrecorded = recorded};
  changed_.notify_all();
}

void Sampling::Announce() {
  const std::scoped_lock lock(mutex_);
  ++news_.version;
  changed_.notify_all();
}

Sampling::News Sampling::news() const {
  const std::scoped_lock lock(mutex_);
  return news_;
}

void Sampling::AwaitChange(int64_t version, const std::stop_token& stop) const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return news_.version != version; });
}

}  // namespace steelyard::server
