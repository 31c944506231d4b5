#include "core/infer/evidence/mixture_fit.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace steelyard {
namespace {

// With more parameters, a slice has too few points to fix a covariance.
constexpr size_t kSlices = 3, kMostSlicedSize = 16;
// A leaf keeps this many points for each parameter, for the same reason.
constexpr size_t kLeastPointsEachParameter = 10;
constexpr int kDeepestLeaf = 5;
// The halves of a normal have 0.51 less log-volume than the whole. A split must gain clearly more.
constexpr double kLeastSplitGain = 0.6;
// The leaves have sharp edges, which these steps of expectation-maximisation smooth.
constexpr int kSmoothingSteps = 4;

// The coordinate along which the points fan out most, as they do along a funnel or a long tail.
size_t FanningCoordinate(std::span<const Point> points, const Component& whole) {
  std::vector<double> pulls(whole.centre.size());
  for (const Point& point : points) {
    const double squared = whole.metric.SquaredDistance(point.position, whole.centre);
    for (size_t i = 0; i < pulls.size(); ++i)
      pulls[i] += squared * (point.position[i] - whole.centre[i]);
  }
  for (size_t i = 0; i < pulls.size(); ++i)
    pulls[i] = std::abs(pulls[i]) / std::sqrt(whole.metric.Covariance(i, i));
  return std::ranges::max_element(pulls) - pulls.begin();
}

void SortAlong(size_t axis, std::span<Point> points) {
  std::ranges::stable_sort(points, {}, [&](const Point& point) { return point.position[axis]; });
}

Mixture RefittedEvenly(const Mixture& mixture, std::span<const Point> points) {
  return mixture.Refitted(points, std::vector<double>(points.size(), 1.0));
}

void AddLeaves(std::span<Point> points, const Component& whole, int depth,
               const Execution& execution, std::vector<Component>& leaves) {
  const size_t size = whole.centre.size();
  const size_t half = points.size() / 2;
  const bool splits = depth < kDeepestLeaf && half >= kLeastPointsEachParameter * size;
  double least_volume = whole.metric.LogDeterminant() - kLeastSplitGain;
  std::optional<size_t> best_axis;
  Component low, high;
  for (size_t axis = 0; axis < size && splits && !execution.stopped(); ++axis) {
    SortAlong(axis, points);
    Component first = FitComponent(points.first(half), whole);
    Component second = FitComponent(points.subspan(half), whole);
    const double volume = (first.metric.LogDeterminant() + second.metric.LogDeterminant()) / 2;
    if (!(volume < least_volume)) continue;
    least_volume = volume;
    best_axis = axis;
    low = std::move(first);
    high = std::move(second);
  }
  if (!best_axis) {
    leaves.emplace_back(whole).weight = points.size();
    return;
  }
  SortAlong(*best_axis, points);
  AddLeaves(points.first(half), low, depth + 1, execution, leaves);
  AddLeaves(points.subspan(half), high, depth + 1, execution, leaves);
}

}  // namespace

// The first step mends the scales, and the second the narrowest directions.
Component FitComponent(std::span<const Point> points, Component start) {
  const std::vector<double> even(points.size(), 1.0);
  for (int step = 0; step < 2; ++step) UpdateMoments(points, even, start.centre, start.metric);
  return start;
}

Mixture FitSlices(std::vector<Point> points, const Component& bulk) {
  std::vector<Component> components = {bulk};
  if (bulk.centre.size() > kMostSlicedSize) return Mixture(std::move(components));
  SortAlong(FanningCoordinate(points, bulk), points);
  const size_t each = points.size() / kSlices;
  for (size_t k = 0; k < kSlices && each > 0; ++k)
    components.push_back(FitComponent(std::span(points).subspan(k * each, each), bulk));
  return RefittedEvenly(Mixture(std::move(components)), points);
}

Mixture FitTree(std::vector<Point> points, const Component& bulk, const Execution& execution) {
  std::vector<Component> leaves;
  AddLeaves(points, bulk, 0, execution, leaves);
  Mixture mixture(std::move(leaves));
  for (int step = 0; step < kSmoothingSteps && !execution.stopped(); ++step)
    mixture = RefittedEvenly(mixture, points);
  return mixture;
}

}  // namespace steelyard
