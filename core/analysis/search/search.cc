#include "core/analysis/search/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/analysis/effort.h"
#include "core/analysis/search/candidates.h"
#include "core/analysis/search/initial_point.h"

namespace steelyard {
namespace {

constexpr int kFirstStarts = 4;
// Maximisations run this many at a time, and each knows the peaks of earlier batches only.
constexpr size_t kSearchBatch = 2;
constexpr int64_t kRoundGrowth = 3;
// A gradient costs about this many evaluations without one.
constexpr int64_t kValuesPerGradient = 2;
// The least that a maximisation costs, for the number of candidates to prepare.
constexpr int64_t kLeastMaximization = 30;

// How a round's effort is spent. What is left goes to maximisations from the scans.
constexpr double kDrawShare = 0.5, kDrawMaximizationShare = 0.15, kScanShare = 0.2;

// A peak this far below the best in score is not worth the cost of measuring its probability.
constexpr double kHopelessScore = 25;
// A peak within this of the best would change the answer.
constexpr double kWeightyScore = 5;
// With this many peaks the posterior is rugged, and any new one that is not hopeless calls for a
// larger round.
constexpr int kRuggedPeaks = 20;
// Rival peaks alone earn the search this part of its limit.
constexpr double kShareForRivals = 0.125;

// No draw from a prior of so many dimensions comes near the posterior, so more would be no better.
constexpr double kDrawsOfALargePrior = 32;

class Searcher {
 public:
  Searcher(const Model& model, Posterior::Form form, const Chart& chart, uint64_t seed,
           const Execution& execution)
      : posterior_(model, form, chart),
        seed_(seed),
        execution_(execution),
        finder_(posterior_, density_, seed, execution) {}

  const Posterior& posterior() const { return posterior_; }
  const std::vector<FoundPeak>& peaks() const { return list_.peaks(); }

  // Even starts begin from the `start` values, and odd ones from the prior.
  absl::Status MaximizeFromStarts(int count) {
    const bool all_given = CountStarts(posterior_.model()) == posterior_.size();
    std::vector<Candidate> starts;
    for (int number = 0; number < count; ++number) {
      Random random(seed_, Purpose::kStart, number);
      absl::StatusOr<Point> point = InitialPoint(posterior_, number % 2 == 0, random, execution_);
      if (number == 0) RETURN_IF_ERROR(point.status());
      if (!point.ok()) continue;
      Metric scales = InitialScales(posterior_, point->position);
      if (all_given && number > 0 && number % 2 == 0) {
        *point = {scales.Draw(point->position, random, 0.5)};
      }
      starts.push_back({*std::move(point), std::move(scales)});
    }
    MaximizeFrom(starts, kInfinity);
    return execution_.status();
  }

  // Returns whether it ended while peaks that matter were still turning up.
  bool RunRounds() {
    const Effort effort = EffortFor(posterior_.model());
    // Flat priors without bounds give a search little to go on.
    bool any_proper = false;
    for (size_t i = 0; i < posterior_.size(); ++i)
      any_proper |= posterior_.model().parameters().has_proper_prior(i);
    const int64_t most = std::max(any_proper ? effort.most : effort.most / 16, 4 * effort.search);
    for (int64_t size = effort.search; !execution_.stopped();) {
      const double best = peaks().front().score;
      best_new_score_ = -kInfinity;
      const bool unfinished = RunRound(size);
      const bool improved = peaks().front().score > best + kWeightyScore;
      const bool weighty = best_new_score_ > peaks().front().score - kWeightyScore;
      const bool rugged = unfinished || (best_new_score_ > peaks().front().score - kHopelessScore &&
                                         list_.count() >= kRuggedPeaks);
      const bool quiet = !rugged && !improved && !weighty;
      const auto for_rivals = static_cast<int64_t>(kShareForRivals * most);
      if (quiet && (!HasRivals() || Spent() > for_rivals)) return false;
      // A peak that matters earns the search more than its usual limit.
      const int64_t limit = weighty || improved ? 2 * most : most;
      if (Spent() >= limit * 3 / 4) return weighty;
      // Mending a poor maximisation takes another round, but no larger one.
      if (rugged || !improved) size *= kRoundGrowth;
      size = std::min(size, quiet ? for_rivals : limit - Spent());
    }
    return false;
  }

  // Maximises in batches, until that has cost `allowance`.
  void MaximizeFrom(std::span<Candidate> candidates, double allowance) {
    const double limit = Spent() + allowance;
    for (size_t first = 0; first < candidates.size() && (first == 0 || Spent() < limit);
         first += kSearchBatch) {
      std::vector<std::vector<FoundPeak>> found(std::min(kSearchBatch, candidates.size() - first));
      execution_.For(found.size(),
                     [&](size_t k) { found[k] = MaximizeOne(candidates[first + k]); });
      if (execution_.stopped()) return;
      maximizations_ += found.size();
      for (FoundPeak& peak : std::views::join(found)) {
        const bool converged = peak.top.converged;
        const double score = peak.score;
        if (!list_.Add(std::move(peak), density_, execution_) || !converged) continue;

        best_new_score_ = std::max(best_new_score_, score);
      }
    }
  }

  // Returns whether a scan ran out of evaluations.
  bool RunRound(int64_t size) {
    const size_t most = kSearchBatch + size / kLeastMaximization / 4;
    const double draws = std::min(
        kDrawShare * size, posterior_.size() > kMaxDenseMetric ? kDrawsOfALargePrior : kInfinity);
    std::vector<Candidate> drawn = finder_.FromDraws(list_, draws, most);
    MaximizeFrom(drawn, kDrawMaximizationShare * size);

    // Up to this many peaks share the scans, since each sees the other coordinates differently.
    constexpr size_t kMostScanned = 8;
    const std::vector<FoundPeak> bases(peaks().begin(),
                                       peaks().begin() + std::min(kMostScanned, peaks().size()));
    // The scans also get the effort that a large prior's draws left.
    const double scans = (kScanShare + kDrawShare) * size - draws;
    const double rest = (1 - kDrawMaximizationShare) * size - draws;
    const double limit = Spent() + rest;
    bool unfinished = false;
    for (const FoundPeak& base : bases) {
      CandidateFinder::Scanned scanned = finder_.FromLines(base, scans, most);
      unfinished = unfinished || scanned.unfinished;
      MaximizeFrom(scanned.candidates, (rest - scans) / std::min<size_t>(2, bases.size()));
      if (Spent() >= limit || execution_.stopped()) break;
    }
    return unfinished;
  }

  // The other search may have another form or chart.
  void MaximizeFromPeaksOf(const Searcher& other) {
    // A periodic coordinate's scale means little once its chart has turned.
    constexpr double kMostPeriodicScale = 0.1;
    std::vector<Candidate> starts;
    for (const FoundPeak& peak : other.peaks()) {
      if (peak.score < other.peaks().front().score - kHopelessScore) break;
      std::vector<double> scales(posterior_.size());
      for (size_t i = 0; i < scales.size(); ++i) {
        const bool periodic = posterior_.model().parameters().is_periodic(i);
        scales[i] =
            std::min(peak.normal.metric.at(i, i), periodic ? kMostPeriodicScale : kInfinity);
      }
      const std::vector<double> point = other.posterior_.Constrained(peak.normal.centre.position);
      starts.push_back({{posterior_.Unconstrained(point)}, {point.size(), std::move(scales)}});
    }
    MaximizeFrom(starts, kInfinity);
  }

  // Adds this search's work to the result, and gives it these peaks.
  void Report(SearchResult& result) const {
    const EvaluationCounts counts = density_.counts();
    result.counts.gradients += counts.gradients;
    result.counts.values += counts.values;
    v1::Search& width = result.width;
    width.set_prior_draws(width.prior_draws() + finder_.draws());
    width.set_optimizations(width.optimizations() + maximizations_);
    width.set_peaks(list_.count() + std::max<int>(0, width.peaks() - result.peaks.size()));
    width.set_evaluations(result.counts.gradients + result.counts.values);
    result.peaks = peaks();
  }

 private:
  int64_t Spent() const {
    return density_.counts().values + kValuesPerGradient * density_.counts().gradients;
  }

  // Where there are two modes there may well be a third, with a small basin.
  bool HasRivals() const {
    return peaks().size() > 1 && peaks()[1].top.converged &&
           peaks()[1].score > peaks()[0].score - kWeightyScore;
  }

  // Approximations that share their draws differ by no chance.
  Random SharedDraws() const { return {seed_, Purpose::kStart, 0, 1}; }

  static FoundPeak PeakOf(const NormalApproximation& fitted) {
    return {.top = {fitted.centre, {fitted.metric}}, .normal = fitted, .score = fitted.elbo};
  }

  // Nothing if it leads to a known peak.
  std::vector<FoundPeak> MaximizeOne(Candidate& start) const {
    if (start.point.gradient.empty()) start.point.Evaluate(density_, execution_);
    if (!start.point.possible() || list_.Explains(start.point)) return {};
    const bool dense = posterior_.size() <= kMaxDenseMetric;
    if (!dense && posterior_.form() == Posterior::Form::kDensity) {
      // So large a model is a hierarchy, whose peaks lie far from its probability. Without their
      // whole curvature, places along one ridge would pass for many of them.
      return {PeakOf(FitMeanField(density_, start.point, SharedDraws(), execution_))};
    }
    const MaximizeOptions options{.dense = dense,
                                  .abandon = [&](const Point& p) { return list_.Explains(p); }};
    FoundPeak peak{.top = Maximize(density_, start.point, start.scales, options, execution_)};
    if (peak.top.abandoned) return {};
    peak.normal = {peak.top.point, peak.top.curvature.metric, peak.Laplace()};
    peak.score = peak.top.point.log_density;
    if (posterior_.form() != Posterior::Form::kDensity) return {peak};
    peak.score = peak.Laplace();
    const bool hopeless = maximizations_ >= kFirstStarts && !peaks().empty() &&
                          peak.score < peaks().front().score - kHopelessScore;
    return hopeless ? std::vector{peak} : MeasureProbability(start.point, peak);
  }

  // The highest point of a hierarchical model is the neck of its funnel, so where the density is
  // not about normal at the top, an approximation is fitted afresh from the start.
  std::vector<FoundPeak> MeasureProbability(const Point& start, FoundPeak peak) const {
    // How far the ELBO of a nearly normal peak may fall short: in all, and for each parameter.
    constexpr double kShortfall = 1, kShortfallEach = 0.1;
    const Random shared = SharedDraws();
    peak.normal = FitWidth(density_, peak.top.point, peak.top.curvature.metric, shared, execution_);
    peak.score = peak.normal.elbo;
    peak.smooth = peak.top.converged &&
                  peak.score > peak.Laplace() - kShortfall - kShortfallEach * posterior_.size();
    if (peak.smooth) return {peak};
    const NormalApproximation fitted = FitMeanField(density_, start, shared, execution_);
    if (!(fitted.elbo > peak.score)) return {peak};
    // It may have slid into another mode, which must not take this one's place.
    if (peak.top.converged && HasValley(fitted.centre, peak.top.point, density_, execution_)) {
      return {peak, PeakOf(fitted)};
    }
    return {{.top = peak.top, .normal = fitted, .score = fitted.elbo}};
  }

  const Posterior posterior_;
  const CountingDensity density_{posterior_};
  const uint64_t seed_;
  const Execution& execution_;
  CandidateFinder finder_;
  PeakList list_;
  int maximizations_ = 0;
  // Of the round under way.

  double best_new_score_ = -kInfinity;
};

bool HasBoundedPrior(const Parameters& parameters) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters.is_bounded(i) && parameters.has_proper_prior(i)) return true;
  }
  return false;
}

// Turns each periodic range so that its ends fall in the widest gap between the peaks that matter.
std::vector<double> TurnsAwayFromPeaks(const Posterior& posterior,
                                       std::span<const FoundPeak> peaks) {
  const Parameters& parameters = posterior.model().parameters();
  std::vector<std::vector<double>> points;
  for (const FoundPeak& peak : peaks) {
    if (peak.score < peaks.front().score - kWeightyScore) break;
    points.push_back(posterior.Constrained(peak.normal.centre.position));
  }
  std::vector<double> turns;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters.is_periodic(i)) continue;
    std::ranges::sort(points, {}, [&](const std::vector<double>& point) { return point[i]; });
    double widest = -1;
    double before = points.back()[i] - (parameters.max(i) - parameters.min(i));
    turns.resize(parameters.size());
    for (const std::vector<double>& point : points) {
      if (point[i] - before > widest) {
        widest = point[i] - before;
        turns[i] = std::midpoint(before, point[i]) - parameters.min(i);
      }
      before = point[i];
    }
  }
  return turns;
}

}  // namespace

absl::StatusOr<SearchResult> SearchPrior(const Model& model, Posterior::Form form,
                                         const SearchOptions& options, const Execution& execution) {
  SearchResult result{.chart = {.from_zero = true}};
  Searcher searcher(model, form, result.chart, options.seed, execution);
  RETURN_IF_ERROR(searcher.MaximizeFromStarts(options.starts.value_or(kFirstStarts)));
  bool cut_short = false;
  if (!options.starts && form != Posterior::Form::kDensity && HasBoundedPrior(model.parameters())) {
    // Without the Jacobian, the best peak so far may lie on a bound that switches a signal off,
    // such as an amplitude of 0, and scans through it are blind. So the density is searched
    // instead.
    Searcher scout(model, Posterior::Form::kDensity, result.chart, options.seed, execution);
    RETURN_IF_ERROR(scout.MaximizeFromStarts(kFirstStarts));
    cut_short = scout.RunRounds();
    scout.Report(result);
    searcher.MaximizeFromPeaksOf(scout);
    // The likelihood may also peak where the prior is low.
    if (form == Posterior::Form::kLikelihood) searcher.RunRound(EffortFor(model).search);
  } else if (!options.starts) {
    cut_short = searcher.RunRounds();
  }
  if (cut_short) {
    result.caution =
        "The search of the prior was still finding peaks that matter when it reached its limit, so "
        "there may be more. Narrow the priors, or fit parts of their range apart and compare the "
        "evidence.";
  }
  RETURN_IF_ERROR(execution.status());
  searcher.Report(result);

  result.chart.turns = TurnsAwayFromPeaks(searcher.posterior(), result.peaks);
  if (result.chart.turns.empty()) return result;
  // A peak that the old ends cut in two becomes one again.
  Searcher turned(model, form, result.chart, options.seed, execution);
  turned.MaximizeFromPeaksOf(searcher);
  RETURN_IF_ERROR(execution.status());
  if (turned.peaks().empty()) {
    result.chart.turns.clear();
  } else {
    turned.Report(result);
  }
  return result;
}

}  // namespace steelyard
