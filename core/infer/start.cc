#include "core/infer/start.h"

#include <algorithm>
#include <cmath>

#include "core/infer/climb.h"

namespace steelyard {
namespace {

// Modes that hold less than about 1% of the heaviest one's probability get no chain.
constexpr double kComparableLogMass = 5;

double SquaredDistance(const Basin& basin, const Point& point) {
  return SquaredNorm(basin.metric.Whiten(point.position, basin.centre.position));
}

// The ELBO, from pairs of opposite draws. It is exact for a normal density.
double LogMass(const LogDensity& density, const Point& centre, const Metric& metric, Random random,
               const Execution& execution) {
  constexpr int kPairs = 3;
  std::vector<double> z(metric.size());
  double sum = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    for (double& value : z) value = random.Normal();
    for (const double sign : {1.0, -1.0}) {
      std::vector<double> position = centre.position;
      metric.Move(sign, z, position);
      sum += density.Evaluate(position, {}, execution) + SquaredNorm(z) / 2;
    }
  }
  return sum / (2 * kPairs) + metric.LogDeterminant();
}

// Narrows the metric for as long as that fits the density better.
Basin Weigh(const LogDensity& density, const Point& centre, Metric metric, const Random& random,
            const Execution& execution) {
  Basin best{.centre = centre, .metric = metric};
  for (int halvings = 0; halvings < 30; ++halvings, metric = metric.Scaled(0.5)) {
    const double log_mass = LogMass(density, centre, metric, random, execution);
    if (log_mass < best.log_mass) break;
    best.metric = metric;
    best.log_mass = log_mass;
    if (log_mass > centre.log_density + metric.LogDeterminant() - 1) break;
  }
  return best;
}

// The peak, if the density is about normal there, or else the heaviest place on the way to it.
Basin BasinOf(const LogDensity& density, const Peak& peak, const Random& random,
              const Execution& execution) {
  const Metric& metric = peak.curvature.metric;
  Basin best = Weigh(density, peak.point, metric, random, execution);
  const double laplace = peak.point.log_density + metric.LogDeterminant();
  if (peak.converged && best.log_mass > laplace - 1 - 0.1 * metric.size()) return best;
  for (const Point& point : peak.path) {
    Metric scales = Metric::Identity(metric.size());
    for (int pass = 0; pass < 2; ++pass) {
      scales = DiagonalCurvature(density, point, scales, execution).metric;
    }
    Basin basin = Weigh(density, point, scales, random, execution);
    if (basin.log_mass > best.log_mass) best = std::move(basin);
  }
  return best;
}

// Whether a point lies on the slope of a basin's own peak, as high as the basin predicts.
bool Within(const Basin& basin, const Point& point) {
  const double squared = SquaredDistance(basin, point);
  const double drop = basin.centre.log_density - point.log_density;
  return squared < 25 + 2.0 * basin.metric.size() && std::abs(drop - squared / 2) < 1 + squared / 8;
}

// Every chain that has found the same basins puts them in the same order.
Basin Choose(std::vector<Basin> basins, size_t chain) {
  const double heaviest = std::ranges::max(basins, {}, &Basin::log_mass).log_mass;
  std::erase_if(basins, [&](const Basin& b) { return b.log_mass < heaviest - kComparableLogMass; });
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
  std::ranges::stable_sort(basins, {}, [&](const Basin& b) { return b.centre.position[axis]; });
  const size_t first =
      std::ranges::find_if(basins, [&](const Basin& b) { return b.log_mass >= heaviest - 1; }) -
      basins.begin();
  return basins[(first + chain) % basins.size()];
}

}  // namespace

std::optional<Basin> FindBasin(const LogDensity& density, Guesser guess,
                               const StartOptions& options, Random& random,
                               const Execution& execution) {
  // All basins are weighed with the same draws, so that they differ by no chance.
  const Random weighing(random.Bits(), Purpose::kStart);
  std::vector<Basin> basins;
  // The log-mass that each climb ended at.
  std::vector<double> reached;
  const auto known = [&](const Point& point) {
    return std::ranges::find_if(basins, [&](const Basin& basin) { return Within(basin, point); });
  };
  const ClimbOptions climb{.dense = density.size() <= kMaxDenseMetric,
                           .give_up = [&](const Point& p) { return known(p) != basins.end(); }};

  for (int climbs = 1; climbs <= options.most_climbs && !execution.stopped(); ++climbs) {
    const Point start = guess();
    if (!start.possible()) break;
    const Peak peak = Climb(density, start, Metric::Identity(density.size()), climb, execution);
    if (peak.given_up) {
      reached.push_back(known(peak.point)->log_mass);
    } else {
      basins.push_back(BasinOf(density, peak, weighing, execution));
      reached.push_back(basins.back().log_mass);
    }
    std::ranges::sort(reached, std::greater());
    if (climbs >= options.least_climbs && climbs > 1 && reached[1] > reached[0] - 2) break;
  }
  if (basins.empty() || execution.stopped()) return std::nullopt;
  return Choose(std::move(basins), options.chain);
}

Point DrawFromBasin(const LogDensity& density, const Basin& basin, Random& random,
                    const Execution& execution) {
  const double lowest = basin.centre.log_density - 10 - 2.0 * density.size();
  for (int halvings = 0; halvings < 50; ++halvings) {
    const Metric metric = basin.metric.Scaled(std::ldexp(1.0, -halvings));
    Point point{.position = metric.Draw(basin.centre.position, random)};
    point.Evaluate(density, execution);
    if (point.log_density > lowest) return point;
  }
  return basin.centre;
}

}  // namespace steelyard
