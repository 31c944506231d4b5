#include "core/infer/nuts/adaptation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace steelyard {
namespace {

constexpr double kTargetAcceptance = 0.8;
// Taken off the acceptance of a transition that was cut short, so that few of them are.
constexpr double kCutPenalty = 2;
// Fewer draws than this say too little about the metric.
constexpr int64_t kFirstMetricUpdate = 10;

double TypicalForce(std::span<const Point> draws, const Metric& metric) {
  std::vector<double> force(metric.size());
  double squares = 0;
  for (const Point& draw : draws) {
    metric.WhitenGradient(draw.gradient, force);
    squares += SquaredNorm(force) / draws.size();
  }
  return std::sqrt(squares);
}

void ChangeMetric(Metric next, std::span<const Point> draws, Metric& metric, StepSize& step_size) {
  // A step is limited by the force, which may just have changed by orders of magnitude.
  const double easing = TypicalForce(draws, metric) / TypicalForce(draws, next);
  const double old = step_size.value;
  step_size = {std::isnormal(easing) ? std::min(old * easing, std::max(old, 1.0)) : old};
  metric = std::move(next);
}

}  // namespace

void StepSize::Adapt(const Transition& transition) {
  const double acceptance = transition.acceptance - (transition.cut_short ? kCutPenalty : 0);
  const double gain = 2 * std::pow(static_cast<double>(tuned_steps++) + 5, -0.6);
  // Only a density that never falls off drives it to these limits.
  value = std::clamp(value * std::exp(gain * (acceptance - kTargetAcceptance)), 1e-100, 1e3);
  log_sum += std::log(value);
}

void StepSize::Finish() {
  if (tuned_steps > 0) value = std::exp(log_sum / tuned_steps);
}

bool UpdatesMetric(int64_t iteration, int64_t warmup) {
  int64_t update = warmup * 4 / 5;
  while (update > iteration) update = update * 2 / 3;
  return update == iteration && iteration >= kFirstMetricUpdate;
}

void AdaptMetric(std::vector<Point>& draws, Metric& metric, StepSize& step_size) {
  // The oldest draws may be from before the chain had settled.
  KeepLast(draws.size() * 7 / 8, draws);
  ChangeMetric(EstimateMetric(draws, metric), draws, metric, step_size);
}

void AdaptMetric(std::array<DrawMoments, 2>& windows, std::span<const Point> draws, Metric& metric,
                 StepSize& step_size) {
  DrawMoments both = std::exchange(windows[0], std::exchange(windows[1], {}));
  both.positions.Merge(windows[0].positions);
  both.gradients.Merge(windows[0].gradients);
  draws = draws.last(std::min<size_t>(draws.size(), both.positions.count));
  ChangeMetric(WithStretches(FitScales(both, metric), draws), draws, metric, step_size);
}

void KeepLast(size_t count, std::vector<Point>& points) {
  if (points.size() > count) points.erase(points.begin(), points.end() - count);
}

}  // namespace steelyard
