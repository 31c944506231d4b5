#include "core/analysis/fit/chain.h"

#include <utility>

#include "core/analysis/fit/checkpoint.h"
#include "core/analysis/initial_point.h"
#include "core/analysis/posterior.h"
#include "core/infer/optimize/start.h"

namespace steelyard {
namespace {

class PosteriorChain : public Chain {
 public:
  EvaluationCounts counts() const final { return counted_.counts(); }

  absl::Status Advance(const Execution& execution, std::vector<double>& rows) final {
    const EvaluationCounts before = counts();
    if (Step(execution, rows)) return absl::OkStatus();
    counted_.set_counts(before);
    return execution.status();
  }

  std::string Checkpoint() const final {
    v1::ChainCheckpoint checkpoint = State();
    checkpoint.set_gradient_evaluations(counts().gradients);
    checkpoint.set_value_evaluations(counts().values);
    checkpoint.set_rejected_evaluations(counts().rejected);
    return checkpoint.SerializeAsString();
  }

 protected:
  PosteriorChain(const Model& model, const v1::FitOptions& options, const EvaluationCounts& counts)
      : posterior_(model, Posterior::Form::kDensity), warmup_(options.warmup()) {
    counted_.set_counts(counts);
  }

  // False if it was cancelled.
  virtual bool Step(const Execution& execution, std::vector<double>& rows) = 0;
  virtual v1::ChainCheckpoint State() const = 0;

  const LogDensity& density() const { return counted_; }
  Prefetcher* prefetcher() { return posterior_.points_together() > 1 ? &prefetcher_ : nullptr; }

  // Appends a row, unless the iteration just done was of the warm-up.
  void Record(const Point& point, std::initializer_list<double> statistics,
              std::vector<double>& rows) const {
    if (iterations() <= warmup_) return;
    const Model& model = posterior_.model();
    const size_t size = point.position.size();
    const size_t derived = model.info().derived_size();
    rows.push_back(point.log_density);
    rows.insert(rows.end(), statistics);
    rows.resize(rows.size() + size + derived);
    const std::span<double> values = std::span(rows).last(size + derived);
    model.parameters().Constrain(point.position, values.first(size));
    if (derived > 0) model.Derive(values.first(size), values.last(derived));
  }

 private:
  Posterior posterior_;
  Prefetcher prefetcher_{posterior_};
  // Counts a prefetched point only once it is used, so that a restart changes no count.
  CountingDensity counted_{prefetcher_};
  int64_t warmup_;
};

class ChainOfNuts final : public PosteriorChain {
 public:
  ChainOfNuts(const Model& model, const v1::FitOptions& options, int index,
              const EvaluationCounts& counts, NutsState state)
      : PosteriorChain(model, options, counts),
        chain_(density(),
               {options.seed(), static_cast<uint64_t>(index), options.warmup(), options.stand_in()},
               std::move(state), prefetcher()) {}

  int64_t iterations() const override { return chain_.state().iteration; }

 private:
  bool Step(const Execution& execution, std::vector<double>& rows) override {
    const std::optional<Transition> done = chain_.Advance(execution);
    if (!done) return false;
    Record(chain_.state().point,
           {done->acceptance, done->step_size, static_cast<double>(done->depth),
            static_cast<double>(done->gradients), done->divergent ? 1.0 : 0.0, done->energy},
           rows);
    return true;
  }

  v1::ChainCheckpoint State() const override { return ToCheckpoint(chain_.state()); }

  NutsChain chain_;
};

class ChainOfWalkers final : public PosteriorChain {
 public:
  ChainOfWalkers(const Model& model, const v1::FitOptions& options, int index,
                 const EvaluationCounts& counts, EnsembleState state)
      : PosteriorChain(model, options, counts),
        options_{options.seed(), static_cast<uint64_t>(index)},
        state_(std::move(state)) {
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

  v1::ChainCheckpoint State() const override { return ToCheckpoint(state_); }

  EnsembleOptions options_;
  EnsembleState state_;
};

absl::StatusOr<NormalApproximation> FindChainsBasin(const Posterior& posterior,
                                                    const LogDensity& counted, int index,
                                                    Random& random, const Execution& execution) {
  constexpr int64_t kRowsForFewClimbs = 100'000;
  StartOptions options{.chain = static_cast<size_t>(index)};
  if (posterior.model().cost() >= kRowsForFewClimbs) options.least_climbs = 2;
  if (CountStarts(posterior.model()) == posterior.size()) options.most_climbs = 1;
  absl::Status failure;
  const auto guess = [&] {
    absl::StatusOr<Point> point = InitialPoint(posterior, true, random, execution);
    failure = point.status();
    return std::move(point).value_or(Point());
  };
  std::optional<NormalApproximation> basin = FindBasin(counted, guess, options, random, execution);
  RETURN_IF_ERROR(execution.status());
  if (!basin) return failure;
  return *std::move(basin);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Chain>> Chain::Start(const Model& model,
                                                    const v1::FitOptions& options, int index,
                                                    const Execution& execution) {
  const Posterior posterior(model, Posterior::Form::kDensity);
  const CountingDensity counted(posterior);
  Random random(options.seed(), Purpose::kStart, index);
  ASSIGN_OR_RETURN(const NormalApproximation basin,
                   FindChainsBasin(posterior, counted, index, random, execution));
  std::vector<Point> points;
  while (points.size() < RowsPerDraw(options) && !execution.stopped()) {
    points.push_back(DrawInitialPoint(counted, basin, random, execution));
  }
  RETURN_IF_ERROR(execution.status());
  if (options.sampler() == v1::FitOptions::NUTS) {
    return std::make_unique<ChainOfNuts>(model, options, index, counted.counts(),
                                         InitialNutsState(points.front(), basin.metric));
  }
  for (Point& walker : points) walker.gradient = {};
  return std::make_unique<ChainOfWalkers>(model, options, index, counted.counts(),
                                          EnsembleState{.walkers = std::move(points)});
}

absl::StatusOr<std::unique_ptr<Chain>> Chain::Resume(const Model& model,
                                                     const v1::FitOptions& options, int index,
                                                     std::string_view checkpoint) {
  v1::ChainCheckpoint stored;
  if (!stored.ParseFromArray(checkpoint.data(), checkpoint.size()) || stored.iterations() < 0) {
    return absl::DataLossError("the checkpoint is damaged");
  }
  const EvaluationCounts counts{stored.gradient_evaluations(), stored.value_evaluations(),
                                stored.rejected_evaluations()};
  const size_t size = model.parameters().size();
  if (options.sampler() == v1::FitOptions::NUTS) {
    ASSIGN_OR_RETURN(NutsState state, ReadNutsState(stored, size));
    return std::make_unique<ChainOfNuts>(model, options, index, counts, std::move(state));
  }
  ASSIGN_OR_RETURN(EnsembleState state, ReadEnsembleState(stored, size, options.walkers()));
  return std::make_unique<ChainOfWalkers>(model, options, index, counts, std::move(state));
}

}  // namespace steelyard
