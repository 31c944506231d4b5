#include "server/jobs/sampling.h"

#include <algorithm>
#include <numeric>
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
// The checkpoint of a million parameters takes so long that it must wait longer still.
constexpr int kLeastWorkPerSave = 10;
// A quick chain saves sooner, so that its rows take little memory.
constexpr size_t kMostUnsavedValues = 1 << 18;
// A run has no caller who would notice a longer wait, and there may be hundreds.
constexpr auto kRunMemoryPollInterval = 10 * kMemoryPollInterval;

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
                   std::shared_ptr<Job> job)
    : store_(store),
      models_(models),
      job_(std::move(job)),
      run_(std::move(run)),
      model_(std::move(model)) {}

void Sampling::Start() { job_->Post(std::bind_front(&Sampling::Plan, shared_from_this())); }

bool Sampling::Try(absl::FunctionRef<absl::Status(const Execution&)> work) {
  Meter& meter = job_->meter();
  const absl::Status status =
      meter.Run([&] { return work({.pool = job_.get(), .stop = stop_.get_token()}); });
  if (status.ok()) return true;
  if (meter.shortage() > 0) {
    ran_short_ = true;
  } else {
    Stop(status);
  }
  return false;
}

bool Sampling::HasMemory() {
  if (ran_short_.exchange(false)) {
    lanes_.clear();
    model_.reset();
    run_.clear_summary();
    // The store has the goal that belongs to its checkpoints.
    if (absl::StatusOr<v1::Run> stored = store_.Read(run_.id()); stored.ok()) run_ = *stored;
    awaiting_memory_ = job_->PlanRetry(0);
    if (!awaiting_memory_) Stop(job_->meter().Refuse("the run"));
  }
  if (awaiting_memory_) awaiting_memory_ = !stop_.stop_requested() && !job_->meter().TakePromise();
  return !awaiting_memory_;
}

void Sampling::Plan() {
  const auto plan = std::bind_front(&Sampling::Plan, shared_from_this());
  if (!HasMemory()) return job_->Post(plan, kRunMemoryPollInterval);
  bool sample_on = false;
  Try([&](const Execution& execution) {
    ASSIGN_OR_RETURN(sample_on, NextRound(execution));
    return absl::OkStatus();
  });
  if (ran_short_ && !stop_.stop_requested()) return job_->Post(plan);
  if (!sample_on) return End();
  job_->meter().ForgetShortage();

  const std::scoped_lock lock(mutex_);
  waiting_lanes_.resize(lanes_.size());
  std::iota(waiting_lanes_.begin(), waiting_lanes_.end(), 0);
  steppers_ = std::min<size_t>(lanes_.size(), job_->threads());
  for (size_t i = 0; i < steppers_; ++i) {
    job_->Repeat(std::bind_front(&Sampling::Step, shared_from_this()));
  }
}

bool Sampling::Step() {
  std::unique_lock lock(mutex_);
  if (waiting_lanes_.empty() || ran_short_) {
    if (--steppers_ == 0) Start();
    return false;
  }
  const size_t index = waiting_lanes_.front();
  waiting_lanes_.pop_front();
  lock.unlock();
  const bool has_more = Advance(index);
  lock.lock();
  if (has_more) waiting_lanes_.push_back(index);
  return true;
}

absl::StatusOr<bool> Sampling::NextRound(const Execution& execution) {
  RETURN_IF_ERROR(execution.status());
  if (lanes_.empty()) {
    if (model_ == nullptr) {
      ASSIGN_OR_RETURN(model_, models_.Get(run_.owner(), run_.model_id(), execution));
    }
    lanes_.resize(run_.chains_size());
    run_.set_state(v1::Run::RUNNING);
    RETURN_IF_ERROR(StartUnstartedChains(execution));
  } else {
    for (auto& chain : *run_.mutable_chains()) chain.set_done(chain.total());
    ASSIGN_OR_RETURN(auto rows, store_.ReadRowsFrom(run_, 0));
    std::vector<ChainRecord> chains;
    chains.reserve(lanes_.size());
    for (size_t i = 0; i < lanes_.size(); ++i) {
      chains.push_back({.rows = std::move(rows[i]), .checkpoint = lanes_[i].chain->Checkpoint()});
    }
    ASSIGN_OR_RETURN(Review review, ReviewFit(*model_, run_.options(), chains, execution));
    RETURN_IF_ERROR(execution.status());
    if (review.summary) {
      *run_.mutable_summary() = *std::move(review.summary);
      return false;
    }
    SetGoal(run_, review.draws_wanted);
    if (!review.checkpoints.empty()) {
      RETURN_IF_ERROR(store_.Update(run_, review.checkpoints));
      for (Lane& lane : lanes_) lane.chain.reset();
    }
  }
  RETURN_IF_ERROR(store_.Update(run_));
  Announce();
  return true;
}

bool Sampling::Advance(size_t index) {
  Lane& lane = lanes_[index];
  bool has_more = false;
  const bool advanced = Try([&](const Execution& execution) {
    const Clock::time_point start = Clock::now();
    absl::Status sampled = Sample(index, execution, start + kSlice);
    if (lane.chain == nullptr) return sampled;
    lane.worked += Clock::now() - start;
    has_more = sampled.ok() && lane.chain->iterations() < run_.chains(index).total();
    const bool due = lane.worked >= std::max(lane.save_interval, kShortestSaveInterval) ||
                     lane.rows.size() >= kMostUnsavedValues;
    if (due || !has_more) RETURN_IF_ERROR(Save(index));
    return sampled;
  });
  return advanced && has_more;
}

// A run that the first release stored may have started only some of its chains.
absl::Status Sampling::StartUnstartedChains(const Execution& execution) {
  std::vector<std::string> first;
  for (int index = 0; index < run_.chains_size(); ++index) {
    ASSIGN_OR_RETURN(const std::string stored, store_.ReadCheckpoint(run_.id(), index));
    if (stored.empty() && first.empty()) {
      RETURN_IF_ERROR(store_.Update(run_));
      Announce();
      ASSIGN_OR_RETURN(first, StartChains(*model_, run_.options(), execution));
      std::fill_n(first.begin(), index, "");
    }
    if (!stored.empty() && !first.empty()) first[index].clear();
  }
  return first.empty() ? absl::OkStatus() : store_.Update(run_, first);
}

absl::Status Sampling::Open(int index) {
  Lane& lane = lanes_[index];
  ASSIGN_OR_RETURN(const std::string checkpoint, store_.ReadCheckpoint(run_.id(), index));
  ASSIGN_OR_RETURN(auto chain, Chain::Resume(*model_, run_.options(), index, checkpoint));
  lane.saved_iterations = chain->iterations();
  lane.chain = std::move(chain);
  return absl::OkStatus();
}

absl::Status Sampling::Sample(int index, const Execution& execution, Clock::time_point deadline) {
  RETURN_IF_ERROR(execution.status());
  Lane& lane = lanes_[index];
  if (lane.chain == nullptr) RETURN_IF_ERROR(Open(index));
  const int64_t goal = run_.chains(index).total();
  while (lane.chain->iterations() < goal) {
    RETURN_IF_ERROR(lane.chain->Advance(execution, lane.rows));
    if (Turn::IsOver() || Clock::now() >= deadline) break;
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
  const Clock::duration taken = Clock::now() - start;
  lane.save_interval =
      std::clamp(kLongestSaveInterval, kLeastWorkPerSave * taken, kWorkPerSave * taken);
  lane.saved_iterations = iterations;
  Announce();
  return absl::OkStatus();
}

void Sampling::Stop(const absl::Status& reason) {
  {
    const std::scoped_lock lock(mutex_);
    stop_reason_.Update(reason);
    if (job_) job_->Hurry();
  }
  stop_.request_stop();
}

void Sampling::End() {
  lanes_.clear();
  model_.reset();
  job_->meter().Rest();
  std::unique_lock lock(mutex_);
  job_.reset();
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

  Announce(/*over=*/true, recorded);
}

void Sampling::Announce(bool over, const absl::Status& unrecorded) {
  const Exempt exempt;
  std::unique_lock lock(mutex_);
  news_ = {.version = news_.version + 1, .over = over, .unrecorded = unrecorded};
  if (over) ended_.notify_all();
  const auto watchers = std::exchange(watchers_, {});
  lock.unlock();
  for (const auto& wake : watchers) wake();
}

Sampling::News Sampling::news() const {
  const std::scoped_lock lock(mutex_);
  return news_;
}

void Sampling::OnChange(int64_t version, std::function<void()> wake) {
  std::unique_lock lock(mutex_);
  if (news_.version == version) return watchers_.push_back(std::move(wake));
  lock.unlock();
  wake();
}

void Sampling::AwaitEnd() const {
  const Turn::Waiting waiting;
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return news_.over; });
}

}  // namespace steelyard::server
