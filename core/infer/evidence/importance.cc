#include "core/infer/evidence/importance.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/infer/diagnostics/pareto.h"
#include "core/infer/evidence/ridge.h"

namespace steelyard {
namespace {

constexpr double kMostParetoShape = 0.7;
// Fewer effective draws cannot estimate their own error.
constexpr double kLeastEffectiveWeights = 100;
// Weights as even as this have no tail to speak of, whatever shape is fitted to their top.
constexpr double kEvenEfficiency = 0.4;

// A new component starts with enough weight for the next sample to measure it.
constexpr double kNewComponentWeight = 0.06;

size_t IndexOfLargest(std::span<const double> values) {
  return std::ranges::max_element(values) - values.begin();
}

std::vector<double> RelativeWeights(std::span<const double> log_weights, double top) {
  std::vector<double> weights(log_weights.size());
  if (top == -kInfinity) return weights;
  for (size_t n = 0; n < weights.size(); ++n) weights[n] = std::exp(log_weights[n] - top);
  return weights;
}

double ParetoShape(std::vector<double> weights) {
  const size_t count = std::min<size_t>(weights.size() / 5, 3 * std::sqrt(weights.size()));
  const auto threshold = weights.end() - count - 1;
  std::ranges::nth_element(weights, threshold);
  const std::span<double> tail(threshold + 1, weights.end());
  std::ranges::sort(tail);
  for (double& weight : tail) weight -= *threshold;
  return FitPareto(tail).k;
}

}  // namespace

bool Integral::reliable() const {
  return effective_draws >= kLeastEffectiveWeights &&
         (pareto_shape < kMostParetoShape || efficiency() > kEvenEfficiency);
}

Integral Integrate(std::span<const double> log_weights) {
  Integral result{.draws = log_weights.size()};
  const double top = *std::ranges::max_element(log_weights);
  if (top == -kInfinity) return result;
  std::vector<double> weights = RelativeWeights(log_weights, top);
  double sum = 0;
  for (const double weight : weights) sum += weight;
  result.log_value = top + std::log(sum / result.draws);
  result.effective_draws = sum * sum / SquaredNorm(weights);
  result.error = std::sqrt(std::max(0.0, 1 / result.effective_draws - 1.0 / result.draws));
  result.pareto_shape = ParetoShape(std::move(weights));
  return result;
}

ImportanceSample ImportanceSampler::Sample(const Mixture& proposal, size_t count) {
  ImportanceSample sample{.points = std::vector<Point>(count),
                          .log_weights = std::vector<double>(count, -kInfinity)};
  ForEachBatch(count, execution_, [&](size_t first, size_t size) {
    Random random(seed_, Purpose::kImportance, stream_, drawn_ + first);
    const std::span<Point> points = std::span(sample.points).subspan(first, size);
    for (Point& point : points) point.position = proposal.Draw(random);
    density_.EvaluateTogether(points, execution_);
    for (size_t n = 0; n < size; ++n) {
      if (!points[n].possible()) continue;
      sample.log_weights[first + n] =
          points[n].log_density - proposal.LogDensity(points[n].position);
    }
  });
  drawn_ += count;
  sample.integral = Integrate(sample.log_weights);
  sample.weights = RelativeWeights(sample.log_weights, sample.integral.log_value + std::log(count));
  return sample;
}

Mixture ImportanceSampler::Improve(const Mixture& proposal, const ImportanceSample& sample) const {
  if (execution_.stopped()) return proposal;
  // Truncated at the root of the count times their mean (Ionides 2008), so that none rules.
  std::vector<double> weights = sample.weights;
  for (double& weight : weights) weight = std::min(weight, 1 / std::sqrt(weights.size()));
  Mixture refitted = Flattened(proposal.Refitted(sample.points, weights));

  if (density_.size() > kMaxDenseMetric) return refitted;

  // The heaviest point spoils the integral most, and the one with most leverage the moments.
  const Component& bulk = *std::ranges::max_element(refitted.components(), {}, &Component::weight);
  std::vector<double> leverages = sample.weights;
  for (size_t n = 0; n < leverages.size(); ++n) {
    if (leverages[n] > 0)
      leverages[n] *= bulk.metric.SquaredDistance(sample.points[n].position, bulk.centre);
  }
  std::vector<Component> components = refitted.components();
  for (const size_t n :
       std::set<size_t>{IndexOfLargest(sample.weights), IndexOfLargest(leverages)}) {
    Point point = sample.points[n];
    point.Evaluate(density_, execution_);
    if (!point.possible()) continue;
    const Metric& neighbour = refitted[refitted.Nearest(point.position)].metric;
    components.emplace_back(ComponentAt(density_, point, neighbour, execution_)).weight =
        kNewComponentWeight;
  }
  return Mixture(std::move(components));
}

Mixture Flattened(const Mixture& mixture) {
  constexpr double kEvenShare = 0.25;
  std::vector<Component> components = mixture.components();
  for (Component& component : components) {
    component.weight = std::lerp(component.weight, 1.0 / mixture.count(), kEvenShare);
  }
  return Mixture(std::move(components));
}

}  // namespace steelyard
