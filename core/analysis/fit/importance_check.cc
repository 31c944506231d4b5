#include "core/analysis/fit/importance_check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/analysis/effort.h"
#include "core/base/thinning.h"
#include "core/infer/evidence/mixture_fit.h"

namespace steelyard {
namespace {

// Adapting stops at these efficiencies: in a routine check, and in a thorough one.
constexpr double kRoutineEfficiency = 0.3, kThoroughEfficiency = 0.6;
constexpr int kLeastAdaptations = 6, kMostAdaptations = 16;
// A round takes this many points for each parameter of each component, up to a count beyond which
// another round gains more.
constexpr size_t kAdaptingPoints = 10, kMostAdaptingDraws = 2500;
// A routine check with uneven weights goes on, up to this part of the chains' evaluations.
constexpr double kShareOfChains = 0.4;
// Enough for a first sample to measure a thin tail.
constexpr double kRidgeComponentWeight = 0.04;
// A thorough check's last sample measures an sd to about 1%, even with a long tail.
constexpr size_t kThoroughDraws = 40'000;
// These fix a covariance to about a tenth. A tree shares its draws among many leaves.
constexpr size_t kFittedDraws = 800, kFittedDrawsEachParameter = 40, kDrawsFactorOfATree = 4;
// Adapting a mixture of few components takes this part of the model's most effort.
constexpr double kAdaptingShare = 0.125;
// Bounds the memory of a sample, in coordinates.
constexpr size_t kMostSampledValues = 4'000'000;
// An error that was asked for may take this many times the model's most effort.
constexpr int64_t kEffortsForEvidence = 20;

std::vector<Point> SomeDraws(const Posterior& posterior, const DrawTable& draws, size_t count) {
  const ChainShape shape = draws.shape();
  std::vector<Point> points;
  for (const size_t row : SpreadEvenly(shape.size(), count, shape.walkers))
    points.push_back({posterior.Unconstrained(draws.Parameters(row))});
  return points;
}

// Whether the proposal fits the bulk of the posterior, so that its heaviest weights mean a tail.
bool FitsTheBulk(std::vector<double> weights) {
  constexpr double kLeastBulkEfficiency = 0.15;
  const auto top = weights.begin() + weights.size() * 99 / 100;
  std::ranges::nth_element(weights, top);
  weights.erase(top, weights.end());
  double sum = 0;
  for (const double weight : weights) sum += weight;
  return sum * sum > kLeastBulkEfficiency * weights.size() * SquaredNorm(weights);
}

class ImportanceChecker {
 public:
  ImportanceChecker(const Posterior& posterior, const DrawComparer& comparer,
                    const ImportanceOptions& options, const Execution& execution)
      : posterior_(posterior),
        comparer_(comparer),
        options_(options),
        execution_(execution),
        effort_(EffortFor(posterior.model())),
        most_at_once_(std::max<size_t>(kMostSampledValues / posterior.size(), 100)),
        density_(posterior),
        sampler_(density_, options.seed, options.stream, execution) {}

  ImportanceCheck Run(const Plan& plan, const DrawTable& draws, const v1::FitSummary& summary) {
    check_.proposal = plan.jumps;
    Component bulk = plan.regions[0];
    if (plan.jumps.empty()) {
      const size_t count = (kFittedDraws + kFittedDrawsEachParameter * posterior_.size()) *
                           (options_.thorough ? kDrawsFactorOfATree : 1);
      std::vector<Point> points = SomeDraws(posterior_, draws, count);
      bulk = FitComponent(points, bulk);
      const Mixture fitted = options_.thorough ? FitTree(std::move(points), bulk, execution_)
                                               : FitSlices(std::move(points), bulk);
      check_.proposal = WithMinorPeaks(fitted, plan.minor_peaks);
    }
    if (posterior_.size() <= kMostSizeForJumps && (plan.jumps.empty() || plan.regions.count() > 1))
      AddThinTails(FindThinTails(posterior_, density_, draws, summary, bulk, execution_));
    const size_t small = effort_.importance / 2;
    const bool thorough = options_.thorough || KeepsHinting(small) ||
                          (options_.wanted_error && !Meets(kRoutineEfficiency));
    if (thorough) {
      const size_t wanted =
          std::max<size_t>(kAdaptingShare * effort_.most / kMostAdaptations,
                           kAdaptingPoints * posterior_.size() * check_.proposal.count());
      Adapt(std::max(small, std::min(wanted, kMostAdaptingDraws)));
      const size_t large = std::min<size_t>(kThoroughDraws, effort_.most / 2);
      // One heavy weight may still leave only a hint, which a component there turns into a measure.
      if (SampleHints(large) && check_.comparison.disagreement == Disagreement::kHinted) {
        check_.proposal = sampler_.Improve(check_.proposal, sample_);
        SampleHints(large);
      }
    }
    check_.integral = sample_.integral;
    if (options_.wanted_error) SampleOn(*options_.wanted_error);
    check_.counts = density_.counts();
    return std::move(check_);
  }

 private:
  void AddThinTails(ThinTails thin) {
    if (thin.tails.empty()) return;
    check_.proposal = check_.proposal.With(thin.components, kRidgeComponentWeight);
    thin_tails_ = std::move(thin.tails);
  }

  void Sample(size_t count) {
    sample_ = sampler_.Sample(check_.proposal, std::min(count, most_at_once_));
  }

  // Takes a sample, and returns whether it calls for a thorough check.
  bool SampleHints(size_t count) {
    Sample(count);
    check_.comparison = comparer_.Compare(sample_, thin_tails_);
    Disagreement& found = check_.comparison.disagreement;
    if (found == Disagreement::kHinted && !FitsTheBulk(sample_.weights))
      found = Disagreement::kNone;
    return found != Disagreement::kNone;
  }

  // A hint may only be a gap in the proposal, so it is mended there, and a real tail shows again.
  // The first sample is never the last, since it chooses the proposal.
  bool KeepsHinting(size_t count) {
    constexpr int kMostSamples = 6, kHintsToFollow = 3;
    bool hinted = SampleHints(count);
    int hints = hinted ? 1 : 0;
    for (int samples = 1; samples < kMostSamples; ++samples) {
      if (hinted || !Meets(kRoutineEfficiency))
        check_.proposal = sampler_.Improve(check_.proposal, sample_);
      const bool before = std::exchange(hinted, SampleHints(count));
      hints += hinted ? 1 : 0;
      if (hints == kHintsToFollow) return true;
      if (hinted || before) continue;
      // A larger sample may still give the evidence.
      count *= 2;
      if (sample_.integral.reliable() ||
          sampler_.drawn() + count > kShareOfChains * options_.chain_evaluations)
        break;
    }
    return hinted;
  }

  bool Meets(double efficiency) const {
    return sample_.integral.reliable() && sample_.integral.efficiency() > efficiency;
  }

  void Adapt(size_t count) {
    if (sample_.points.empty()) Sample(count);
    const uint64_t limit = sampler_.drawn() + effort_.most / 2;
    for (int round = 0;
         round < kMostAdaptations && (round < kLeastAdaptations || !Meets(kThoroughEfficiency)) &&
         sampler_.drawn() < limit && !execution_.stopped();
         ++round) {
      check_.proposal = sampler_.Improve(check_.proposal, sample_);
      Sample(count);
    }
  }

  // Aims a little under the error, so that stopping does not favour samples that understate it.
  void SampleOn(double wanted_error) {
    constexpr double kMargin = 1.3;
    const double most = kEffortsForEvidence * effort_.most;
    std::vector<double> log_weights = std::move(sample_.log_weights);
    Integral& integral = check_.integral;
    while (!(integral.reliable() && integral.error < wanted_error) && log_weights.size() < most) {
      const double growth = kMargin * std::pow(integral.error / wanted_error, 2);
      const double goal = std::min(most, log_weights.size() * std::clamp(growth, 1.5, 100.0));
      while (log_weights.size() < goal) {
        Sample(std::min<size_t>(kThoroughDraws, std::ceil(goal - log_weights.size())));
        if (execution_.stopped()) return;
        log_weights.insert(log_weights.end(), sample_.log_weights.begin(),
                           sample_.log_weights.end());
      }
      integral = Integrate(log_weights);
    }
  }

  const Posterior& posterior_;
  const DrawComparer& comparer_;
  const ImportanceOptions& options_;
  const Execution& execution_;
  const Effort effort_;
  const size_t most_at_once_;
  const CountingDensity density_;
  ImportanceSampler sampler_;
  std::vector<FarTail> thin_tails_;
  ImportanceSample sample_;
  ImportanceCheck check_;
};

}  // namespace

ImportanceCheck CheckByImportance(const Posterior& posterior, const Plan& plan,
                                  const DrawTable& draws, const v1::FitSummary& summary,
                                  const DrawComparer& comparer, const ImportanceOptions& options,
                                  const Execution& execution) {
  return ImportanceChecker(posterior, comparer, options, execution).Run(plan, draws, summary);
}

}  // namespace steelyard
