#include "core/infer/optimize/normal_approximation.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/infer/optimize/maximize.h"

namespace steelyard {
namespace {

// Some tens of units in the last place.
constexpr double kLeastRelativeWidth = 1e-14;
// Halvings: enough for a width that is 1e9 times too large, and for a draw to round to its centre.
constexpr int kMostNarrowings = 30, kMostRetreats = 50;
// A normal's draw lies a half for each parameter below its peak. One this far below is an outlier.
constexpr double kMostDrop = 10, kMostDropEach = 2;

// The mean of a log-density over a fixed pair of opposite draws about a position.
class Smoothed : public LogDensity {
 public:
  Smoothed(const LogDensity& density, const Metric& metric, Random random)
      : density_(density), offset_(metric.Draw(std::vector<double>(metric.size()), random)) {}

  size_t size() const override { return density_.size(); }

  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override {
    std::ranges::fill(gradient, 0);
    std::vector<double> moved(size());
    std::vector<double> slope(gradient.size());
    double mean = 0;
    for (const double sign : {1.0, -1.0}) {
      for (size_t i = 0; i < moved.size(); ++i) moved[i] = position[i] + sign * offset_[i];
      mean += density_.Evaluate(moved, slope, execution) / 2;
      for (size_t i = 0; i < slope.size(); ++i) gradient[i] += slope[i] / 2;
    }
    return mean;
  }

 private:
  const LogDensity& density_;
  std::vector<double> offset_;
};

// Adds what the draws would lose under a unit normal, so the value at a normal peak is exact.
double Elbo(const LogDensity& density, const Point& centre, const Metric& metric,
            const Random& random, const Execution& execution) {
  // Draws that round to the centre would make the neck of a funnel look wide.
  for (size_t i = 0; i < metric.size(); ++i) {
    if (metric.at(i, i) < kLeastRelativeWidth * std::abs(centre.position[i])) return -kInfinity;
  }
  // Draws beyond a wall only cut the approximation, so that a peak on one still has a weight.
  constexpr int kPairs = 3;
  Random offsets = random;
  std::vector<double> offset(metric.size());
  double sum = 0, possible = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    for (double& z : offset) z = offsets.Normal();
    for (const double sign : {1.0, -1.0}) {
      std::vector<double> moved = centre.position;
      metric.Move(sign, offset, moved);
      const double height = density.Evaluate(moved, {}, execution);
      if (height == -kInfinity) continue;
      sum += height + SquaredNorm(offset) / 2;
      ++possible;
    }
  }
  if (possible == 0) return -kInfinity;
  return sum / possible + std::log(possible / (2 * kPairs)) + metric.LogDeterminant();
}

}  // namespace

NormalApproximation FitWidth(const LogDensity& density, const Point& centre, Metric metric,
                             const Random& random, const Execution& execution) {
  NormalApproximation best{.centre = centre, .metric = metric};
  for (int halvings = 0; halvings < kMostNarrowings; ++halvings, metric = metric.Scaled(0.5)) {
    const double elbo = Elbo(density, centre, metric, random, execution);
    if (elbo < best.elbo) break;
    best.metric = metric;
    best.elbo = elbo;
    if (elbo > centre.log_density + metric.LogDeterminant() - 1) break;
  }
  return best;
}

NormalApproximation FitMeanField(const LogDensity& density, const Point& start,
                                 const Random& random, const Execution& execution) {
  constexpr int kMostPasses = 12;
  Metric scales = Metric::Identity(density.size());
  for (int pass = 0; pass < 2; ++pass) {
    scales = DiagonalCurvature(density, start, scales, execution).metric;
  }
  NormalApproximation best = FitWidth(density, start, scales, random, execution);
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const Smoothed smoothed(density, best.metric, random);
    Point centre{.position = best.centre.position};
    centre.Evaluate(smoothed, execution);
    if (!centre.possible()) break;
    Peak peak =
        Maximize(smoothed, centre, best.metric,
                 {.rounds = 1, .iterations = 30, .tolerance = 0.1, .dense = false}, execution);
    peak.point.Evaluate(density, execution);
    if (!peak.point.possible()) break;
    NormalApproximation next =
        FitWidth(density, peak.point, peak.curvature.metric, random, execution);
    const double gain = next.elbo - best.elbo;
    if (gain > 0) best = std::move(next);
    if (!(gain > 1)) break;
  }
  return best;
}

Point DrawInitialPoint(const LogDensity& density, const NormalApproximation& normal, Random& random,
                       const Execution& execution) {
  const double lowest = normal.centre.log_density - kMostDrop - kMostDropEach * density.size();
  for (int halvings = 0; halvings < kMostRetreats; ++halvings) {
    const Metric metric = normal.metric.Scaled(std::ldexp(1.0, -halvings));
    Point point{.position = metric.Draw(normal.centre.position, random)};
    point.Evaluate(density, execution);
    if (point.log_density > lowest) return point;
  }
  return normal.centre;
}

}  // namespace steelyard
