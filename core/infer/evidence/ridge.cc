#include "core/infer/evidence/ridge.h"

#include <array>
#include <cmath>
#include <utility>

#include "core/infer/optimize/maximize.h"

namespace steelyard {
namespace {

// A new component is at most this many times as wide as its neighbour, even on a flat ridge.
constexpr double kWidestNewComponent = 2;
// Where the ridge is sought, in units of the distance to the edge. The first two only follow its
// bend, and the components at the others overlap.
constexpr std::array kStations = {0.45, 0.7, 1.0, 1.5, 2.25, 3.4};
// A ridge must reach this far. Where a normal would have it there, it is mostly plain that it does
// not, unless the density is so much lower that the ridge must have bent away.
constexpr double kLeastLength = 1.5, kDepthOfABend = 50;
// The sd of the spring that holds the coordinate, in units of the bulk's. A stiffer one would slow
// the maximisation.
constexpr double kSpringWidth = 0.2;
// A wall may stop the ridge. A station counts if it got this part of the way out.
constexpr double kLeastReach = 0.8;
// One round suits most stations. Where the ridge narrows fast, it must measure the curvature again.
constexpr int kRoundsEachStation = 4, kIterationsEachRound = 15;

// In the log-density. A station need only be near the ridge.
constexpr double kHeightTolerance = 0.1;

// A density times a normal in one coordinate, as in umbrella sampling.
class Umbrella : public LogDensity {
 public:
  Umbrella(const LogDensity& density, size_t index, double centre, double sd)
      : density_(density), index_(index), centre_(centre), sd_(sd) {}

  size_t size() const override { return density_.size(); }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override {
    const double pull = (position[index_] - centre_) / sd_;
    const double value = density_.Evaluate(position, gradient, execution);
    if (!gradient.empty()) gradient[index_] -= pull / sd_;
    return value - pull * pull / 2;
  }

 private:
  const LogDensity& density_;
  size_t index_;
  double centre_;
  double sd_;
};

// Where a normal with this covariance would peak, if coordinate `index` were moved to `value`.
std::vector<double> Regressed(const Component& normal, size_t index, double value) {
  std::vector<double> position = normal.centre;
  const double step = (value - position[index]) / normal.metric.Covariance(index, index);
  for (size_t i = 0; i < position.size(); ++i)
    position[i] += step * normal.metric.Covariance(i, index);
  return position;
}

// What a Newton step in the other coordinates would gain. Beside a curved ridge, that errs high.
double GainAcross(const Point& point, const Metric& metric, size_t index) {
  std::vector<double> whitened(metric.size());
  metric.WhitenGradient(point.gradient, whitened);
  double along = 0;
  for (size_t i = 0; i < whitened.size(); ++i)
    along += point.gradient[i] * metric.Covariance(i, index);
  return (SquaredNorm(whitened) - along * along / metric.Covariance(index, index)) / 2;
}

}  // namespace

std::vector<Component> FollowRidge(const LogDensity& density, const Component& bulk, size_t index,
                                   double edge, double lowest, const Execution& execution) {
  const double distance = edge - bulk.centre[index];
  Point point{Regressed(bulk, index, bulk.centre[index] + kLeastLength * distance)};
  point.Evaluate(density, execution);
  if (point.log_density > lowest - kDepthOfABend &&
      point.log_density + GainAcross(point, bulk.metric, index) < lowest)
    return {};

  const double spring = kSpringWidth * std::sqrt(bulk.metric.Covariance(index, index));
  std::vector<Component> found;
  Component last = bulk;
  double length = 0;
  for (const double station : kStations) {
    const double target = bulk.centre[index] + station * distance;
    const Umbrella held(density, index, target, spring);
    // Beyond a wall, it starts half-way there, or else where it stands.
    for (const double part : {1.0, 0.5, 0.0}) {
      point.position = Regressed(last, index, std::lerp(last.centre[index], target, part));
      point.Evaluate(held, execution);
      if (point.possible()) break;
    }
    if (!point.possible()) break;
    Peak peak = Maximize(held, point, last.metric,
                         {.rounds = kRoundsEachStation,
                          .iterations = kIterationsEachRound,
                          .tolerance = kHeightTolerance},
                         execution);
    point = std::move(peak.point);
    point.Evaluate(density, execution);
    const double reach = (point.position[index] - bulk.centre[index]) / distance;
    if (point.log_density < lowest || reach < kLeastReach * station) break;
    length = station;
    last = {1, point.position, std::move(peak.curvature.metric)};
    if (station >= 1)
      found.push_back(ComponentAt(density, point, found.empty() ? bulk.metric : found.back().metric,
                                  execution));
  }
  if (length < kLeastLength) found.clear();
  return found;
}

Component ComponentAt(const LogDensity& density, const Point& point, const Metric& neighbour,
                      const Execution& execution) {
  const Differences differences{.step = kRoughDifferenceStep, .widest = kWidestNewComponent};
  return {1, point.position,
          DenseCurvature(density, point, neighbour, differences, execution).metric};
}

}  // namespace steelyard
