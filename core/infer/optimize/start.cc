#include "core/infer/optimize/start.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "core/infer/optimize/maximize.h"

namespace steelyard {
namespace {

// Modes that hold less than about 1% of the heaviest one's probability get no chain.
constexpr double kComparableLogMass = 5;

// The peak's own basin if the density is about normal there, and otherwise the best that a more
// careful climb can find.
NormalApproximation BasinOf(const LogDensity& density, const Point& start, const Peak& peak,
                            const Random& random, const Execution& execution) {
  const Metric& metric = peak.curvature.metric;
  NormalApproximation at_peak = FitWidth(density, peak.point, metric, random, execution);
  const double laplace = peak.point.log_density + metric.LogDeterminant();
  if (peak.converged && at_peak.elbo > laplace - 1 - 0.1 * metric.size()) return at_peak;
  NormalApproximation fitted = FitMeanField(density, start, random, execution);
  return fitted.elbo > at_peak.elbo ? fitted : at_peak;
}

// Whether a point lies on the slope of a basin's own peak, as high as the basin predicts.
bool Within(const NormalApproximation& basin, const Point& point) {
  const double squared = SquaredNorm(basin.metric.Whiten(point.position, basin.centre.position));
  const double drop = basin.centre.log_density - point.log_density;
  return squared < 25 + 2.0 * basin.metric.size() && std::abs(drop - squared / 2) < 1 + squared / 8;
}

// Every chain that has found the same basins puts them in the same order.
NormalApproximation Choose(std::vector<NormalApproximation> basins, size_t chain) {
  const double heaviest = std::ranges::max(basins, {}, &NormalApproximation::elbo).elbo;
  std::erase_if(
      basins, [&](const NormalApproximation& b) { return b.elbo < heaviest - kComparableLogMass; });
  if (basins.size() == 1) return basins.front();
  // Along the coordinate that tells the first two apart best, so that noise cannot swap them.
  const auto gap = [&](size_t i) {
    return std::abs(basins[0].centre.position[i] - basins[1].centre.position[i]) /
           std::sqrt(basins[0].metric.Covariance(i, i) + basins[1].metric.Covariance(i, i));
  };
  size_t axis = 0;
  for (size_t i = 1; i < basins[0].metric.size(); ++i) {
    if (gap(i) > 1.5 * gap(axis)) axis = i;
  }
  std::ranges::stable_sort(basins, {},
                           [&](const NormalApproximation& b) { return b.centre.position[axis]; });
  const size_t first =
      std::ranges::find_if(basins,
                           [&](const NormalApproximation& b) { return b.elbo >= heaviest - 1; }) -
      basins.begin();
  return basins[(first + chain) % basins.size()];
}

}  // namespace

std::optional<NormalApproximation> FindBasin(const LogDensity& density, Guesser guess,
                                             const StartOptions& options, Random& random,
                                             const Execution& execution) {
  const Random weighing(random.Bits(), Purpose::kStart);
  std::vector<NormalApproximation> basins;
  // The peaks that climbs converged on, each with the log-mass of the basin that it gave.
  std::vector<NormalApproximation> peaks;
  // The log-mass that each climb ended at.
  std::vector<double> reached;
  const auto known = [&](const Point& point) {
    return std::ranges::find_if(
        peaks, [&](const NormalApproximation& basin) { return Within(basin, point); });
  };
  const MaximizeOptions climb{.dense = density.size() <= kMaxDenseMetric,
                              .abandon = [&](const Point& p) { return known(p) != peaks.end(); }};

  for (int climbs = 1; climbs <= options.most_climbs && !execution.stopped(); ++climbs) {
    const Point start = guess();
    if (!start.possible()) break;
    const Peak peak = Maximize(density, start, Metric::Identity(density.size()), climb, execution);
    if (peak.abandoned) {
      reached.push_back(known(peak.point)->elbo);
    } else {
      basins.push_back(BasinOf(density, start, peak, weighing, execution));
      reached.push_back(basins.back().elbo);
      if (peak.converged) peaks.push_back({peak.point, peak.curvature.metric, reached.back()});
    }
    std::ranges::sort(reached, std::greater());
    if (climbs >= options.least_climbs && climbs > 1 && reached[1] > reached[0] - 2) break;
  }
  if (basins.empty() || execution.stopped()) return std::nullopt;
  return Choose(std::move(basins), options.chain);
}

}  // namespace steelyard
