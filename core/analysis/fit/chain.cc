#include "core/analysis/fit/chain.h"

#include <utility>

#include "core/analysis/emulator/emulator.h"
#include "core/analysis/emulator/training.h"
#include "core/analysis/fit/checkpoint.h"
#include "core/analysis/fit/unsaved.h"
#include "core/infer/counting_density.h"
#include "core/infer/optimize/normal_approximation.h"

namespace steelyard {
namespace {

// All that a chain is resumed from, apart from its sampler's state.
struct ChainOrigin {
  const Model& model;
  const v1::FitOptions& options;
  uint64_t index;
  const v1::ChainCheckpoint& stored;
  const Plan& plan;
  // The chain takes it.
  UnsavedRecord& unsaved;

  Jumps JumpsOf(int count) const { return {plan.jumps, plan.jumps.empty() ? 0 : count}; }
};

class PosteriorChain : public Chain {
 public:
  absl::Status Advance(const Execution& execution, std::vector<double>& rows) final {
    const EvaluationCounts before = counted_.counts();
    if (Step(execution, rows)) return absl::OkStatus();
    counted_.set_counts(before);
    return execution.status();
  }

  std::string Checkpoint() const final {
    v1::ChainCheckpoint checkpoint = State();
    const EvaluationCounts counts = counted_.counts();
    checkpoint.set_gradient_evaluations(counts.gradients);
    checkpoint.set_value_evaluations(counts.values);
    checkpoint.set_rejected_evaluations(counts.rejected);
    if (plan_) *checkpoint.mutable_plan() = *plan_;
    unsaved_.Store(checkpoint);
    return checkpoint.SerializeAsString();
  }

 protected:
  explicit PosteriorChain(const ChainOrigin& origin)
      : posterior_(origin.model, Posterior::Form::kDensity, origin.plan.chart),
        warmup_(origin.options.warmup()),
        unsaved_(std::move(origin.unsaved)) {
    const v1::ChainCheckpoint& stored = origin.stored;
    counted_.set_counts(
        {stored.gradient_evaluations(), stored.value_evaluations(), stored.rejected_evaluations()});
    if (stored.has_plan()) plan_ = stored.plan();
  }

  // False if it was cancelled.
  virtual bool Step(const Execution& execution, std::vector<double>& rows) = 0;
  virtual v1::ChainCheckpoint State() const = 0;

  const Posterior& posterior() const { return posterior_; }
  const LogDensity& density() const { return counted_; }
  Prefetcher* prefetcher() { return posterior_.points_together() > 1 ? &prefetcher_ : nullptr; }

  // Appends a row, unless the iteration just done was of the warm-up.
  void Record(const Point& point, std::initializer_list<double> statistics,
              std::vector<double>& rows) {
    if (iterations() <= warmup_) return;
    const Model& model = posterior_.model();
    const size_t derived = model.info().derived_size();
    rows.push_back(point.log_density);
    rows.insert(rows.end(), statistics);
    values_.resize(point.position.size());
    posterior_.Constrain(point.position, values_);
    unsaved_.Divide(values_, rows);
    rows.resize(rows.size() + derived);
    if (derived > 0) model.Derive(values_, std::span(rows).last(derived));
  }

  // False if the transition was cancelled.
  bool Record(const std::optional<Transition>& done, const Point& point,
              std::vector<double>& rows) {
    if (!done) return false;
    Record(point,
           {done->acceptance, done->step_size, static_cast<double>(done->depth),
            static_cast<double>(done->gradients), done->divergent ? 1.0 : 0.0, done->energy},
           rows);
    return true;
  }

 private:
  Posterior posterior_;
  Prefetcher prefetcher_{posterior_};
  // Counts a prefetched point only once it is used, so that a restart changes no count.
  CountingDensity counted_{prefetcher_};
  int64_t warmup_;
  UnsavedRecord unsaved_;
  std::vector<double> values_;
  std::optional<v1::FitPlan> plan_;
};

NutsOptions OptionsOf(const ChainOrigin& origin) {
  // Together these cost less than the transition that follows them.
  constexpr int kJumpsEachDraw = 4;
  const v1::FitOptions& options = origin.options;
  NutsOptions nuts{options.seed(), origin.index, options.warmup(), options.stand_in(),
                   origin.JumpsOf(kJumpsEachDraw)};
  if (origin.plan.regions.count() > 1) nuts.modal = {origin.plan.regions, origin.plan.tunings};
  return nuts;
}

class ChainOfNuts final : public PosteriorChain {
 public:
  ChainOfNuts(const ChainOrigin& origin, NutsState state)
      : PosteriorChain(origin),
        chain_(density(), OptionsOf(origin), std::move(state), prefetcher()) {}

  int64_t iterations() const override { return chain_.state().iteration; }

 private:
  bool Step(const Execution& execution, std::vector<double>& rows) override {
    return Record(chain_.Advance(execution), chain_.state().point, rows);
  }

  v1::ChainCheckpoint State() const override { return ToCheckpoint(chain_.state()); }

  NutsChain chain_;
};

class ChainOnEmulator final : public PosteriorChain {
 public:
  ChainOnEmulator(const ChainOrigin& origin, NutsState state, EmulatorPlan plan)
      : PosteriorChain(origin),
        emulator_(posterior(), ProbesOf(origin.model), std::move(plan.quadratic)),
        chain_(density(), emulator_, std::move(plan.moves), OptionsOf(origin), std::move(state),
               origin.stored.nuts().emulator_refusals()) {}

  int64_t iterations() const override { return chain_.state().iteration; }

 private:
  bool Step(const Execution& execution, std::vector<double>& rows) override {
    return Record(chain_.Advance(execution), chain_.state().point, rows);
  }

  v1::ChainCheckpoint State() const override {
    v1::ChainCheckpoint checkpoint = ToCheckpoint(chain_.state());
    checkpoint.mutable_nuts()->set_emulator_refusals(chain_.refusals());
    return checkpoint;
  }

  Emulator emulator_;
  EmulatedChain chain_;
};

class ChainOfWalkers final : public PosteriorChain {
 public:
  ChainOfWalkers(const ChainOrigin& origin, EnsembleState state)
      : PosteriorChain(origin),
        options_{.seed = origin.options.seed(), .chain = origin.index, .jumps = origin.JumpsOf(1)},
        state_(std::move(state)),
        adapted_until_(origin.stored.adapted_until()) {
    const v1::FitOptions& options = origin.options;
    if (options.moves() == v1::FitOptions::STRETCH) options_.stretch_share = 1;
    if (options.moves() == v1::FitOptions::DIFFERENTIAL_EVOLUTION) options_.stretch_share = 0;
  }

  int64_t iterations() const override { return state_.iteration; }

 private:
  bool Step(const Execution& execution, std::vector<double>& rows) override {
    const auto acceptance = AdvanceEnsemble(density(), options_, execution, state_);
    if (!acceptance) return false;
    for (size_t k = 0; k < state_.walkers.size(); ++k) {
      Record(state_.walkers[k], {(*acceptance)[k], static_cast<double>(k + 1)}, rows);
    }
    return true;
  }

  v1::ChainCheckpoint State() const override {
    v1::ChainCheckpoint checkpoint = ToCheckpoint(state_);
    checkpoint.set_adapted_until(adapted_until_);
    return checkpoint;
  }

  EnsembleOptions options_;
  EnsembleState state_;
  int64_t adapted_until_;
};

// Chains take the modes in turn, so that the diagnostics see them disagree if jumps fail. A large
// model has no jumps, and its rival peaks are all minor ones.
v1::ChainCheckpoint FirstState(const LogDensity& density, const Plan& plan,
                               const Training& training, const v1::FitOptions& options,
                               size_t index, const Execution& execution) {
  constexpr double kLeastStartedShare = 0.01;
  const size_t modes = std::ranges::count_if(
      plan.regions.components(),
      [](const Component& region) { return region.weight > kLeastStartedShare; });
  const size_t mode = index % std::max<size_t>(modes, 1);
  NormalApproximation normal{{plan.peaks[mode]}, plan.regions[mode].metric};
  if (const size_t turn = index % (1 + plan.minor_peaks.size());
      turn > 0 && density.size() > kMaxDenseMetric) {
    normal = {{plan.minor_peaks[turn - 1].centre}, plan.minor_peaks[turn - 1].metric};
  }
  normal.centre.Evaluate(density, execution);
  Random random(options.seed(), Purpose::kStart, index, 2);
  std::vector<Point> points(RowsPerDraw(options));
  for (Point& point : points) point = DrawInitialPoint(density, normal, random, execution);
  if (training.plan) {
    return ToCheckpoint(NutsState{
        .point = points.front(), .metric = training.metric, .step_size = {training.step_size}});
  }
  if (options.sampler() == v1::FitOptions::NUTS) {
    return ToCheckpoint(InitialNutsState(points.front(), normal.metric));
  }
  for (Point& walker : points) walker.gradient = {};
  return ToCheckpoint(EnsembleState{.walkers = std::move(points)});
}

}  // namespace

absl::StatusOr<std::vector<std::string>> StartChains(const Model& model,
                                                     const v1::FitOptions& options,
                                                     const Execution& execution) {
  v1::ChainCheckpoint shared;
  ASSIGN_OR_RETURN(*shared.mutable_plan(), PlanFit(model, options.seed(), execution));
  ASSIGN_OR_RETURN(const Plan plan, ReadPlan(shared, model.parameters().size()));
  const Posterior posterior(model, Posterior::Form::kDensity, plan.chart);
  Training training;
  if (options.stand_in() && plan.regions.count() == 1)
    training = TrainEmulator(model, plan.chart, plan.regions[0], options.seed(), execution);
  v1::FitPlan& stored = *shared.mutable_plan();
  stored.set_gradient_evaluations(stored.gradient_evaluations() + training.gradients);
  if (training.plan) *stored.mutable_emulator() = ToStored(*training.plan);
  std::vector<std::string> checkpoints(options.chains());
  execution.For(checkpoints.size(), [&](size_t index) {
    const CountingDensity counted(posterior);
    v1::ChainCheckpoint checkpoint = FirstState(counted, plan, training, options, index, execution);
    checkpoint.set_gradient_evaluations(counted.counts().gradients);
    checkpoint.MergeFrom(shared);
    checkpoints[index] = checkpoint.SerializeAsString();
  });
  RETURN_IF_ERROR(execution.status());
  return checkpoints;
}

absl::StatusOr<std::unique_ptr<Chain>> Chain::Resume(const Model& model,
                                                     const v1::FitOptions& options, int index,
                                                     std::string_view checkpoint) {
  const size_t size = model.parameters().size();
  ASSIGN_OR_RETURN(const v1::ChainCheckpoint stored, ParseCheckpoint(checkpoint));
  ASSIGN_OR_RETURN(const Plan plan, ReadPlan(stored, size));
  ASSIGN_OR_RETURN(UnsavedRecord unsaved,
                   UnsavedRecord::Read(stored, model.info(), RowsPerDraw(options)));
  const ChainOrigin origin{model, options, static_cast<uint64_t>(index), stored, plan, unsaved};
  if (options.sampler() == v1::FitOptions::NUTS) {
    ASSIGN_OR_RETURN(NutsState state, ReadNutsState(stored, size));
    if (!stored.plan().has_emulator())
      return std::make_unique<ChainOfNuts>(origin, std::move(state));
    ASSIGN_OR_RETURN(EmulatorPlan emulator, ReadEmulatorPlan(stored.plan().emulator(), size));
    return std::make_unique<ChainOnEmulator>(origin, std::move(state), std::move(emulator));
  }
  ASSIGN_OR_RETURN(EnsembleState state, ReadEnsembleState(stored, size, options.walkers()));
  return std::make_unique<ChainOfWalkers>(origin, std::move(state));
}

}  // namespace steelyard
