#include "core/analysis/fit/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/analysis/effort.h"
#include "core/analysis/fit/checkpoint.h"
#include "core/analysis/search/search.h"
#include "core/infer/evidence/importance.h"
#include "core/infer/nuts/nuts_chain.h"

namespace steelyard {
namespace {

// A mode with a smaller share would get a handful of draws, which would only make every sd erratic.
constexpr double kLeastSampledShare = 1.5e-3;
// A peak that is not about normal is often just the far end of a tail, so it must seem to hold this
// much to get a pilot. The review's importance sample measures those that get none.
constexpr double kLeastRoughShare = 0.02;
constexpr size_t kMostMinorPeaks = 16;
// Of a large model: the peaks that chains start from beside the best, and how far below it they may
// score. That is the least sampled share, and the error of a score.
constexpr size_t kMostRivals = 7;
constexpr double kRivalScore = 15;
// Together, of a proposal.
constexpr double kMinorPeaksWeight = 0.04;
// Peaks beyond those that can be sampled may hold this much together.
constexpr double kMostUnsampledShare = 0.01;

constexpr int kPilotWarmup = 120, kPilotDraws = 150;
// About what a pilot costs, in evaluations, which limits their number.
constexpr int64_t kPilotCost = 3000;
constexpr int64_t kLeastPilots = 6, kMostPilots = 256;
// Pilots are numbered after any chain.
constexpr uint64_t kFirstPilot = uint64_t{1} << 32;

// Judged by the most generous estimate of its probability, beside the heaviest peak's.
bool DeservesPilot(const FoundPeak& peak, const FoundPeak& heaviest) {
  if (peak.smooth && heaviest.smooth)
    return peak.Laplace() - heaviest.Laplace() > std::log(kLeastSampledShare);
  const double most = peak.top.converged ? std::max(peak.score, peak.Laplace()) : peak.score;
  return most - heaviest.score > std::log(peak.smooth ? kLeastSampledShare : kLeastRoughShare);
}

Component ComponentOf(const FoundPeak& peak, double weight) {
  return {weight, peak.normal.centre.position, peak.normal.metric};
}

// A density, where one component of a mixture is the nearest.
class Confined : public LogDensity {
 public:
  Confined(const LogDensity& density, const Mixture& regions, size_t index)
      : density_(density), regions_(regions), index_(index) {}

  size_t size() const override { return density_.size(); }
  bool Excludes(std::span<const double> position) const override {
    return regions_.Nearest(position) != index_ || density_.Excludes(position);
  }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override {
    if (regions_.Nearest(position) == index_)
      return density_.Evaluate(position, gradient, execution);
    std::ranges::fill(gradient, 0);
    return -kInfinity;
  }

 private:
  const LogDensity& density_;
  const Mixture& regions_;
  size_t index_;
};

struct Pilot {
  const FoundPeak* peak = nullptr;
  Component region = {};
  ModalNuts::Tuning tuning = {};
};

// Whether a pilot's draws centre within those of another.
bool CentresWithin(const Component& region, const Component& other) {
  return other.metric.SquaredDistance(region.centre, other.centre) < 4 + region.centre.size() / 2.0;
}

class Planner {
 public:
  Planner(const Model& model, const SearchResult& search, uint64_t seed, const Execution& execution)
      : search_(search),
        posterior_(model, Posterior::Form::kDensity, search.chart),
        effort_(EffortFor(model)),
        seed_(seed),
        execution_(execution) {}

  v1::FitPlan Run() {
    if (posterior_.size() > kMaxDenseMetric) return PlanWithoutPilots();
    const double best = search_.peaks.front().score;
    const size_t most_pilots = std::clamp(effort_.most / kPilotCost, kLeastPilots, kMostPilots);
    double sampled = 0, unsampled = 0;
    for (const FoundPeak& peak : search_.peaks) {
      const double weight = std::isfinite(best) ? std::exp(peak.score - best) : 1;
      const bool matters = pilots_.empty() || DeservesPilot(peak, search_.peaks.front());
      if (matters && pilots_.size() < most_pilots) {
        pilots_.push_back({&peak, ComponentOf(peak, std::max(weight, kLeastSampledShare))});
        sampled += weight;
        continue;
      }
      unsampled += matters ? weight : 0;
      if (minor_peaks_.size() < kMostMinorPeaks) minor_peaks_.push_back(ComponentOf(peak, 1));
    }
    if (pilots_.size() > 1) RunPilots();
    if (pilots_.size() > 1 && !execution_.stopped()) MeasureShares();

    v1::FitPlan plan = Stored();
    if (unsampled > kMostUnsampledShare * sampled) {
      plan.add_problems(
          Cat("The posterior has more modes than can be sampled: those beyond the heaviest ",
              most_pilots, " hold about ", std::lround(100 * unsampled / (sampled + unsampled)),
              "% of the probability. Narrow the priors, or remove a symmetry with "
              "`require`."));
    }
    return plan;
  }

 private:
  // In so many dimensions no jump would be accepted, and pilots are too short to tell whether two
  // peaks are one. So the chains themselves start from the rivals, and must come to agree.
  v1::FitPlan PlanWithoutPilots() {
    const FoundPeak& best = search_.peaks.front();
    pilots_.push_back({&best, ComponentOf(best, 1)});
    for (const FoundPeak& peak : std::span(search_.peaks).subspan(1)) {
      if (minor_peaks_.size() < kMostRivals && peak.score > best.score - kRivalScore)
        minor_peaks_.push_back(ComponentOf(peak, 1));
    }
    return Stored();
  }

  // The pilot of a smooth peak keeps to its own side of the others. Any other peak may be only
  // where a maximisation stalled, so its pilot roams, and is dropped if it samples what another
  // did.
  void RunPilots() {
    std::ranges::stable_partition(pilots_, [](const Pilot& pilot) { return pilot.peak->smooth; });
    std::vector<Component> smooth;
    for (const Pilot& pilot : pilots_) {
      if (pilot.peak->smooth) smooth.push_back(pilot.region);
    }
    const Mixture sides(std::move(smooth));
    execution_.For(pilots_.size(), [&](size_t k) {
      const bool confined = k < sides.count() && sides.Nearest(pilots_[k].region.centre) == k;
      confined ? RunPilot(Confined(density_, sides, k), k) : RunPilot(density_, k);
    });
    std::vector<Pilot> distinct;
    for (Pilot& pilot : pilots_) {
      const auto same = [&](const Pilot& other) {
        return CentresWithin(pilot.region, other.region);
      };
      if (!pilot.peak->smooth) minor_peaks_.push_back(ComponentOf(*pilot.peak, 1));
      if (pilot.peak->smooth || std::ranges::none_of(distinct, same))
        distinct.push_back(std::move(pilot));
    }
    pilots_ = std::move(distinct);
  }

  void RunPilot(const LogDensity& density, size_t index) {
    Pilot& pilot = pilots_[index];
    NutsChain chain(density, {.seed = seed_, .chain = kFirstPilot + index, .warmup = kPilotWarmup},
                    InitialNutsState(pilot.peak->normal.centre, pilot.peak->normal.metric));
    std::vector<Point> draws;
    for (int iteration = 0; iteration < kPilotWarmup + kPilotDraws; ++iteration) {
      if (!chain.Advance(execution_)) return;
      if (iteration >= kPilotWarmup) draws.push_back(chain.state().point);
    }
    pilot.tuning = {chain.state().metric, chain.state().step_size.value};
    pilot.region.metric = pilot.tuning.metric;
    const std::vector<double> even(draws.size(), 1.0);
    UpdateMoments(draws, even, pilot.region.centre, pilot.region.metric);
  }

  Mixture Regions() const {
    std::vector<Component> regions;
    regions.reserve(pilots_.size());
    for (const Pilot& pilot : pilots_) regions.push_back(pilot.region);
    return Mixture(std::move(regions));
  }

  // Also fits the proposal of the jumps.
  void MeasureShares() {
    constexpr int kMostRounds = 8;
    constexpr double kGoodEfficiency = 0.4;
    constexpr size_t kDrawsForEachMode = 200;
    const size_t count = std::max<size_t>(effort_.importance, kDrawsForEachMode * pilots_.size());
    ImportanceSampler sampler(density_, seed_, 0, execution_);
    const Mixture regions = Regions();
    jumps_ = WithMinorPeaks(Flattened(regions), minor_peaks_);
    ImportanceSample sample = sampler.Sample(jumps_, count);
    for (int round = 0; round < kMostRounds && sample.integral.efficiency() < kGoodEfficiency &&
                        sampler.drawn() < static_cast<size_t>(effort_.most) / 2;
         ++round) {
      jumps_ = sampler.Improve(jumps_, sample);
      sample = sampler.Sample(jumps_, count);
    }
    if (!sample.integral.reliable()) return;

    std::vector<double> shares(pilots_.size());
    for (size_t n = 0; n < count; ++n) {
      if (sample.weights[n] > 0)
        shares[regions.Nearest(sample.points[n].position)] += sample.weights[n];
    }
    std::vector<Pilot> kept;
    for (size_t k = 0; k < pilots_.size(); ++k) {
      pilots_[k].region.weight = std::max(shares[k], kLeastSampledShare);
      if (shares[k] >= kLeastSampledShare / 2) {
        kept.push_back(std::move(pilots_[k]));
      } else {
        minor_peaks_.push_back(std::move(pilots_[k].region));
      }
    }
    pilots_ = std::move(kept);
  }

  v1::FitPlan Stored() {
    std::ranges::stable_sort(pilots_, {}, [](const Pilot& pilot) { return -pilot.region.weight; });
    v1::FitPlan plan;
    plan.mutable_turns()->Add(search_.chart.turns.begin(), search_.chart.turns.end());
    for (const Pilot& pilot : pilots_) {
      v1::FitPlan::Mode& mode = *plan.add_modes();
      const std::vector<double>& peak = pilot.peak->normal.centre.position;
      mode.mutable_peak()->Add(peak.begin(), peak.end());
      *mode.mutable_region() = ToStored(pilot.region);
      if (pilots_.size() == 1) break;
      mode.mutable_metric()->Add(pilot.tuning.metric.factor().begin(),
                                 pilot.tuning.metric.factor().end());
      mode.set_step_size(pilot.tuning.step_size);
    }
    for (const Component& peak : minor_peaks_) *plan.add_minor_peaks() = ToStored(peak);
    if (pilots_.size() > 1) SetJumps(jumps_, plan);
    *plan.mutable_search() = search_.width;
    if (!search_.caution.empty()) plan.add_cautions(search_.caution);
    plan.set_gradient_evaluations(search_.counts.gradients + density_.counts().gradients);
    plan.set_value_evaluations(search_.counts.values + density_.counts().values);
    return plan;
  }

  const SearchResult& search_;
  const Posterior posterior_;
  const CountingDensity density_{posterior_};
  const Effort effort_;
  const uint64_t seed_;
  const Execution& execution_;
  std::vector<Pilot> pilots_;
  std::vector<Component> minor_peaks_;
  Mixture jumps_;
};

}  // namespace

absl::StatusOr<v1::FitPlan> PlanFit(const Model& model, uint64_t seed, const Execution& execution) {
  ASSIGN_OR_RETURN(const SearchResult search,
                   SearchPrior(model, Posterior::Form::kDensity, {.seed = seed}, execution));
  v1::FitPlan plan = Planner(model, search, seed, execution).Run();
  RETURN_IF_ERROR(execution.status());
  return plan;
}

Mixture WithMinorPeaks(const Mixture& proposal, std::span<const Component> minor_peaks) {
  return proposal.With(minor_peaks, kMinorPeaksWeight / std::max<size_t>(minor_peaks.size(), 1));
}

}  // namespace steelyard
