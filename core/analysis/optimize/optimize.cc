#include "core/analysis/optimize/optimize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/analysis/checks/model_checks.h"
#include "core/analysis/optimize/laplace.h"
#include "core/analysis/posterior.h"
#include "core/analysis/results.h"
#include "core/analysis/search/initial_point.h"
#include "core/analysis/search/search.h"

namespace steelyard {
namespace {

constexpr int kMostStarts = 10'000;
// With more parameters, the covariance would not fit in a message that stock clients accept.
constexpr size_t kMostWithCovariance = 500;

// A rough peak this close to the highest may prove higher once it is polished.
constexpr double kRivalHeight = 2;
constexpr size_t kMostPolished = 4;
constexpr double kEqualHeights = 1e-6;
// A point that is no smooth peak must be higher than one by this, which is 1 sd, to be preferred.
constexpr double kRoughLead = 0.5;

// Of peaks that are equally high, as when labels can swap, the one that `start` leads to wins.
Laplace PolishHighest(const Posterior& posterior, const LogDensity& density,
                      std::span<const FoundPeak> found, uint64_t seed, const Execution& execution) {
  const double top = found.front().score;
  std::vector<Peak> peaks;
  Random random(seed, Purpose::kStart);
  if (CountStarts(posterior.model()) > 0) {
    if (const auto start = InitialPoint(posterior, true, random, execution); start.ok()) {
      peaks.push_back(Maximize(density, *start, InitialScales(posterior, start->position),
                               {.dense = posterior.size() <= kMaxDenseMetric}, execution));
      if (peaks[0].converged && peaks[0].point.log_density < top - kRivalHeight) peaks.clear();
    }
  }
  const bool started = !peaks.empty();
  for (const FoundPeak& peak : found.first(std::min(kMostPolished, found.size()))) {
    const bool known = started && peaks[0].converged &&
                       peaks[0].curvature.metric.SquaredDistance(peak.top.point.position,
                                                                 peaks[0].point.position) < 1;
    if (!known && peak.score >= top - kRivalHeight) peaks.push_back(peak.top);
  }
  Laplace best;
  for (const Peak& peak : peaks) {
    Laplace next = ApproximateAt(posterior, density, peak,
                                 posterior.model().has_bank() ? kCheckDraws : kAuditDraws,
                                 Random(seed, Purpose::kSampling), execution);
    const double margin = next.converged == best.converged ? kEqualHeights
                          : next.converged                 ? -kRoughLead
                                                           : kRoughLead;
    if (best.point.empty() || next.height > best.height + margin) best = std::move(next);
  }
  return best;
}

// The same for a large model. Its rough peaks are far from converged, and most lie on one ridge, so
// they tell little until they are polished.
Laplace PolishLarge(const Posterior& posterior, const LogDensity& density,
                    std::span<const FoundPeak> found, const Execution& execution) {
  // Two polishes of one peak agree far better than this, in height and in any sd.
  constexpr double kSamePeak = 1e-2;
  std::vector<Laplace> polished;
  for (const FoundPeak& peak : found.first(std::min(kMostPolished, found.size())))
    polished.push_back(ApproximateLargeAt(posterior, density, peak.top, execution));
  std::ranges::stable_sort(polished, std::greater(), [](const Laplace& laplace) {
    return laplace.height - (laplace.converged ? 0 : kRoughLead);
  });
  Laplace& best = polished.front();
  const auto is_rival = [&](const Laplace& other) {
    bool apart = other.height < best.height - kSamePeak;
    for (size_t i = 0; i < best.point.size(); ++i)
      apart = apart || std::abs(other.point[i] - best.point[i]) > kSamePeak * best.sds[i];
    return apart && other.converged && other.height > best.height - 2 * kRivalHeight;
  };
  if (best.converged && std::ranges::any_of(polished, is_rival)) {
    best.cautions.emplace_back(
        "There is another peak of about this height, which the errors do not show. Sample with "
        "`fit`.");
  }
  return std::move(best);
}

// In the user's parameters. Where the objective is flat, a parameter's range limits its width.
double LogMassOf(const Posterior& posterior, const FoundPeak& peak) {
  const Parameters& parameters = posterior.model().parameters();
  const std::vector<double> slopes = posterior.Slopes(peak.top.point.position);
  double log_mass = peak.top.point.log_density;
  for (size_t i = 0; i < slopes.size(); ++i) {
    const double width = peak.top.curvature.metric.at(i, i);
    // A bounded coordinate changes its parameter's distance from the bound by a factor e each unit.
    log_mass +=
        std::log(std::abs(slopes[i]) * (parameters.is_bounded(i) ? std::min(width, 2.0) : width));
  }
  return std::isfinite(log_mass) ? log_mass : std::numeric_limits<double>::lowest();
}

// Each peak's share is that of a normal with its height and curvature.
void ReportPeaks(const Posterior& posterior, std::span<const FoundPeak> found, const Laplace& best,
                 const Execution& execution, v1::Optimum& optimum) {
  constexpr double kLeastReportedShare = 1e-4;
  // Below this share, one peak's errors do not describe the posterior.
  constexpr double kLeastSoleShare = 0.95;
  constexpr size_t kMostReported = 64;
  const std::vector<double> position = posterior.Unconstrained(best.point);
  const auto distance = [&](const FoundPeak& peak) {
    return peak.normal.metric.SquaredDistance(position, peak.top.point.position);
  };
  const auto rivals = std::ranges::find_if(found, [&](const FoundPeak& peak) {
    return peak.score < found.front().score - kRivalHeight;
  });
  const FoundPeak* const own = &*std::ranges::min_element(found.begin(), rivals, {}, distance);
  std::vector<std::pair<double, const FoundPeak*>> weighed;
  for (const FoundPeak& peak : found) {
    if (peak.top.converged || &peak == own) weighed.emplace_back(LogMassOf(posterior, peak), &peak);
  }
  std::ranges::stable_sort(weighed, {}, [](const auto& entry) { return -entry.first; });
  double total = 0;
  for (const auto& entry : weighed) total += std::exp(entry.first - weighed.front().first);
  double own_share = 1;
  for (const auto& [log_mass, peak] : weighed) {
    const double share =
        weighed.size() == 1 ? 1 : std::exp(log_mass - weighed.front().first) / total;
    if (peak == own) own_share = share;
    if (peak != own &&
        (share < kLeastReportedShare || static_cast<size_t>(optimum.modes_size()) >= kMostReported))
      continue;
    *optimum.add_modes() =
        ModeAt(posterior.model(),
               peak == own ? best.point : posterior.Constrained(peak->top.point.position), share,
               execution);
  }
  if (own_share < kLeastSoleShare && best.converged) {
    optimum.add_cautions(absl::StrFormat(
        "There are other peaks, and this one holds only about %.2g%% of the probability, which its "
        "errors do not show. Sample with `fit`.",
        100 * own_share));
  }
}

void ReportEstimates(const Model& model, const Laplace& laplace, v1::Optimum& optimum) {
  const size_t size = laplace.point.size();
  for (size_t i = 0; i < size; ++i) {
    v1::Estimate& estimate = *optimum.add_parameters();
    estimate.set_name(model.info().parameters(i).name());
    estimate.set_value(laplace.point[i]);
    estimate.set_sd(laplace.sds[i]);
    estimate.set_at_bound(laplace.at_bound[i]);
  }
  if (size <= kMostWithCovariance) {
    optimum.mutable_covariance()->Add(laplace.covariance.begin(), laplace.covariance.end());
  }
}

}  // namespace

absl::StatusOr<v1::Optimum> Optimize(const Model& model, const v1::OptimizeOptions& options,
                                     const Execution& execution, LaplaceRemarks remarks) {
  const size_t size = model.parameters().size();
  if (size == 0) return BadInput("there is nothing to optimise: the model has no free parameter");
  if (options.has_starts() && (options.starts() < 1 || options.starts() > kMostStarts)) {
    return BadInput("starts must be from 1 to ", kMostStarts, ", not ", options.starts());
  }
  if (!v1::OptimizeOptions::Objective_IsValid(options.objective())) {
    return BadInput("unknown objective ", options.objective());
  }
  const Posterior::Form form = options.objective() == v1::OptimizeOptions::ML
                                   ? Posterior::Form::kLikelihood
                                   : Posterior::Form::kPosterior;
  SearchOptions how{.seed = options.seed()};
  if (options.has_starts()) how.starts = options.starts();
  ASSIGN_OR_RETURN(const SearchResult search, SearchPrior(model, form, how, execution));
  const Posterior posterior(model, form, search.chart);
  const CountingDensity counted(posterior);
  const bool large = size > kMostWithHessian;
  const Laplace laplace =
      large ? PolishLarge(posterior, counted, search.peaks, execution)
            : PolishHighest(posterior, counted, search.peaks, options.seed(), execution);

  v1::Optimum optimum;
  optimum.set_converged(laplace.converged);
  optimum.set_log_likelihood(model.LogLikelihood(laplace.point, {}, execution));
  optimum.set_log_prior(model.parameters().LogPrior(laplace.point, {}));
  optimum.set_gradient_evaluations(search.counts.gradients + counted.counts().gradients);
  *optimum.mutable_search() = search.width;
  RecordFixed(model, *optimum.mutable_fixed());
  ReportEstimates(model, laplace, optimum);
  if (remarks == LaplaceRemarks::kIncluded) {
    for (const std::string& problem : laplace.problems) optimum.add_problems(problem);
    for (const std::string& caution : laplace.cautions) optimum.add_cautions(caution);
  }
  if (large) {
    *optimum.add_modes() = ModeAt(model, laplace.point, 1, execution);
  } else {
    ReportPeaks(posterior, search.peaks, laplace, execution, optimum);
  }
  for (const std::string& caution :
       {search.caution, DescribeMissedTruths(model, laplace.point, laplace.sds)}) {
    if (!caution.empty()) optimum.add_cautions(caution);
  }
  RETURN_IF_ERROR(CheckModel(model, laplace.point, laplace.draws, execution, optimum));
  RETURN_IF_ERROR(execution.status());
  optimum.set_ok(optimum.problems().empty());
  return optimum;
}

}  // namespace steelyard
